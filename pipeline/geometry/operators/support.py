"""The vertices that functions on a shape are solved for, and how to read such a function anywhere on it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from pipeline.geometry.operators.meshing import adjacency, evened, main_piece
from pipeline.geometry.triangles import face_areas, first_occurrences, position_keys
from pipeline.geometry.types import Geometry

NEIGHBOURS = 12


@dataclass(frozen=True)
class Probe:
    """Reads functions, (vertices, functions), at some points."""

    vertices: np.ndarray  # (points, k): those that each point reads
    weights: np.ndarray  # (points, k)
    slopes: np.ndarray  # (points, 2, k): along two tangents, the second being the normal x the first

    def values(self, functions: np.ndarray) -> np.ndarray:
        return (self.weights[:, None] @ functions[self.vertices])[:, 0]

    def gradients(self, functions: np.ndarray) -> np.ndarray:
        return self.slopes @ functions[self.vertices]


@dataclass(frozen=True)
class MeshSupport:
    vertices: np.ndarray
    faces: np.ndarray

    @cached_property
    def laplacian(self) -> tuple[sparse.csc_matrix, sparse.csc_matrix]:
        """The stiffness and mass matrices of the robust Laplacian (Sharp and Crane 2020)."""
        import robust_laplacian

        return robust_laplacian.mesh_laplacian(self.vertices, self.faces)

    def area(self) -> float:
        return float(face_areas(self.vertices, self.faces).sum())

    def links(self) -> sparse.csr_array:
        """Links each vertex to its two-ring, because shortest paths along the edges alone would zigzag."""
        ring = adjacency(self.faces, len(self.vertices))
        ring = ring + ring.T
        return ring + ring @ ring

    def probe(self, points: np.ndarray) -> Probe:
        """Interpolates linearly in each point's nearest face, whose winding gives the normal."""
        import igl

        corners = self.vertices[self.faces]
        edges = corners[:, 1:] - corners[:, :1]
        doubled = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1)
        sound = np.flatnonzero(doubled > 1e-4 * np.square(edges).sum((1, 2)))  # A sliver's gradient is noise.
        if len(sound) == 0:  # libigl would crash.
            raise ValueError("all its faces are slivers")
        _, nearest, feet = igl.point_mesh_squared_distance(
            points.astype(np.float64), self.vertices, self.faces[sound].astype(np.int64)
        )
        faces = sound[nearest]
        tangents = _tangents(edges[faces, 0], np.cross(edges[faces, 0], edges[faces, 1]))
        flat = (corners[faces] - feet[:, None]) @ tangents.mT
        # The plane through three values, by its height and its two slopes at the point.
        plane = np.linalg.inv(np.concatenate([np.ones_like(flat[..., :1]), flat], 2))
        return Probe(self.faces[faces], plane[:, 0], plane[:, 1:])


@dataclass(frozen=True)
class CloudSupport:
    vertices: np.ndarray
    normals: np.ndarray
    neighbours: int = 2 * NEIGHBOURS  # that the Laplacian looks among

    @cached_property
    def laplacian(self) -> tuple[sparse.csc_matrix, sparse.csc_matrix]:
        import robust_laplacian

        neighbours = min(self.neighbours, len(self.vertices) - 1)
        return robust_laplacian.point_cloud_laplacian(self.vertices, n_neighbors=neighbours)

    def area(self) -> float:
        return float(self.laplacian[1].sum())

    def links(self) -> sparse.csr_array:
        count, nearest = len(self.vertices), self._nearest(self.vertices)
        rows = np.arange(count).repeat(nearest.shape[1])
        return sparse.csr_array((np.ones(len(rows), bool), (rows, nearest.ravel())), shape=(count, count))

    def probe(self, points: np.ndarray) -> Probe:
        """Reads the nearest vertex's value, and the least-squares slopes of its neighbours."""
        nearest = self._nearest(points)
        normals = self.normals[nearest[:, 0]]
        tangents = _tangents(np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)]), normals)
        offsets = self.vertices[nearest] - self.vertices[nearest].mean(1, keepdims=True)
        flat = tangents @ offsets.mT
        # Damped, for neighbours that lie along a wire.
        damping = 1e-2 * np.square(offsets).sum((1, 2))[:, None, None] * np.eye(2)
        weights = np.zeros(nearest.shape)
        weights[:, 0] = 1
        return Probe(nearest, weights, np.linalg.solve(flat @ flat.mT + damping, flat))

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        return cKDTree(self.vertices).query(points, min(NEIGHBOURS, len(self.vertices)))[1]


Support = MeshSupport | CloudSupport


def support_of(surface: Geometry, cloud: Geometry, size: int) -> Support:
    """Returns a mesh of about `size` vertices, or the cloud for a soup, as it joins pieces that touch."""
    if mesh := main_piece(surface):
        mesh = evened(mesh, 2 * size)
        return MeshSupport(mesh.vertices, mesh.faces)
    return cloud_support(cloud, size)


def cloud_support(cloud: Geometry, size: int) -> CloudSupport:
    assert cloud.normals is not None
    points, normals = cloud.vertices[:size].astype(np.float64), cloud.normals[:size].astype(np.float64)
    distinct = first_occurrences(position_keys(points))  # A small cloud is stored over and over.
    return (
        CloudSupport(points, normals)
        if distinct is None
        else CloudSupport(points[distinct], normals[distinct])
    )


def _tangents(first: np.ndarray, normals: np.ndarray) -> np.ndarray:
    both = np.stack([first, np.cross(normals, first)], 1)
    return both / np.linalg.norm(both, axis=2, keepdims=True)
