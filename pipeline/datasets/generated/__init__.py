"""A generated catalogue of mechanical parts, for the demo and for tests."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from trimesh import Trimesh
from trimesh.exchange.stl import export_stl

from pipeline.datasets.generated.families import FAMILIES
from pipeline.errors import UserError
from pipeline.geometry.types import Geometry

__all__ = ["FAMILIES", "make_part", "randomly_posed", "write_catalogue"]

PARTS_PER_COPY = 50


def make_part(family: str, rng: np.random.Generator) -> Geometry:
    """One watertight part in millimetres, lying along the axes."""
    if family not in FAMILIES:
        raise UserError(f"Unknown family '{family}'. The families are: {', '.join(FAMILIES)}.")
    radius_mm = np.exp(rng.uniform(np.log(8), np.log(80)))
    mesh = FAMILIES[family](rng).to_mesh64()
    vertices = np.array(mesh.vert_properties)
    vertices *= radius_mm / np.linalg.norm(vertices - vertices.mean(0), axis=1).max()
    return Geometry(vertices, np.array(mesh.tri_verts, np.int32), unit_mm=1.0)


def randomly_posed(part: Geometry, rng: np.random.Generator) -> Geometry:
    return replace(part, vertices=Rotation.random(rng=rng).apply(part.vertices) + rng.uniform(-50, 50, 3))


def write_catalogue(folder: Path, count: int, seed: int = 0) -> None:
    """Write `count` files `<family>/<name>.stl`. `<name>-copy.stl` is `<name>.stl` in another pose."""
    families = list(FAMILIES)
    copies = count // PARTS_PER_COPY
    originals = count - copies
    copied = set(np.random.default_rng(seed).choice(originals, copies, replace=False).tolist())
    for number in range(originals):
        rng = np.random.default_rng([seed, number])
        family = families[number % len(families)]
        part = make_part(family, rng)
        (folder / family).mkdir(parents=True, exist_ok=True)
        for suffix in ("", "-copy") if number in copied else ("",):
            posed = randomly_posed(part, rng)
            stl = export_stl(Trimesh(posed.vertices, posed.faces, process=False))
            (folder / family / f"{family}-{number:04d}{suffix}.stl").write_bytes(stl)
