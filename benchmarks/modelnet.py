"""Samples Princeton's ModelNet10 or ModelNet40 download into the clouds that the results are measured on.

usage: python -m benchmarks.modelnet MODELNET CLOUDS [--points 2048] [--no-normals]

MODELNET is the zip file or its folder. CLOUDS gets one .npy file a shape, under the same class and split.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import pipeline
from pipeline.datasets.dataset import Dataset

STEPS = 127  # The measured sets were stored as bytes.


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("modelnet", type=Path)
    parser.add_argument("clouds", type=Path, help="a new folder")
    parser.add_argument("--points", type=int, default=2048)
    parser.add_argument("--no-normals", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pipeline.prepare(arguments.modelnet, scratch, {"samples": arguments.points, "meshes": False})
        dataset = Dataset.open(scratch)
        shapes = dataset.catalogue.select(["id", "label", "split"]).to_pylist()
        for rows, points, normals in dataset.batches(np.arange(len(dataset))):
            clouds = points if arguments.no_normals else np.concatenate([points, normals], 2)
            for shape, cloud in zip((shapes[row] for row in rows), clouds):
                file = arguments.clouds / shape["label"] / shape["split"] / f"{Path(shape['id']).stem}.npy"
                file.parent.mkdir(parents=True, exist_ok=True)
                np.save(file, np.round(cloud * STEPS) / STEPS)
    print(f"{len(shapes):,} clouds in {arguments.clouds}")


if __name__ == "__main__":
    main()
