"""Copies and near misses of shapes, with a known answer, for the benchmarks and the tests."""

from collections.abc import Callable

import numpy as np
import trimesh
from manifold3d import Manifold, Mesh64

from pipeline.geometry.types import Geometry


def geometry_of(solid: Manifold) -> Geometry:
    mesh = solid.to_mesh64()
    return Geometry(np.array(mesh.vert_properties), np.array(mesh.tri_verts, np.int32))


def mesh_of(shape: Geometry) -> trimesh.Trimesh:
    return trimesh.Trimesh(shape.vertices, shape.faces, process=False)


def subdivided(shape: Geometry, rng: np.random.Generator) -> Geometry:
    """The same surface in other triangles: half of them split at a random point, and all shuffled."""
    split = rng.random(len(shape.faces)) < 0.5
    old = shape.faces[split]
    inner = np.einsum("fc,fcx->fx", rng.dirichlet([3, 3, 3], len(old)), shape.vertices[old])
    new = len(shape.vertices) + np.arange(len(old))
    parts = [np.column_stack([old[:, i], old[:, i - 1], new])[:, ::-1] for i in range(3)]
    faces = rng.permutation(np.concatenate([shape.faces[~split], *parts]))
    return Geometry(np.concatenate([shape.vertices, inner]), faces.astype(np.int32))


def transformed(shape: Geometry, matrix: np.ndarray) -> Geometry:
    faces = shape.faces if np.linalg.det(matrix) > 0 else shape.faces[:, ::-1]
    return Geometry(shape.vertices @ matrix.T, np.ascontiguousarray(faces))


def mirrored(shape: Geometry) -> Geometry:
    return transformed(shape, np.diag([-1.0, 1, 1]))


def longer(shape: Geometry, share: float) -> Geometry:
    return _stretched(shape, share, -1)


def thicker(shape: Geometry, share: float) -> Geometry:
    return _stretched(shape, share, 0)


def _stretched(shape: Geometry, share: float, rank: int) -> Geometry:
    """Along one of its principal axes, which are ranked from the thinnest."""
    axis = np.linalg.eigh(np.cov(mesh_of(shape).sample(4096, seed=0).T))[1][:, rank]
    return transformed(shape, np.eye(3) + share * np.outer(axis, axis))


def drilled(shape: Geometry, rng: np.random.Generator, bore: float = 0.02) -> Geometry:
    """With one more hole, `bore` of its length across."""
    return _cut(shape, Manifold.cylinder(0.4, bore / 2, quality=16, center=True), rng)


def handed(shape: Geometry, rng: np.random.Generator) -> Geometry:
    """With a small crooked dent, so that it differs from its mirror image whatever its symmetry."""
    corners = [[0, 0, -0.03], [0.04, 0.005, 0.01], [-0.01, 0.025, 0.01], [-0.015, -0.01, 0.01]]
    return _cut(shape, Manifold.hull_points(corners), rng)


def _cut(shape: Geometry, tool: Manifold, rng: np.random.Generator) -> Geometry:
    """The tool, in lengths of the shape, stands square on a random point of its surface."""
    mesh = trimesh.Trimesh(shape.vertices, shape.faces)
    (point,), (face,) = trimesh.sample.sample_surface(mesh, 1, seed=int(rng.integers(2**31)))
    place = trimesh.geometry.align_vectors([0, 0, 1], mesh.face_normals[face])
    place[:3, :3] *= 2 * np.linalg.norm(mesh.vertices - mesh.centroid, axis=1).max()
    place[:3, 3] = point
    solid = Manifold(Mesh64(np.array(mesh.vertices), np.array(mesh.faces, np.uint64)))
    return geometry_of(solid - tool.rotate((0, 0, 360 * rng.random())).transform(place[:3]))


def _rod(radius: float, length: float, segments: int) -> Manifold:
    return Manifold.cylinder(length, radius, quality=segments, center=True)


def _washer(segments: int) -> Manifold:
    return _rod(8, 1.6, segments) - _rod(4.2, 9, segments)


def _flange(segments: int) -> Manifold:
    body = _rod(30, 6, segments) + _rod(14, 16, segments).translate((0, 0, 8)) - _rod(9, 99, segments)
    for number in range(5):
        body -= _rod(2, 99, segments).translate((23, 0, 0)).rotate((0, 0, 72 * number))
    return body


def _cube(segments: int) -> Manifold:
    return Manifold.cube((20, 20, 20), True) - _rod(0.6, 4, segments).translate((5, 2, 10))


def _pinned_hub(segments: int) -> Manifold:
    pin = _rod(0.3, 4, segments).rotate((0, 90, 0)).translate((12, 0, 3)).rotate((0, 0, 17))
    return _rod(12, 15, segments) - _rod(5, 99, segments) - pin


def _crank(segments: int) -> Manifold:
    arm = (_rod(8, 5, segments) + _rod(5, 5, segments).translate((40, 0, 0))).hull()
    pin = _rod(3, 20, segments).translate((40, 0, 10))
    return arm + pin + Manifold.cube((6, 14, 4), True).translate((15, 7, 0)) - _rod(4, 99, segments)


# Parts that are hard to align, by the number of facets on a circle. Only the last two have a hand.
AWKWARD: dict[str, Callable[[int], Manifold]] = {
    "washer": _washer,
    "flange": _flange,
    "bolt": lambda segments: _rod(3, 30, segments) + _rod(5.8, 4, 6).translate((0, 0, 16)),
    "ball": lambda segments: Manifold.sphere(10, 2 * segments),
    "ball-valve": lambda segments: Manifold.sphere(10, 2 * segments) - _rod(2, 99, segments),
    "squat-rod": lambda segments: _rod(10, 16.4, segments),
    "tetrahedron": lambda _: Manifold.tetrahedron().scale((9, 9, 9)),
    "pinned-hub": _pinned_hub,
    "cube": _cube,
    "crank": _crank,
}
