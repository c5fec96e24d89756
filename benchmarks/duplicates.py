"""Precision, recall and time of `duplicates` on planted copies among near misses.

usage: python -m benchmarks.duplicates plant FOLDER 400
       shapecluster run FOLDER RUN epochs=1
       python -m benchmarks.duplicates score RUN...

Each part comes with two copies and two or three near misses, every file in a pose of its own. Files that
share a name up to its first `+` are copies.
"""

import csv
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, count, islice
from pathlib import Path

import numpy as np

from benchmarks import planted
from pipeline.descriptors.run import Run
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.parts import FAMILIES, make_part, randomly_posed

ROUND = ("washer", "flange", "bolt", "pinned-hub", "cube", "crank")


def shapes(rng: np.random.Generator) -> Iterator[tuple[str, Geometry]]:
    for number in count():
        if number % 3 == 0:
            name, stretch = ROUND[number // 3 % len(ROUND)], np.diag([1, 1, rng.uniform(0.6, 1.6)])
            scale = stretch * np.exp(rng.uniform(-1, 1.5))
            facets = rng.choice([20, 24, 32, 40, 50, 64], 2, replace=False)
            part, copy = (
                planted.transformed(planted.geometry_of(planted.AWKWARD[name](int(n))), scale) for n in facets
            )
        else:
            name = rng.choice(list(FAMILIES))
            part = make_part(name, rng)
            if number % 3 == 1:
                part = planted.handed(part, rng)
                yield f"{number}-{name}-mirrored.stl", planted.mirrored(part)
            copy = planted.subdivided(part, rng)
        yield f"{number}-{name}.stl", part
        yield f"{number}-{name}+moved.obj", part
        yield f"{number}-{name}+remeshed.ply", copy
        yield f"{number}-{name}-holed.stl", planted.drilled(part, rng)
        yield f"{number}-{name}-longer.stl", planted.longer(part, 0.03)


def plant(folder: Path, files: int) -> None:
    rng = np.random.default_rng(files)
    folder.mkdir(parents=True)
    for name, shape in islice(shapes(rng), files):
        planted.mesh_of(randomly_posed(shape, rng)).export(folder / name)


def score(run: Path) -> None:
    start, used = time.perf_counter(), os.times().children_user
    subprocess.run([sys.executable, "-m", "pipeline", "duplicates", run], check=True, capture_output=True)
    seconds, ids, sets = time.perf_counter() - start, Run.open(run).table["id"].to_pylist(), defaultdict(list)
    for id in ids:
        sets[Path(id).stem.partition("+")[0]].append(id)
    truth = {frozenset(pair) for members in sets.values() for pair in combinations(members, 2)}
    with (run / "duplicates.csv").open(newline="") as file:
        found = {frozenset((row["a"], row["b"])) for row in csv.DictReader(file)}
    right = len(found & truth)
    cpu = os.times().children_user - used
    print(f"{len(ids):,} shapes, {len(truth):,} planted pairs, {seconds:.1f} s, {cpu:.1f} s of CPU")
    print(f"precision {right / len(found):.4f}, recall {right / len(truth):.4f}")
    for pair in islice(found ^ truth, 20):
        print("  missed" if pair in truth else "  not planted", *sorted(pair))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["plant", folder, files]:
            plant(Path(folder), int(files))
        case ["score", *runs]:
            for run in runs:
                score(Path(run))
        case _:
            sys.exit(__doc__)
