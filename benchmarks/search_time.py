"""The CPU time of a search, in a warm process and as a command. It also runs on earlier releases.

usage: python -m benchmarks.search_time RUN [--queries 100]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import pipeline
from benchmarks import planted
from pipeline.datasets.generated import randomly_posed


def warm(what: str, collection: pipeline.Collection, queries: Sequence, same_size: bool = False) -> None:
    seconds = []
    for query in queries:
        start = time.process_time()
        collection.search(query, same_size=same_size)
        seconds.append(time.process_time() - start)
    median, slow = 1e3 * np.quantile(seconds, [0.5, 0.9])
    print(f"{what}: median {median:.0f} ms, mean {1e3 * np.mean(seconds):.0f}, 90th percentile {slow:.0f}")


def cold(what: str, run: Path, queries: Sequence) -> None:
    seconds = []
    for query in queries:
        start = sum(os.times()[2:4])
        subprocess.run(
            [sys.executable, "-m", "pipeline", "search", run, query], check=True, capture_output=True
        )
        seconds.append(sum(os.times()[2:4]) - start)
    print(f"{what}: median {np.median(seconds):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--queries", type=int, default=100)
    options = parser.parse_args()
    collection, rng = pipeline.open_run(options.run), np.random.default_rng(0)
    if hasattr(collection, "extents"):  # A run of release 0.3.0 has not stored them yet.
        collection.extents(np.arange(len(collection)))
    rows = rng.permutation(len(collection))[: options.queries].tolist()
    sizes = collection.table["size"].take(rows).to_pylist()
    copies = [
        randomly_posed(
            planted.subdivided(planted.transformed(collection.surface(row), size * np.eye(3)), rng), rng
        )
        for row, size in zip(rows, sizes)
    ]
    collection.search(copies[0])
    warm("By id", collection, rows)
    warm("By a turned, re-meshed copy", collection, copies)
    warm("By id, with --same-size", collection, rows, same_size=True)
    cold("The command, by id", options.run, collection.table["id"].take(rows[:5]).to_pylist())
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.stl") for number in range(3)]
        for file, copy in zip(files, copies):
            planted.mesh_of(copy).export(file)
        cold("The command, by file", options.run, files)


if __name__ == "__main__":
    main()
