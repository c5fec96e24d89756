"""ray job submit --working-dir . -- python jobs/sync.py RUN SOURCE [KEY=VALUE]... [--report]"""

import sys

from pipeline.cli import main

main(["sync", *sys.argv[1:]])
