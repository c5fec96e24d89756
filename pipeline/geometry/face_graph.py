"""Recovers a machined part's faces, and the edges between them, from its triangles."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.geometry.triangles import corner_and_edges, cross, edge_keys, proper, welding
from pipeline.geometry.types import Geometry

PLANE, CYLINDER, CONE, FREE_FORM = range(4)
SMOOTH, CONVEX, CONCAVE = range(3)
FLAT, CREASE = np.radians([0.3, 28])
# A plane that runs smoothly into a fillet is told from it by being this much larger than its facets.
FACET_RATIO = 12
# The variance of a face's normals below which they count as not varying, in a plane and in a curved face.
PLANAR, RULED = 1e-4, 1e-3
CLOSED = 0.05  # The normals of a face that goes all the way round have a mean shorter than this.


@dataclass(frozen=True)
class FaceGraph:
    """An edge is listed from both of its faces."""

    surface: np.ndarray  # (faces,): PLANE, CYLINDER, CONE or FREE_FORM
    is_hollow: np.ndarray  # (faces,): a hole, and not a boss
    is_closed: np.ndarray  # (faces,)
    area: np.ndarray  # (faces,)
    face: np.ndarray  # (edges,)
    neighbour: np.ndarray  # (edges,)
    convexity: np.ndarray  # (edges,): SMOOTH, CONVEX or CONCAVE
    angle: np.ndarray  # (edges,), between the two faces' normals
    length: np.ndarray  # (edges,)
    segments: np.ndarray  # (edges,): a straight edge has few
    genus: int

    @classmethod
    def of(cls, mesh: Geometry) -> FaceGraph:
        vertices, triangles = mesh.vertices.astype(float), proper(welding(mesh.vertices)[mesh.faces])
        corner, u, v = corner_and_edges(np.ascontiguousarray(vertices.T), triangles)
        normals, centres = np.array(cross(u, v)).T, (corner + (u + v) / 3).T
        areas = np.linalg.norm(normals, axis=1) / 2
        # A negative volume means that the mesh is wound inside out.
        normals *= np.copysign(0.5, np.vdot(centres, normals)) / (areas[:, None] + 1e-30)

        keys = edge_keys(triangles)
        order = keys.argsort()
        shared = np.flatnonzero(np.diff(keys[order]) == 0)
        (a, side_a), (b, side_b) = np.divmod(order[shared], 3), np.divmod(order[shared + 1], 3)
        starts, ends = triangles[a, (side_a + 1) % 3], triangles[a, (side_a + 2) % 3]
        winding = np.where(starts == triangles[b, (side_b + 1) % 3], -1, 1)
        angles = np.arccos((np.einsum("ij,ij->i", normals[a], normals[b]) * winding).clip(-1, 1))
        is_convex = np.einsum("ij,ij->i", centres[b] - centres[a], normals[a]) < 0
        lengths = np.linalg.norm(vertices[starts] - vertices[ends], axis=1)

        faces = _faces(areas, a, b, angles)
        area, a, b = np.bincount(faces, areas), faces[a], faces[b]
        surface, is_closed = _surfaces(normals, faces, areas / (area[faces] + 1e-30))
        bends = np.where(is_convex, 1, -1) * angles * lengths * (angles < CREASE)
        is_hollow = np.bincount(a[a == b], bends[a == b], len(area)) < 0

        between = np.tile(np.flatnonzero(a != b), 2)
        convexity = np.where(angles < CREASE, SMOOTH, np.where(is_convex, CONVEX, CONCAVE))[between]
        shape = len(area), len(area), 3
        sides = np.r_[a[a != b], b[a != b]], np.r_[b[a != b], a[a != b]], convexity
        edges, edge = np.unique(np.ravel_multi_index(sides, shape), return_inverse=True)
        face, neighbour, convexity = np.unravel_index(edges, shape)
        length = np.bincount(edge, lengths[between])
        euler = np.count_nonzero(np.bincount(triangles.ravel())) - (len(keys) - len(shared)) + len(triangles)
        return cls(
            surface=surface,
            is_hollow=is_hollow & (surface != PLANE),
            is_closed=is_closed & (surface != PLANE),
            area=area,
            face=face,
            neighbour=neighbour,
            convexity=convexity,
            angle=np.bincount(edge, (lengths * angles)[between]) / (length + 1e-30),
            length=length,
            segments=np.bincount(edge),
            genus=(2 - int(euler)) // 2,
        )


def _faces(areas: np.ndarray, a: np.ndarray, b: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Numbers each triangle's face. Triangles `a` and `b` meet at `angles`."""

    def pieces(joined: np.ndarray) -> np.ndarray:
        links = coo_array((joined[joined], (a[joined], b[joined])), (len(areas),) * 2)
        return connected_components(links, directed=False)[1]

    facets = pieces(angles < FLAT)
    size = np.bincount(facets, areas)[facets]
    alike = np.maximum(size[a], size[b]) < FACET_RATIO * np.minimum(size[a], size[b])
    return pieces((angles < FLAT) | ((angles < CREASE) & alike))


def _surfaces(normals: np.ndarray, faces: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each face's kind of surface, and whether it is closed.

    A plane's normals are one point, a cylinder's lie on a great circle, and a cone's on a smaller one.
    """
    means = coo_array((shares, (faces, np.arange(len(faces))))).tocsr()
    mean = means @ normals
    moments = (means @ (normals[:, :, None] * normals[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    spread, centred = np.linalg.eigvalsh([moments, moments - mean[:, :, None] * mean[:, None]])
    tests = [spread[:, 1] < PLANAR, spread[:, 0] < RULED, centred[:, 0] < RULED]
    return np.select(tests, [PLANE, CYLINDER, CONE], FREE_FORM), np.linalg.norm(mean, axis=1) < CLOSED
