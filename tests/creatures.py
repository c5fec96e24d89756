"""A mirror-symmetric animal in many poses, each meshed differently, with known correspondence."""

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, cKDTree
from scipy.spatial.transform import Rotation

# Direction and length: a head, a nose on the chest, arms and legs. x is left and right.
LIMBS = [((0, 0.3, 1), 0.7), ((0, 1, 0), 0.4), *(((x, 0.2, 0.4), 1.3) for x in (-1, 1))]
LIMBS += [((x, 0, -1.6), 1.9) for x in (-1, 1)]


def directions(count, seed):
    heights, angles = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - heights**2)
    even = np.c_[radii * np.cos(angles), radii * np.sin(angles), heights]
    return np.random.default_rng(seed).permutation(Rotation.random(rng=seed).apply(even))


MARKS = directions(300, 0)


def creature(seed, count=1500):
    """The mesh, and its vertex nearest to each of `MARKS`."""
    rays, random = directions(count, seed), np.random.default_rng(seed)
    vertices = 0.8 * rays
    for axis, length in LIMBS:
        reach = np.exp(16 * (rays @ axis / np.linalg.norm(axis) - 1))[:, None]
        vertices = vertices + length * reach * rays + random.normal(0, 0.1 * length, 3) * reach**2
    hull = ConvexHull(rays)
    inward = np.linalg.det(rays[hull.simplices]) < 0
    faces = np.where(inward[:, None], hull.simplices[:, ::-1], hull.simplices)
    mesh = trimesh.Trimesh(Rotation.random(rng=random).apply(vertices), faces, process=False)
    return mesh, cKDTree(rays).query(MARKS)[1]


def write_creatures(folder, train, test):
    """As FAUST's remeshed copy lies, but with folders for the split."""
    for seed, split in enumerate(["train"] * train + ["test"] * test):
        mesh, marks = creature(seed)
        for name in (split, "corres"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        mesh.export(folder / split / f"pose{seed}.off")
        np.savetxt(folder / "corres" / f"pose{seed}.vts", marks + 1, "%d")
    return folder


def error(mesh, found, true):
    """The mean straight distance between two lists of its vertices, at unit area."""
    return np.linalg.norm(mesh.vertices[found] - mesh.vertices[true], axis=1).mean() / mesh.area**0.5
