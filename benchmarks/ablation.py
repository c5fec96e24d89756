"""What each part of the training adds, with the atlas and without.

usage: python -m benchmarks.ablation DATASET WORK [--seeds 3] [KEY=VALUE ...]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from pipeline.clustering.step import pseudo_labels
from pipeline.config import Settings
from pipeline.training.recipes import Prototypes
from tests.in_process import train_in_process


def one_cluster(request):
    """Predicting it is no task, so only the contrast between views is left."""
    found = pseudo_labels(replace(request, previous=None))
    return replace(found, labels=[0 * found.labels[0]], centroids=[found.centroids[0][:1]])


# The clustering step, the weight of the contrast, and settings.
VARIANTS = {
    "no training": (pseudo_labels, Prototypes.contrast, ["epochs=1", "learning_rate=1e-12"]),
    "contrast alone": (one_cluster, Prototypes.contrast, []),
    "clustering alone": (pseudo_labels, 0, []),
    "both": (pseudo_labels, Prototypes.contrast, []),
}
SCORES = ("map_encoder", "map", "kmeans_accuracy")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    for name, (cluster, contrast, overrides) in VARIANTS.items():
        found = []
        for seed in range(arguments.seeds):
            settings = Settings.load(None, [*arguments.settings, *overrides, f"seed={seed}"])
            with patch.object(Prototypes, "contrast", contrast):
                run = train_in_process(
                    arguments.dataset, arguments.work / f"{name}-{seed}", settings, cluster
                )
            scores = (run / "metrics.json").read_json()["scores"]
            found.append([100 * scores[score]["trained"] for score in SCORES])
        figures = zip(SCORES, np.mean(found, 0), np.ptp(found, 0))
        print(
            f"{name}:",
            ", ".join(f"{s} {mean:.1f} (range {span:.1f})" for s, mean, span in figures),
            flush=True,
        )


if __name__ == "__main__":
    main()
