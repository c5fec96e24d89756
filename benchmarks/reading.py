"""Read, check and sample on one core, beside the usual trimesh code.

usage: python -m benchmarks.reading DATA [--every N] [--only WORD]

DATA holds modelnet10_meshes, shapenet_samples, abc_samples, faust_remeshed and shrec11. Formats that those
lack are written from their meshes by trimesh. Times are CPU time, the best of a few rounds.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

from pipeline.config import PrepareSettings
from pipeline.formats.readers import read_file
from pipeline.geometry.sampling import sample

SETTINGS = PrepareSettings()
EXPORTS = {
    "OFF": ("off", {}),
    "OBJ": ("obj", {}),
    "binary STL": ("stl", {}),
    "text STL": ("stl", {"file_type": "stl_ascii"}),
    "binary PLY": ("ply", {}),
    "text PLY": ("ply", {"encoding": "ascii"}),
    "GLB": ("glb", {}),
    "3MF": ("3mf", {}),
}


def usual(file):
    if file.suffix == ".xyz":
        points = trimesh.load(file).vertices
        return points[np.random.default_rng(0).choice(len(points), SETTINGS.samples)]
    return trimesh.sample.sample_surface(trimesh.load(file, force="mesh"), SETTINGS.samples)


def ours(file):
    return sample(read_file(file, SETTINGS), SETTINGS)


def seconds(read, files):
    started = time.process_time()
    for file in files:
        read(file)
    return time.process_time() - started


def compare(name, files):
    for read in (usual, ours):
        read(min(files, key=lambda file: file.stat().st_size))  # Imports are not timed.
    rounds = [(seconds(usual, files), seconds(ours, files))]
    rounds += [
        (seconds(usual, files), seconds(ours, files)) for _ in range(min(4, int(1.5 / sum(rounds[0]))))
    ]
    theirs, mine = np.min(rounds, axis=0) / len(files) * 1000
    size = sum(file.stat().st_size for file in files) / len(files) / 1000
    print(
        f"| {name} | {len(files)} | {size:,.0f} | {theirs:,.1f} | {mine:,.2f} | {theirs / mine:.1f} |",
        flush=True,
    )


def real_sets(data, every):
    yield "ModelNet10 OFF", sorted(data.glob("modelnet10_meshes/**/*.off"))[::every]
    yield "ShapeNet OBJ", sorted(data.glob("shapenet_samples/**/*.obj"))
    for suffix in ("obj", "stl"):
        yield f"ABC {suffix.upper()}", sorted(data.glob(f"abc_samples/**/*.{suffix}"))


def written_sets(data, folder, only):
    bodies = [trimesh.load(file) for file in sorted(data.glob("faust_remeshed/*.off"))[:4]]
    sizes = {
        "500 faces": [trimesh.load(file) for file in sorted(data.glob("shrec11/**/*.obj"))[::30]],
        "10,000 faces": bodies,
        "160,000 faces": [bodies[0].subdivide().subdivide()],
    }
    for kind in [*EXPORTS, "XYZ"]:
        for size, meshes in sizes.items():
            if only not in (name := f"{kind}, {size}" if kind in EXPORTS else f"XYZ, vertices of {size}"):
                continue
            suffix, options = EXPORTS.get(kind, ("xyz", {}))
            files = [folder / f"{number}.{suffix}" for number in range(len(meshes))]
            for mesh, file in zip(meshes, files):
                if kind in EXPORTS:
                    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(file, **options)
                else:
                    np.savetxt(file, np.hstack([mesh.vertices, mesh.vertex_normals]), "%.6f")
            yield name, files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth file of ModelNet10")
    parser.add_argument("--only", default="", help="only the rows whose name holds this")
    arguments = parser.parse_args()
    logging.getLogger("trimesh").setLevel(logging.CRITICAL)
    print(
        "| Files | Count | Mean kB | trimesh, ms | shapecluster, ms | Times faster |\n|---" + "|--:" * 5 + "|"
    )
    for name, files in real_sets(arguments.data, arguments.every):
        if arguments.only in name:
            compare(name, files)
    with tempfile.TemporaryDirectory() as folder:
        for name, files in written_sets(arguments.data, Path(folder), arguments.only):
            compare(name, files)


if __name__ == "__main__":
    main()
