"""ray job submit --working-dir . -- python jobs/train.py DATASET RUN [KEY=VALUE]..."""

import sys

from pipeline.cli import main

main(["train", *sys.argv[1:]])
