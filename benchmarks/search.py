"""How often a turned, scaled, re-meshed copy finds its original, and how long a search takes.

usage: python -m benchmarks.search RUN [--queries 300]

Re-meshing splits half of the triangles and then decimates to four fifths of the first number, so the
surface itself changes a little. Decimation tears some meshes apart; where it changes the area by more
than 5%, the result is no copy, and the mesh is only split. So is one of fewer than 500 triangles.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fast_simplification
import numpy as np
import trimesh

import pipeline
from benchmarks import planted
from pipeline.shapes.parts import randomly_posed


def remeshed(shape: pipeline.Geometry, rng: np.random.Generator) -> pipeline.Geometry:
    welded = trimesh.Trimesh(shape.vertices, shape.faces)
    split = planted.subdivided(pipeline.Geometry(np.array(welded.vertices), np.array(welded.faces)), rng)
    if len(shape.faces) < 500:
        return split
    kept = int(0.8 * len(shape.faces))
    decimated = pipeline.Geometry(
        *fast_simplification.simplify(split.vertices, split.faces, target_count=kept)
    )
    return decimated if abs(planted.mesh_of(decimated).area / welded.area - 1) <= 0.05 else split


def least_seconds(*arguments: object) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--queries", type=int, default=300)
    options = parser.parse_args()
    collection, rng = pipeline.open_run(options.run), np.random.default_rng(0)
    ranks, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "query.stl")
        for row in rng.permutation(len(collection))[: options.queries]:
            copy = planted.transformed(
                remeshed(collection.surface(row), rng), np.eye(3) * rng.uniform(5, 200)
            )
            planted.mesh_of(randomly_posed(copy, rng)).export(file)
            start = time.perf_counter()
            (result,) = collection.search(file)
            seconds.append(time.perf_counter() - start)
            ranks.append([*(match.row for match in result.matches), row].index(row))
        cold, torch = (
            least_seconds("-m", "pipeline", "search", options.run, file),
            least_seconds("-c", "import torch"),
        )
    first, three = (np.mean(np.array(ranks) < top) for top in (1, 3))
    median, slow = 1e3 * np.quantile(seconds[1:], [0.5, 0.9])
    print(f"{len(ranks)} queries on {len(collection):,} shapes: first {first:.1%}, in the top 3 {three:.1%}")
    print(f"warm: median {median:.0f} ms, 90th percentile {slow:.0f} ms")
    print(f"cold command {cold:.2f} s; importing torch {torch:.2f} s")


if __name__ == "__main__":
    main()
