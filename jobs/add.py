"""ray job submit --working-dir . -- python jobs/add.py RUN SOURCE [KEY=VALUE]..."""

import sys

from pipeline.cli import main

main(["add", *sys.argv[1:]])
