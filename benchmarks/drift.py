"""Whether training again pays when `sync` says so.

usage: python -m benchmarks.drift SOURCE SCRATCH

SOURCE has a folder for each class. A run is trained on part of it and synced with all of it, and its mean
average precision on all the shapes stands beside that of a run trained on them all.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

import pipeline


def mean_average_precision(collection: pipeline.Collection) -> float:
    labels = np.array([id.split("/")[0] for id in collection.table["id"].to_pylist()])
    similarity = collection.descriptors @ collection.descriptors.T
    np.fill_diagonal(similarity, -np.inf)
    hits = labels[np.argsort(-similarity)[:, :-1]] == labels[:, None]
    precision = hits.cumsum(axis=1) / np.arange(1, len(labels))
    return float(np.mean((precision * hits).sum(axis=1) / np.maximum(hits.sum(axis=1), 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("scratch", type=Path)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    files = sorted(options.source.glob("*/*"))
    classes = rng.permutation(sorted({file.parent.name for file in files})).tolist()
    trials = {
        "all shapes": files,
        "a random half": [file for file in files if rng.random() < 0.5],
        "85% of the classes": [
            file for file in files if classes.index(file.parent.name) < 0.85 * len(classes)
        ],
        "half of the classes": [
            file for file in files if classes.index(file.parent.name) < 0.5 * len(classes)
        ],
    }
    for number, (name, chosen) in enumerate(trials.items()):
        vault, run = options.scratch / f"vault-{number}", options.scratch / f"run-{number}"
        for file in chosen:
            (vault / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, vault / file.parent.name)
        pipeline.prepare(vault, run / "dataset", {"labels": "none"})
        pipeline.train(run / "dataset", run, track=False)
        shutil.copytree(options.source, vault, dirs_exist_ok=True)
        changes = pipeline.sync(run, vault)
        print(
            f"Trained on {name}: {len(changes.added) / changes.total:.0%} added, {changes.unfamiliar:.0%} "
            f"unfamiliar, mAP {mean_average_precision(pipeline.open_run(run)):.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
