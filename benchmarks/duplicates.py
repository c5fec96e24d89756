"""False pairs, recall and time of `duplicates` on planted copies among near misses.

usage: python -m benchmarks.duplicates generated FOLDER 400
       python -m benchmarks.duplicates real DATASET FOLDER [PARTS]
       python -m benchmarks.duplicates profiles DATASET FOLDER
       shapecluster run FOLDER RUN epochs=1 atlas=0
       python -m benchmarks.duplicates score RUN...

generated  Each part comes with two copies and two or three near misses.
real       Each part of a prepared data set comes with a turned, re-meshed copy and a turned part that is
           1.5% thicker. Files that differ only in their format are copies too.
profiles   The bars, tubes, angles and beams of the FreeCAD parts library are stretched from 50 mm to 1 m.

A file is named PART[~CHANGE][+COPY]. Files that agree up to the `+` are copies.
"""

import csv
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, count, islice
from pathlib import Path

import numpy as np

from benchmarks import planted
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.generated import FAMILIES, make_part, randomly_posed
from pipeline.geometry.types import Geometry
from pipeline.runs.run import Run

ROUND = ("washer", "flange", "bolt", "pinned-hub", "cube", "crank")
PROFILES = ("bar", "tube", "angle", "beam")


def generated(rng: np.random.Generator) -> Iterator[tuple[str, Geometry]]:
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
                yield f"{number}-{name}~mirrored.stl", planted.mirrored(part)
            copy = planted.subdivided(part, rng)
        yield f"{number}-{name}.stl", part
        yield f"{number}-{name}+moved.obj", part
        yield f"{number}-{name}+remeshed.ply", copy
        yield f"{number}-{name}~holed.stl", planted.drilled(part, rng)
        yield f"{number}-{name}~longer.stl", planted.longer(part, 0.03)


def named_parts(place: str) -> Iterator[tuple[str, str, Geometry]]:
    """Each part's name without its format, that format, and its mesh in mm."""
    dataset = Dataset.open(place)
    for listed, shape in zip(dataset.catalogue.to_pylist(), dataset.surfaces(np.arange(len(dataset)))):
        file, vertices = Path(listed["id"]), shape.vertices * np.float64(listed["size"]) + listed["centre"]
        yield (
            re.sub("[+~]", "_", f"{file.parent.name}-{file.stem}"),
            file.suffix[1:],
            Geometry(vertices, shape.faces),
        )


def real(place: str, count: int | None, rng: np.random.Generator) -> Iterator[tuple[str, Geometry]]:
    names = sorted({name for name, _, _ in named_parts(place)})
    chosen, seen = set(rng.permutation(names)[:count]), set()
    for name, suffix, part in named_parts(place):
        if name not in chosen:
            continue
        yield f"{name}+{suffix}.ply", randomly_posed(part, rng)
        if name not in seen:
            yield f"{name}+remeshed.ply", randomly_posed(planted.subdivided(part, rng), rng)
            yield f"{name}~thicker.ply", randomly_posed(planted.thicker(part, 0.015), rng)
        seen.add(name)


def profiles(place: str, rng: np.random.Generator) -> Iterator[tuple[str, Geometry]]:
    for name, suffix, part in named_parts(place):
        if name.partition("-")[0].endswith(PROFILES):
            yield f"{name}+{suffix}.ply", randomly_posed(planted.transformed(part, np.diag([1, 1, 20])), rng)


def plant(folder: str, files: Iterable[tuple[str, Geometry]]) -> None:
    Path(folder).mkdir(parents=True)
    for name, shape in files:
        planted.mesh_of(shape).export(Path(folder, name))


def score(run: Path) -> None:
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-m", "pipeline", "duplicates", run], check=True, capture_output=True)
    seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    ids, copies, sets = Run.open(run).table["id"].to_pylist(), defaultdict(list), defaultdict(set)
    for id in ids:
        copies[kind_of(id)].append(id)
    with (run / "duplicates.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        sets[row["set"] or (row["a"], row["b"])] |= {row["a"], row["b"]}
    truth, found = (
        {pair for members in groups.values() for pair in combinations(sorted(members), 2)}
        for groups in (copies, sets)
    )
    # A real set holds copies of its own. Those are listed apart, to be looked at.
    unplanned = {(kind_of(a), kind_of(b)) for a, b in found - truth}
    false = {(a, b) for a, b in unplanned if a.partition("~")[2] != b.partition("~")[2]}
    others = {(a, b) for a, b in unplanned - false if "~" not in a}
    print(f"{run}: {len(ids):,} shapes, {len(truth):,} planted pairs, {seconds:.1f} s, {cpu:.1f} s of CPU")
    print(f"recall {len(found & truth) / len(truth):.4f}, {len(false)} false, {len(others)} of other parts")
    for title, pairs in (("missed", truth - found), ("false", false), ("other parts", others)):
        for pair in sorted(pairs)[:10]:
            print(f"  {title}:", *pair)


def kind_of(id: str) -> str:
    return Path(id).stem.partition("+")[0]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["generated", folder, files]:
            rng = np.random.default_rng(int(files))
            plant(
                folder,
                ((name, randomly_posed(shape, rng)) for name, shape in islice(generated(rng), int(files))),
            )
        case ["real", dataset, folder, *parts]:
            plant(folder, real(dataset, int(parts[0]) if parts else None, np.random.default_rng(0)))
        case ["profiles", dataset, folder]:
            plant(folder, profiles(dataset, np.random.default_rng(0)))
        case ["score", *runs]:
            for run in runs:
                score(Path(run))
        case _:
            sys.exit(__doc__)
