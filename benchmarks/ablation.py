"""What each part of the training adds, with the atlas and without.

usage: python -m benchmarks.ablation DATASET WORK [--seeds 3] [KEY=VALUE ...]
"""

import argparse
from pathlib import Path

import numpy as np

import pipeline
from pipeline.config import parse_overrides

VARIANTS = {
    "no training": {"epochs": 0},
    "no pseudo-labels": {"cluster_weight": 0},
    "no contrast": {"contrast_weight": 0},
    "no teachers": {"teachers": False},
    "no face teacher": {"face_teacher": 0},
    "no measured channels": {"measured": False},
    "everything": {},
}
SCORES = ("map_encoder", "map")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    for name, changes in VARIANTS.items():
        found = []
        for seed in range(arguments.seeds):
            settings = parse_overrides(arguments.settings) | changes | {"seed": seed}
            run = pipeline.train(arguments.dataset, arguments.work / f"{name}-{seed}", settings, track=False)
            scores = run.metrics["scores"]
            found.append([100 * scores[score]["trained"] for score in SCORES])
        figures = zip(SCORES, np.mean(found, 0), np.ptp(found, 0))
        print(
            f"{name}:",
            ", ".join(f"{s} {mean:.1f} (range {span:.1f})" for s, mean, span in figures),
            flush=True,
        )


if __name__ == "__main__":
    main()
