"""The clusterers side by side: the descriptors that each trains, and its time on 100,000 rows.

usage: python -m benchmarks.clusterers DATASET WORK [KEY=VALUE ...]
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np

import pipeline
from pipeline.clustering.messages import Request
from pipeline.clustering.step import CLUSTERERS, pseudo_labels
from pipeline.clustering.whitening import unit_rows
from pipeline.config import parse_overrides


def quality(dataset, work, overrides):
    for recipe, clusterer in product(("prototypes", "deepcluster"), CLUSTERERS):
        settings = parse_overrides(overrides) | {"recipe": recipe, "clusterer": clusterer}
        metrics = pipeline.train(dataset, work / f"{recipe}-{clusterer}", settings, track=False).metrics
        scores = ", ".join(
            f"{name} {100 * pair['trained']:.1f} ({100 * pair['untrained']:.1f})"
            for name, pair in metrics["scores"].items()
            if name in ("map", "svm", "kmeans_ami")
        )
        last = metrics["epochs"][-1]
        health = f"{last['clusters']} clusters, entropy {last['entropy']:.2f}"
        print(f"{recipe}, {clusterer}: {scores}; {health}", flush=True)


def speed(rows=100_000, width=128, k=158):
    """On 50 families, each of which varies in 12 directions."""
    random = np.random.default_rng(0)
    spread = random.normal(size=(rows, 12)) @ random.normal(size=(12, width))
    features = unit_rows(random.normal(size=(50, width))[np.arange(rows) % 50] + spread / 5).astype("f4")
    for clusterer in CLUSTERERS:
        sizes, started = (4096 if clusterer == "pic" else k,), time.process_time()
        pseudo_labels(Request(features, sizes, seed=0, clusterer=clusterer))
        print(f"{clusterer}: {time.process_time() - started:.1f} CPU seconds for {rows:,} rows", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("settings", nargs="*")
    arguments = parser.parse_args()
    quality(arguments.dataset, arguments.work, arguments.settings)
    speed()


if __name__ == "__main__":
    main()
