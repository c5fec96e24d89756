"""Everything that talks to Ray or MLflow."""

from pipeline.runtime import offline

offline.apply()
