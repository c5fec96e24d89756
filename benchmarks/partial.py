"""How often a piece finds its whole in the top 3, and the CPU time of a warm query.

usage: python -m benchmarks.partial RUN [--method partial|plain|fpfh] [--queries 100] [--kinds half scan]

A twin of the whole, by the test that `duplicates` uses, counts as right. `fpfh` needs Open3D.
`--cut TEXT --among TEXT` cuts pieces from the shapes with one text in their ids, and looks among those with
the other, as for STEP and STL files of the same parts.
"""

import argparse
import time

import numpy as np

import pipeline
from benchmarks import pieces


class Method:
    """Searches in one of the three ways. Each match is a row, and whether it is said to hold the query."""

    def __init__(self, name, collection, allowed=None):
        self.name, self.collection, self.seconds = name, collection, []
        self.allowed = np.ones(len(collection), bool) if allowed is None else allowed
        if name == "fpfh":
            from benchmarks.fpfh import Baseline

            self.baseline = Baseline(collection)
        else:
            self._search(pieces.in_mm(collection, 0), 10)

    def search(self, query, count=10):
        start = self._clock()
        matches = self._search(query, count)
        self.seconds.append(self._clock() - start)
        return matches

    def times(self):
        median, slow = np.quantile(self.seconds, [0.5, 0.9])
        self.seconds = []
        return f"median {median:.2f} s, 90th percentile {slow:.2f} s"

    def _clock(self):
        return time.process_time() - (self.baseline.preparing_seconds if self.name == "fpfh" else 0)

    def _search(self, query, count):
        if self.name == "fpfh":
            return [(row, covered >= 0.98) for row, covered in self.baseline.search(query, count)]
        if self.name == "plain":
            result = self.collection.search(query, count)[0]
        else:
            result = self.collection.partial.search(
                "query", query, count, self.allowed, self.collection.knowledge
            )
        return [(match.row, match.close) for match in result.matches]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--method", choices=["partial", "plain", "fpfh"], default="partial")
    parser.add_argument("--queries", type=int, default=100)
    parser.add_argument("--kinds", nargs="+", choices=list(pieces.KINDS), default=["half", "quarter", "scan"])
    parser.add_argument("--cut", default="")
    parser.add_argument("--among", default="")
    options = parser.parse_args()
    collection = pipeline.open_run(options.run)
    ids = collection.table["id"].to_pylist()
    cut, among = (np.array([text in id for id in ids]) for text in (options.cut, options.among))
    method = Method(options.method, collection, among)
    for kind in options.kinds:
        right = []
        for row, query in pieces.queries(collection, kind, options.queries, np.flatnonzero(cut)):
            whole, best = pieces.in_mm(collection, row), [found for found, _ in method.search(query)[:3]]
            right.append(
                row in best or any(pieces.are_twins(pieces.in_mm(collection, one), whole) for one in best)
            )
        print(
            f"{kind}: {sum(right)} of {len(right)} among {among.sum():,} shapes; {method.times()}", flush=True
        )


if __name__ == "__main__":
    main()
