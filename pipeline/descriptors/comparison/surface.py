"""A mesh or a cloud, ready to be compared."""

from functools import cached_property
from typing import TYPE_CHECKING

import igl
import numpy as np

from pipeline.config import PrepareSettings
from pipeline.descriptors.comparison.edges import Edges
from pipeline.descriptors.comparison.moments import RULE_WEIGHTS, Moments, lengths, quadrature
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.sampling import sample
from pipeline.shapes.triangles import cross, face_areas, first_occurrences, position_keys

if TYPE_CHECKING:
    from scipy.spatial import cKDTree

SAMPLING = PrepareSettings.load()
DISCS_TRIED = 4


class Surface:
    """Centred, and scaled to a root-mean-square radius of 1: a position in mm is `centre + radius * x`.

    A cloud with normals stands for the surface it was drawn from, as a small disc at each point.
    A cloud without them is just its points.
    """

    def __init__(self, geometry: Geometry, size: float = 1.0, centre: np.ndarray | float = 0.0) -> None:
        """Millimetres are `geometry.vertices * size + centre`, as a data set stores them."""
        vertices = np.asarray(geometry.vertices, np.float64)
        self._normals, self.is_cloud = geometry.normals, geometry.is_cloud
        # The sample of a small cloud repeats its points, which would shrink the discs to nothing.
        if self._normals is not None and (first := first_occurrences(position_keys(vertices))) is not None:
            first = np.resize(first, max(len(first), DISCS_TRIED))
            vertices, self._normals = vertices[first], self._normals[first]
        self.stored_faces = geometry.faces
        if self.is_cloud:
            self.faces = geometry.faces
            self.moments = Moments.of(vertices)
        else:
            areas = face_areas(vertices, geometry.faces)
            solid = areas > 1e-14 * areas.max()
            self.faces = geometry.faces[solid].astype(np.int64)
            self.moments = Moments.of(*quadrature(vertices[self.faces], areas[solid]))
        self.vertices = (vertices - self.moments.centre) / self.moments.radius
        self.centre = self.moments.centre * size + centre
        self.radius = self.moments.radius * size

    @property
    def to_mm(self) -> np.ndarray:
        matrix = np.diag([self.radius] * 3 + [1.0])
        matrix[:3, 3] = self.centre
        return matrix

    @cached_property
    def corners(self) -> np.ndarray:
        """The vertices that are part of the surface."""
        return self.vertices if self.is_cloud else self.vertices[np.bincount(self.faces.ravel()).nonzero()[0]]

    @cached_property
    def length(self) -> float:
        """Between the vertex farthest from the centre and the vertex farthest from that."""
        return float(lengths(self.corners - self.corners[lengths(self.corners).argmax()]).max())

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Points and normals, of which any prefix is spread over the whole surface."""
        drawn = sample(Geometry(self.vertices, self.faces, self._normals), SAMPLING)
        return drawn.points * np.float64(drawn.size) + drawn.centre, drawn.normals

    @cached_property
    def edges(self) -> Edges:
        return Edges(self.vertices, self.faces)

    def invariants(self) -> np.ndarray:
        """Exact for a mesh. A cloud's normals are left out, as they are only estimates."""
        if self.is_cloud:
            return self.moments.invariants(np.zeros_like(self.vertices))
        a, b, c = self.vertices[self.faces].transpose(1, 2, 0)
        normals = np.array(cross(b - a, c - a))
        return self.moments.invariants(np.tile(normals / lengths(normals.T), len(RULE_WEIGHTS)).T)

    def offsets(self, points: np.ndarray) -> np.ndarray:
        """From the nearest place on the surface to each of (..., 3) points."""
        flat = points.reshape(-1, 3)
        if len(flat) == 0:
            return points
        if not self.is_cloud:
            offsets = flat - self._triangles.squared_distance(self.vertices, self.faces, flat)[2]
        elif self._normals is None:
            offsets = flat - self.vertices[self._points.query(flat)[1]]
        else:
            offsets = self._from_discs(flat, self._normals)
        return offsets.reshape(points.shape)

    @cached_property
    def spacing(self) -> float:
        """Of a cloud: the radius of discs that cover the gaps between its points."""
        distances = self._points.query(self.vertices[:: len(self.vertices) // 64 + 1], DISCS_TRIED)[0]
        return float(np.median(distances[:, -1]))

    def _from_discs(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        nearest = self._points.query(points, DISCS_TRIED)[1]
        offsets, normals = points[:, None] - self.vertices[nearest], normals[nearest]
        along = offsets - normals * np.einsum("pkx,pkx->pk", offsets, normals)[..., None]
        offsets -= along * np.minimum(1, self.spacing / (lengths(along) + 1e-30))[..., None]
        return offsets[np.arange(len(points)), lengths(offsets).argmin(axis=1)]

    @cached_property
    def _triangles(self) -> igl.AABB:
        tree = igl.AABB()
        tree.init(self.vertices, self.faces)
        return tree

    @cached_property
    def _points(self) -> "cKDTree":
        from scipy.spatial import cKDTree

        return cKDTree(self.vertices, balanced_tree=False, compact_nodes=False)
