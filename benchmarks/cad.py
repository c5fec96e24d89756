"""Read every CAD file of a folder, and check each solid's mesh against OpenCASCADE's exact shape.

usage: python -m benchmarks.cad FOLDER [--every N] [--time-only]

It lists the solids that are not closed, or whose area is over 1% from the exact one. The exact areas come
from a second, plain import of the file, which shares no code with the reader. With --time-only it uses
only what earlier releases have too, so the same script times those.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.formats.readers import read_file
from pipeline.geometry.sampling import sample

SETTINGS = PrepareSettings()


def exact_areas(file):
    from OCP.BRepGProp import BRepGProp
    from OCP.GProp import GProp_GProps
    from OCP.STEPControl import STEPControl_Reader
    from OCP.TopAbs import TopAbs_SOLID
    from OCP.TopExp import TopExp_Explorer

    reader = STEPControl_Reader()
    reader.ReadFile(str(file))
    reader.TransferRoots()
    solids, areas = TopExp_Explorer(reader.OneShape(), TopAbs_SOLID), []
    while solids.More():
        properties = GProp_GProps()
        BRepGProp.SurfaceProperties_s(solids.Current(), properties, 1e-4)
        areas.append(properties.Mass())
        solids.Next()
    return areas


def check(file, geometry):
    """Yields each body's error of area, and whether it is closed."""
    import trimesh

    meshes = [geometry.mesh_of(body) for body in geometry.bodies]
    meshes = [trimesh.Trimesh(mesh.vertices, mesh.faces, process=False) for mesh in meshes]
    exact = exact_areas(file)
    if len(exact) != len(meshes):
        print(f"{file}: {len(meshes)} bodies for {len(exact)} solids")
    for mesh in meshes:
        error = min((mesh.area / area - 1 for area in exact), key=abs, default=np.nan)
        is_closed = not (np.unique(mesh.edges_sorted, axis=0, return_counts=True)[1] % 2).any()
        if not (abs(error) <= 0.01 and is_closed):
            print(f"{file}: area {error:+.2%}, {'closed' if is_closed else 'open'}", flush=True)
        yield error, is_closed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth file")
    parser.add_argument("--time-only", action="store_true")
    arguments = parser.parse_args()
    files = sorted(file for file in arguments.folder.rglob("*") if file.suffix.lower() in (".step", ".stp"))
    seconds, faces, bodies = [], 0, []
    for file in files[:: arguments.every]:
        started = time.process_time()
        try:
            sample(geometry := read_file(file, SETTINGS), SETTINGS)
        except UserError as fault:
            print(fault, flush=True)
            continue
        finally:
            seconds.append(time.process_time() - started)
        faces += len(geometry.faces)
        if not arguments.time_only:
            bodies += check(file, geometry)
    print(
        f"{len(seconds):,} files, {faces:,} triangles: {sum(seconds):.1f} CPU s, at most {max(seconds):.1f}"
    )
    if bodies:
        errors, closed = np.abs(bodies).T
        print(
            f"{len(bodies):,} solids: {int(closed.sum()):,} closed, {(errors <= 0.01).sum():,} within 1% "
            f"of the exact area (median {np.median(errors):.3%})"
        )


if __name__ == "__main__":
    main()
