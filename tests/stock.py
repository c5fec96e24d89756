"""Helpers for tests that put known shapes into a copy of a run."""

import shutil

import numpy as np

from benchmarks.planted import AWKWARD, geometry_of, mesh_of
from pipeline.datasets.generated import randomly_posed
from pipeline.retrieval.adding import add


def part(name, segments=32):
    return geometry_of(AWKWARD[name](segments))


def write_shapes(folder, shapes, seed=0):
    """Each in a pose of its own, in the format that its name says."""
    rng = np.random.default_rng(seed)
    for name, shape in shapes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        posed = randomly_posed(shape, rng)
        if shape.is_cloud:
            np.save(folder / name, posed.vertices)
        else:
            mesh_of(posed).export(folder / name)
    return folder


def stocked(run, folder, shapes, **overrides):
    """A copy of `run` with `shapes` added."""
    copy = shutil.copytree(run, folder / "run")
    add(copy, write_shapes(folder / "stock", shapes), overrides)
    return copy


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.name != ".lock"}
