"""Recall and speed of the approximate index beside exact search.

usage: python -m benchmarks.index [RUN] [--rows 1000000]

The descriptors are blends of near neighbours in RUN, with noise. Without RUN they lie in 1,000 round
clusters, which is harder for any index. The queries are drawn the same way, and are not in the index.
"""

import argparse
import tempfile
import time

import numpy as np

from pipeline.clustering.whitening import unit_rows
from pipeline.retrieval.index import Index, exact_nearest
from pipeline.runs.run import Run
from pipeline.storage import Location

QUERIES, COUNT = 200, 10


def descriptors(run: str | None, rows: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    seeds = Run.open(run).descriptors if run else unit_rows(rng.standard_normal((1000, 256), np.float32))
    neighbours = exact_nearest(seeds, seeds, 20 if run else 1)[0]
    blocks = []
    for block in np.array_split(rng.integers(len(seeds), size=rows), rows // 20_000 + 1):
        blend = seeds[block] + (0.01 if run else 0.04) * rng.standard_normal((len(block), 256), np.float32)
        for _ in range(3 if run else 0):
            other = neighbours[block, rng.integers(neighbours.shape[1], size=len(block))]
            blend += rng.random((len(block), 1), np.float32) * seeds[other]
        blocks.append(unit_rows(blend))
    return np.concatenate(blocks)


def timed(search, queries: np.ndarray) -> tuple[np.ndarray, float]:
    search(queries[:1])
    start = time.perf_counter()
    found = np.concatenate([search(query[None]) for query in queries])
    return found, (time.perf_counter() - start) / len(queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    queries, stored = np.split(descriptors(options.run, options.rows + QUERIES), [QUERIES])
    with tempfile.TemporaryDirectory() as folder:
        index, start = Index(stored, Location.of(folder)), time.perf_counter()
        index.build()
        print(f"{len(stored):,} descriptors indexed in {time.perf_counter() - start:.1f} s")
        found, quick = timed(lambda query: index.nearest(query, COUNT)[0], queries)
    _, exact = timed(lambda query: exact_nearest(stored, query, COUNT)[0], queries[:40])
    truth = exact_nearest(stored, queries, COUNT)[0]
    recall = np.mean([len(set(own) & set(right)) / COUNT for own, right in zip(found, truth)])
    print(f"recall@{COUNT} {recall:.3f}")
    print(f"{1e3 * quick:.2f} ms a query, exact search {1e3 * exact:.1f} ms: {exact / quick:.0f}x")


if __name__ == "__main__":
    main()
