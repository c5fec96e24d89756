"""Whether points drawn from a part, without normals, are described as the part is.

usage: python -m benchmarks.bare_points RUN... [--parts 400] [--points 2048,10000] [--noise 0]

Each cloud is drawn at random and turned. A part's class is its label, or else the name of its folder.
`--noise` is a standard deviation, as a share of the part's radius. `--normals` gives the true normals too,
which shows how much is lost to the random draw alone.
"""

import argparse
import time

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

import pipeline


def cloud_of(surface, count, noise, with_normals, rng):
    mesh = trimesh.Trimesh(
        surface.vertices @ Rotation.random(rng=rng).as_matrix(), surface.faces, process=False
    )
    points, faces = mesh.sample(count, return_index=True, seed=int(rng.integers(2**31)))
    points = np.array(points) + rng.normal(0, noise, points.shape)
    return np.hstack([points, mesh.face_normals[faces]] if with_normals else [points]).astype(np.float32)


def measure(run, count, options):
    collection, model, rng = pipeline.open_run(run), pipeline.load_model(run), np.random.default_rng(0)
    table = collection.table.to_pydict()
    classes = np.array([label or id.split("/")[-2] for id, label in zip(table["id"], table["label"])])
    rows = np.sort(rng.permutation(len(collection))[: options.parts])
    clouds = [cloud_of(collection.surface(row), count, options.noise, options.normals, rng) for row in rows]
    start = time.process_time()
    descriptors = model.describe(clouds)
    seconds = (time.process_time() - start) / len(rows)
    groups = (descriptors @ model.model.centroids.T).argmax(axis=1)
    nearest = (descriptors @ collection.descriptors.T).argmax(axis=1)
    print(
        f"{run}: {len(rows)} parts, {count:,} points: "
        f"same group {np.mean(groups == np.array(table['cluster'])[rows]):.1%}, "
        f"nearest of its class {np.mean(classes[nearest] == classes[rows]):.1%}, "
        f"median dot product {np.median((descriptors * collection.descriptors[rows]).sum(axis=1)):.3f}, "
        f"{1e3 * seconds:.0f} ms of CPU each",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--parts", type=int, default=400)
    parser.add_argument("--points", default="2048,10000")
    parser.add_argument("--noise", type=float, default=0)
    parser.add_argument("--normals", action="store_true")
    options = parser.parse_args()
    for run in options.runs:
        for count in options.points.split(","):
            measure(run, int(count), options)


if __name__ == "__main__":
    main()
