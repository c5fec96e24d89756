"""How many of the assemblies that hold a part are found for it, and how many are listed falsely.

usage: python -m benchmarks.assemblies RUN SCRATCH [--method partial|plain|fpfh] [--queries 100]

SCRATCH gets a copy of the run, with assemblies of its parts added as STL, OBJ, GLB and 3MF. The queries are
those parts, and the bodies of the run's own multi-body CAD files, each in a new pose. An assembly holds a
query if a body that went into it is a copy, which is decided here for every body of about the same area.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

import pipeline
from benchmarks import pieces
from benchmarks.partial import Method
from pipeline.geometry.registration.piece import diameter_of
from pipeline.geometry.triangles import face_areas
from pipeline.geometry.types import Geometry

ASSEMBLIES, PARTS, MOST_FACES = 80, 120, 20_000
FORMATS = ("stl", "obj", "glb", "3mf")
LISTED = 50


def write_assemblies(collection, folder):
    """Each has 3 to 6 parts of like size, some of them several times, which run into one another."""
    random, contents = np.random.default_rng(0), {}
    meshes = {}
    for row in random.permutation(len(collection)).tolist():
        stored = collection.surface(row)
        if len(meshes) < PARTS and len(stored.faces) <= MOST_FACES and len(stored.bodies) < 2:
            meshes[row] = pieces.in_mm(collection, row)
    rows = sorted(meshes, key=lambda row: diameter_of(meshes[row].vertices))
    folder.mkdir(parents=True)
    for number in range(ASSEMBLIES):
        first = random.integers(len(rows) - 40)
        chosen = random.choice(rows[first : first + 40], random.integers(3, 7), replace=False).tolist()
        scene, reach = trimesh.Scene(), max(diameter_of(meshes[row].vertices) for row in chosen)
        name = f"assembly-{number}.{FORMATS[number % len(FORMATS)]}"
        for row in chosen:
            vertices = meshes[row].vertices
            scene.geometry[f"part {row}"] = trimesh.Trimesh(
                vertices - vertices.mean(axis=0), meshes[row].faces
            )
            for copy in range(random.choice([1, 1, 2, 4])):
                pose = np.eye(4)
                pose[:3] = np.column_stack(
                    [Rotation.random(rng=random).as_matrix(), random.normal(0, reach / 3, 3)]
                )
                scene.graph.update(f"part {row}:{copy}", matrix=pose, geometry=f"part {row}")
        if name.endswith("glb"):
            scene.apply_scale(1e-3)
        (scene.to_mesh() if name.endswith(("stl", "obj")) else scene).export(folder / name)
        contents[name] = chosen
    return contents


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--method", choices=["partial", "plain", "fpfh"], default="partial")
    parser.add_argument("--queries", type=int, default=100)
    options = parser.parse_args()
    original, record = pipeline.open_run(options.run), options.scratch / "contents.json"
    if not record.exists():
        contents = write_assemblies(original, options.scratch / "assemblies")
        pipeline.add(
            shutil.copytree(options.run, options.scratch / "run"),
            options.scratch / "assemblies",
            {"units": "mm"},
        )
        record.write_text(json.dumps(contents))
    collection, contents = pipeline.open_run(options.scratch / "run"), json.loads(record.read_text())

    meshes = {row: pieces.in_mm(original, row) for rows in contents.values() for row in rows}
    generated = [(meshes[row], collection.row_of(name)) for name, rows in contents.items() for row in rows]
    real = []
    for row, id in enumerate(original.table["id"].to_pylist()):
        if len(bodies := original.surface(row).bodies) > 1:
            whole = pieces.in_mm(original, row)
            real += [
                (Geometry(whole.vertices, whole.faces).mesh_of(body), collection.row_of(id))
                for body in bodies
            ]
    bodies = generated + real
    areas = np.array([face_areas(mesh.vertices, mesh.faces).sum() for mesh, _ in bodies])
    assemblies, method = {row for _, row in bodies}, Method(options.method, collection)
    for title, parts in (("generated", list(meshes.values())), ("real", [mesh for mesh, _ in real])):
        random, found, missed, false = np.random.default_rng(1), 0, 0, 0
        for number in random.permutation(len(parts))[: options.queries]:
            part = parts[number]
            alike = np.flatnonzero(np.abs(np.log(areas / face_areas(part.vertices, part.faces).sum())) < 0.05)
            holders = {
                bodies[one][1]
                for one in alike
                if bodies[one][0] is part or pieces.are_twins(part, bodies[one][0])
            }
            matches = method.search(pieces.turned(part, random), LISTED)
            # Plain search makes no claim about what is inside, so all of its list counts.
            listed = {row for row, holds in matches if holds or options.method == "plain"} & assemblies
            found, missed = found + len(listed & holders), missed + len(holders - listed)
            false += len(listed - holders)
        if parts:
            print(f"{title}: {found} of {found + missed} found, {false} false; {method.times()}", flush=True)


if __name__ == "__main__":
    main()
