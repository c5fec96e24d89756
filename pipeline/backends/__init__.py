"""Everything that talks to Ray or MLflow."""

from pipeline.backends import offline

offline.apply()
