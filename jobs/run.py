"""ray job submit --working-dir . -- python jobs/run.py SOURCE RUN [KEY=VALUE]..."""

import sys

from pipeline.cli import main

main(["run", *sys.argv[1:]])
