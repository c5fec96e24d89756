"""ray job submit --working-dir . -- python jobs/prepare.py SOURCE DATASET [KEY=VALUE]..."""

import sys

from pipeline.cli import main

main(["prepare", *sys.argv[1:]])
