"""A mesh or a cloud, ready to be compared."""

from functools import cached_property
from typing import TYPE_CHECKING

import igl
import numpy as np

from pipeline.config import PrepareSettings
from pipeline.geometry.registration.circles import Cylinders, Rims
from pipeline.geometry.registration.edges import Edges
from pipeline.geometry.registration.facets import Facets
from pipeline.geometry.registration.moments import Moments, dots, lengths
from pipeline.geometry.registration.rounding import binary_rounding, decimal_rounding
from pipeline.geometry.sampling import sample
from pipeline.geometry.triangles import face_areas, first_occurrences, position_keys
from pipeline.geometry.types import Geometry

if TYPE_CHECKING:
    from scipy.spatial import cKDTree

SAMPLING = PrepareSettings.load()
DISCS_TRIED = 4
PARALLEL = np.cos(np.radians(20))  # The two sides of a wall face each other at least this squarely.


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
            self.moments = Moments.of_mesh(vertices, self.faces, areas[solid])
        self.vertices = (vertices - self.moments.centre) / self.moments.radius
        self.centre = self.moments.centre * size + centre
        self.radius = self.moments.radius * size
        # `starts` keeps its spectra here by frame, as one query is aligned with many shapes.
        self.harmonics: dict[bytes, np.ndarray] = {}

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
        """The distance between the vertex farthest from the centre and the vertex farthest from that."""
        return float(lengths(self.corners - self.corners[lengths(self.corners).argmax()]).max())

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Points and normals, of which any prefix is spread over the whole surface."""
        drawn = sample(Geometry(self.vertices, self.faces, self._normals), SAMPLING)
        return drawn.points * np.float64(drawn.size) + drawn.centre, drawn.normals

    @cached_property
    def edges(self) -> Edges:
        return Edges(self.vertices, self.faces)

    @cached_property
    def facets(self) -> Facets:
        return Facets(self.edges, self.rounding)

    @cached_property
    def circles(self) -> tuple[Rims | Cylinders, ...]:
        return Rims(self.edges, self.facets, self.rounding), Cylinders(self.edges, self.facets, self.rounding)

    @cached_property
    def binary_rounding(self) -> float:
        """How far single precision may have moved a vertex, in radii. It grows away from the origin."""
        distance = float(lengths(self.centre))
        return binary_rounding(self._some_corners, distance, self.length * self.radius) / self.radius

    @cached_property
    def rounding(self) -> float:
        """The same, or more if the file was written with few digits."""
        noise = self.binary_rounding * self.radius
        return (noise + decimal_rounding(self._some_corners, noise, self.length * self.radius)) / self.radius

    @cached_property
    def _some_corners(self) -> np.ndarray:
        """In mm, where the file has them."""
        return self.corners[:: len(self.corners) // 256 + 1] * self.radius + self.centre

    @cached_property
    def moment_errors(self) -> np.ndarray:
        """The share by which the facets may have changed each extent."""
        return self.facets.moment_errors(self.moments)

    def invariants(self) -> np.ndarray:
        """Returns the (INVARIANTS,) invariants, which are exact for a mesh. A cloud's normals are unused."""
        return self._invariants

    @cached_property
    def _invariants(self) -> np.ndarray:
        return self.moments.invariants()

    def clearance(self, points: np.ndarray, least: float) -> np.ndarray:
        """Measures the narrowest wall, gap or hole of a mesh beside each of (n, 3) points.

        It is infinite where no face lies opposite. Faces nearer than `least` count as touching.
        """
        offsets, faces = self.offsets_and_faces(points)
        ways = np.concatenate([self.edges.normals[faces], -self.edges.normals[faces]])
        origins = np.tile(points - offsets, (2, 1)) + least * ways
        hit, distances, _ = self._triangles.intersect_ray_first(self.vertices, self.faces, origins, ways)
        opposite = (hit >= 0) & (np.abs(dots(self.edges.normals[hit], ways)) > PARALLEL)
        return np.where(opposite, distances + least, np.inf).reshape(2, -1).min(axis=0)

    @cached_property
    def wall(self) -> float:
        """The typical clearance of a mesh."""
        return float(np.median(self.clearance(self.sample[0][:15], 4 * self.rounding)))

    def offsets_and_faces(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of (n, 3) points, and the nearest triangle of each. A cloud gives -1 for that."""
        if self.is_cloud or len(points) == 0:
            return self.offsets(points), np.full(len(points), -1)
        _, faces, feet = self._triangles.squared_distance(self.vertices, self.faces, points)
        return points - feet, faces

    def offsets(self, points: np.ndarray) -> np.ndarray:
        """Returns the vector from the closest point on the surface to each of (..., 3) points."""
        flat = points.reshape(-1, 3)
        if len(flat) == 0:
            return points
        if not self.is_cloud:
            offsets = self.offsets_and_faces(flat)[0]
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
