"""ray job submit --working-dir . -- python jobs/sweep.py DATASET OUT KEY=A,B [KEY=VALUE]..."""

import sys

from pipeline.cli import main

main(["sweep", *sys.argv[1:]])
