"""How far a mesh may lie from the curved faces that it stands for.

An exporter puts vertices on the true surface and spans them with flat facets. The chord error of a facet,
its largest distance from that surface, follows from its width and from the angles to its neighbours.
"""

from functools import cached_property
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, NamedTuple

import igl
import numpy as np

from pipeline.geometry.registration.edges import CREASE, Edges
from pipeline.geometry.registration.moments import Moments, dots

if TYPE_CHECKING:
    from scipy.spatial import cKDTree

FLAT = np.radians([0.02, 0.5])  # The least and the most that is taken for noise between coplanar triangles.
BENT = np.radians(1)  # An edge that turns this much more than noise explains was made by the exporter.
WIDER = 4  # How much wider than its neighbour a facet of the same curved face may be.
BEND_ERROR = 1e-3  # In radii: the most for a face of two facets, which is more likely a bend than a curve.
ONE_WAY = 0.8  # The squared share of its curvature that a facet of a cylinder or cone has in one direction.


class Borders(NamedTuple):
    """The edges at which facets meet in a gentle turn. The other fields have a row for each side."""

    edges: np.ndarray
    owners: np.ndarray  # The facets.
    middles: np.ndarray
    outward: np.ndarray  # The way out of the facet.
    widths: np.ndarray  # Of the facet, across the edge.

    @property
    def even(self) -> np.ndarray:
        """Whether the facet is about as narrow as its neighbour, or narrower, as on one curved face."""
        return self.widths <= WIDER * self.widths[::-1]


class Facets:
    """A facet is a patch of coplanar triangles, so splitting triangles changes nothing here."""

    def __init__(self, edges: Edges, rounding: float) -> None:
        self._edges, self._rounding = edges, rounding
        # Rounding tilts a narrow triangle most.
        noise = rounding * edges.lengths * (1 / edges.areas)[edges.sides // 3].sum(axis=0)
        self._flat = edges.angles <= np.clip(noise, *FLAT)
        self._bent = ~edges.shared | (edges.angles > BENT + noise)
        self._smooth = ~self._flat & (edges.angles <= CREASE)
        self._on_crease = self._at_ends(edges.angles > CREASE) > 0
        self.count, self.of_faces = _components(edges.sides[:, self._flat] // 3, len(edges.faces))
        self._areas = np.bincount(self.of_faces, edges.areas)
        self.borders = self._find_borders()
        # For each triangle: its facet's chord error, 0 on a flat face; and whether it curves in two ways.
        self.chord_errors, self._doubly_curved = self._curvature()

    @cached_property
    def is_corner(self) -> np.ndarray:
        """Whether three facets meet at each vertex. Any other may have been added on a facet later."""
        return self._at_ends(self._bent) >= 3

    @cached_property
    def is_uncut(self) -> np.ndarray:
        """Whether each vertex is true even if its crease was cut through finished facets, as mesh tools do.

        Such a cut leaves true only the vertices on the straight lines of a cylinder or cone.
        """
        faces = self._edges.sides // 3
        curved_facets = self._at_ends(~self._flat * (self.chord_errors[faces] > 0).sum(axis=0)) / 2
        on_lines = curved_facets <= 2 * self._at_ends(self._smooth)
        skewed = (self.chord_errors == 0) & (self.tangent_errors > 4 * self._rounding)
        untrue = (self._doubly_curved | skewed)[faces]
        return ~self._on_crease | (on_lines & (self._at_ends(untrue[0] | untrue[1]) == 0))

    @cached_property
    def is_inner(self) -> np.ndarray:
        """Whether each triangle lies on a curved face and touches no crease."""
        return (self.chord_errors > 0) & ~self._on_crease[self._edges.faces.T].any(axis=0)

    @cached_property
    def is_on_edge(self) -> np.ndarray:
        """Whether the surface turns or ends at each vertex, however little."""
        return self._at_ends(self._edges.angles > FLAT[0] / 10) > 0

    @cached_property
    def outer_samples(self) -> np.ndarray:
        """The largest triangle of each facet, among those that are not inner ones."""
        faces = np.flatnonzero(~self.is_inner)
        faces = faces[np.argsort(-self._edges.areas[faces])]
        return faces[np.unique(self.of_faces[faces], return_index=True)[1]]

    @cached_property
    def tangent_errors(self) -> np.ndarray:
        """How far each flat triangle may be off the true tangent to the cylinder that it runs into.

        CAD exports put a vertex where the two meet, so that the first facet turns half as much as the next
        and this is 0. A hull drawn around finished facets starts from whichever vertex is nearest.
        """
        smooth, owners, _, _, widths = self.borders
        beside = self._edges.sides[::-1, smooth] // 3
        errors, angles = self.chord_errors[beside] * ~self._doubly_curved[beside], self._edges.angles[smooth]
        next_angles = np.maximum(16 * errors / (widths[::-1] + 1e-30) - angles, 1e-9)
        worst = np.zeros(self.count)
        np.maximum.at(
            worst, owners.ravel(), (errors * np.minimum((2 * angles / next_angles - 1) ** 2, 1)).ravel()
        )
        return worst[self.of_faces]

    @cached_property
    def corners(self) -> np.ndarray:
        return self._edges.vertices[self.is_corner]

    def nearest_corners(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the distance of each of (n, 3) points from the nearest of `corners`, and its index."""
        return self._corner_tree.query(points)

    def moment_errors(self, moments: Moments) -> np.ndarray:
        """The share by which the facets may have changed each extent, by moving area or losing it."""
        edges, errors = self._edges, self.chord_errors
        moving = (edges.areas * errors) @ np.abs(edges.normals @ moments.axes) / moments.extents
        losing = edges.lengths @ (errors[edges.sides // 3].max(axis=0) * np.minimum(edges.angles, 1))
        return (moving + losing) / edges.areas.sum()

    def nearest_curved(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distance from each point to the nearest facet of a curved face, and its chord error."""
        tree, faces, errors = self._curved
        if len(faces) == 0:
            return np.full(len(points), np.inf), np.zeros(len(points))
        squares, nearest, _ = tree.squared_distance(self._edges.vertices, faces, points)
        return np.sqrt(squares), errors[nearest]

    def _at_ends(self, of_edges: np.ndarray) -> np.ndarray:
        """For each vertex, the sum over its edges."""
        start, end = (np.bincount(ends, of_edges, len(self._edges.vertices)) for ends in self._edges.ends)
        return start + end

    def _find_borders(self) -> Borders:
        edges, smooth = self._edges, np.flatnonzero(self._smooth)
        sums = edges.vertices.take(edges.faces.T, axis=0).sum(axis=0).T * (edges.areas / 3)
        centres = np.stack([np.bincount(self.of_faces, row) / self._areas for row in sums], axis=1)
        owners = self.of_faces[edges.sides[:, smooth] // 3]
        middles, outward = edges.middles_and_ways_out(edges.sides[:, smooth])
        widths = 2 * np.abs(dots(middles - centres.take(owners, axis=0), outward))
        return Borders(smooth, owners, middles, outward, widths)

    def _curvature(self) -> tuple[np.ndarray, np.ndarray]:
        edges, facet, (smooth, owners, _, outward, widths) = self._edges, self.of_faces, self.borders
        if len(smooth) == 0:
            return np.zeros(len(edges.faces)), np.zeros(len(edges.faces), bool)

        def over_sides(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners.ravel(), values.ravel(), self.count) / self._areas

        # Summed over a facet's sides, this is the sagitta of an arc: width times angle over 8.
        shares = np.minimum(widths, WIDER * widths[::-1]) ** 2 * (edges.lengths * edges.angles)[smooth] / 16
        errors = over_sides(shares)
        spread = sum(
            over_sides(shares * outward[..., i] * outward[..., j]) ** 2 * (1 if i == j else 2)
            for i, j in combinations_with_replacement(range(3), 2)
        )
        # A flat face between fillets is far wider than all its neighbours.
        errors *= over_sides(self.borders.even) > 0
        doubly_curved, neighbour = spread < ONE_WAY * errors**2, np.arange(self.count)
        neighbour[owners] = owners[::-1]
        has_several = over_sides(neighbour[owners] != owners[::-1]) > 0
        errors = np.where(has_several | has_several[neighbour], errors, np.minimum(errors, BEND_ERROR))
        return errors[facet], doubly_curved[facet]

    @cached_property
    def _curved(self) -> tuple[igl.AABB, np.ndarray, np.ndarray]:
        kept = self.chord_errors > 0
        tree, faces = igl.AABB(), self._edges.faces[kept]
        if len(faces):
            tree.init(self._edges.vertices, faces)
        # Where two curved faces meet, as at a hole in a shaft, the coarser one moves the rim of both.
        at_vertex = np.zeros(len(self._edges.vertices))
        np.maximum.at(at_vertex, faces.ravel(), self.chord_errors[kept].repeat(3))
        return tree, faces, at_vertex[faces.T].max(axis=0)

    @cached_property
    def _corner_tree(self) -> "cKDTree":
        from scipy.spatial import cKDTree

        return cKDTree(self.corners, balanced_tree=False, compact_nodes=False)


def _components(links: np.ndarray, count: int) -> tuple[int, np.ndarray]:
    """How many groups the (2, n) links make of `count` things, and the group of each."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)
