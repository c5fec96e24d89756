"""Writes a large folder of distinct parts, as a company's vault would hold them.

usage: python -m benchmarks.vault FOLDER RUN [RUN ...] [--shapes 100000]

Each file is a real part from one of the runs, stretched along one axis, resized and moved. So the vault is
full of size series and near misses. One file in fifty is a copy of another in a new pose.
"""

import argparse
from pathlib import Path

import numpy as np

import pipeline
from benchmarks import planted
from pipeline.datasets.generated import PARTS_PER_COPY, randomly_posed

MOST_FACES = 6000  # This keeps 100,000 files within a few gigabytes.


def varied(part: pipeline.Geometry, rng: np.random.Generator) -> pipeline.Geometry:
    sides = np.full(3, rng.lognormal(0, 0.6))
    sides[rng.integers(3)] *= rng.lognormal(0, 0.25)
    return planted.transformed(part, np.diag(sides))


def write_part(file: Path, part: pipeline.Geometry, rng: np.random.Generator) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    planted.mesh_of(randomly_posed(part, rng)).export(file)


def real_parts(run: Path) -> list[tuple[str, pipeline.Geometry]]:
    """Returns each part's label and its welded mesh in mm."""
    collection, parts = pipeline.open_run(run), []
    for row, about in enumerate(collection.table.select(["label", "size"]).to_pylist()):
        if len((surface := collection.surface(row)).faces) <= MOST_FACES:
            mesh = planted.mesh_of(surface)
            mesh.merge_vertices()
            parts.append((about["label"], pipeline.Geometry(mesh.vertices * about["size"], mesh.faces)))
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--shapes", type=int, default=100_000)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    parts = [part for run in options.runs for part in real_parts(run)]
    for number in range(options.shapes):
        if number % PARTS_PER_COPY != 1:
            label, real = parts[rng.integers(len(parts))]
            part = varied(real, rng)
        write_part(options.folder / label / f"P{number:06d}.ply", part, rng)
    print(f"{options.shapes:,} files from {len(parts):,} real parts")


if __name__ == "__main__":
    main()
