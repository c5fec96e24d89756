"""How large a gap between two shapes is allowed: the stated tolerance, or what exporting explains.

Exporting rounds coordinates and replaces curved faces with facets. It leaves some vertices, the nodes, on the
true surface, so those are held to more than other points are.
"""

from functools import cached_property

import numpy as np

from pipeline.geometry.registration.circles import RadialGaps
from pipeline.geometry.registration.icp import moved
from pipeline.geometry.registration.moments import dots, lengths, unit
from pipeline.geometry.registration.probes import Probes
from pipeline.geometry.registration.surface import Surface

SAME_SIZE = 0.025  # The most that other facets change an extent, as a log ratio.
# Rounding that a file does not show, as when it was moved afterwards, may be the lesser of these two.
OF_LENGTH = 1e-4
OF_WALL = 0.003  # A wall that is 1% thicker moves each side by 0.005.
MARGIN = 3  # Chord errors are estimates, and the uneven facets of real exports exceed them.
COARSEST_FACETS = 0.03  # The most that faceting may excuse, as a share of the length.
# One facet can span a gentle curve and look flat. The other mesh shows the curve, in smaller facets.
SPANNED_ERRORS, SPANNED_SLOPE = 64, 0.15
SPANNED_OF_LENGTH, SPANNED_OF_WIDTH = 0.004, 0.05  # The width is the spread along the middle axis.
PARALLEL = np.cos(np.radians(0.3))
SLOPE = 0.6  # The steepest that a true surface rises from its facets at their corners.


def moments_agree(first: Surface, second: Surface, scale: float) -> bool:
    """Whether exporting can explain the difference in moments. This needs no pose, and ends most pairs."""
    extents = second.moments.extents
    apart = np.abs(np.log(first.moments.extents * scale / extents))
    if apart.max() >= SAME_SIZE:
        return False
    rounding = 2 * (first.rounding + second.rounding)
    slack = rounding / extents + np.minimum(2 * OF_LENGTH * second.length / extents, 2 * OF_WALL)
    if first.is_cloud or second.is_cloud:
        return True
    for with_facets in (False, True):
        if with_facets:
            slack += _from_facets(first, second)
        if (apart <= slack).all() and np.abs(first.invariants() - second.invariants())[
            3:
        ].max() <= slack.max():
            return True
    return False


def _from_facets(first: Surface, second: Surface) -> np.ndarray:
    """The same facets err alike, so most of their errors cancel."""
    own, other = first.moment_errors, second.moment_errors
    return (own + other) / 25 + 2 * np.abs(own - other) if have_same_facets(first, second) else own + other


def have_same_facets(first: Surface, second: Surface) -> bool:
    """Two tessellations hardly ever have as many corners, unless they were made alike."""
    return len(first.facets.corners) == len(second.facets.corners) > 0


class Allowance:
    """For probes of `own` against `other`. Distances are in radii of `other`; `own`'s radius is `scale`."""

    def __init__(self, own: Surface, other: Surface, scale: float, stated: float | None) -> None:
        self.own, self.other, self.scale = own, other, scale
        self.has_facets = stated is None and not (own.is_cloud or other.is_cloud)
        self._stated = stated

    @cached_property
    def least(self) -> float:
        """What every probe is allowed."""
        if self._stated is not None:
            return self._stated
        shown = self.own.rounding * self.scale + self.other.rounding
        return shown if self.has_facets else max(shown, OF_LENGTH * self.other.length)

    @cached_property
    def flat(self) -> float:
        """What a probe is allowed on a flat face, away from thin walls and fine holes."""
        if not self.has_facets:
            return self.least
        return max(self.least, min(OF_LENGTH * self.other.length, OF_WALL * self.other.wall))

    @property
    def most(self) -> float:
        """What no probe is allowed to exceed."""
        return self.flat + self.has_facets * COARSEST_FACETS * self.other.length

    def at(self, probes: Probes, pose: np.ndarray, offsets: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """For probes that `pose` lays at these `offsets` from the other's triangles `faces`."""
        if not self.has_facets:
            return np.full(len(offsets), self.least)
        positions, gaps, facets = moved(probes.points, pose), lengths(offsets), self.other.facets
        faceting = MARGIN * np.maximum(probes.chord_errors * self.scale, facets.chord_errors[faces])
        to_corner = np.full(len(gaps), np.inf)
        if len(nodes := np.flatnonzero(probes.nodes & (gaps + faceting > self.least))):
            to_corner[nodes] = facets.nearest_corners(positions[nodes])[0]
        over = np.flatnonzero((gaps > np.hypot(self.least, faceting)) & (faceting < SLOPE * to_corner))
        if len(over):
            chords, spans = self._from_facets_nearby(probes.take(over), positions[over])
            # A chord that looks flat spans only a gentle rise, and none amid a plainly curved face.
            plainly_curved = probes.nodes[over] & facets.is_inner[faces[over]]
            spans = np.minimum(spans, SPANNED_SLOPE * to_corner[over]) * ~plainly_curved
            between_flats = self._between_flats(probes.points[over], pose, offsets[over], faces[over])
            faceting[over] = np.maximum(faceting[over], chords) + np.minimum(spans, between_flats)
        # Both meshes touch the true surface at their nodes, so two nodes cannot lie one above the other.
        faceting = np.minimum(faceting, np.minimum(SLOPE * to_corner, COARSEST_FACETS * self.other.length))
        unexplained = np.sqrt(np.maximum(gaps**2 - faceting**2, 0))
        return np.hypot(self._rounding(positions, unexplained), faceting)

    def are_subtle(self, positions: np.ndarray) -> bool:
        """Whether the points are so near a curved face of the other that only nodes and circles can tell."""
        if not self.has_facets:
            return False
        distances, errors = self.other.facets.nearest_curved(positions)
        return bool((distances <= MARGIN * errors).all())

    def at_circles(self, positions: np.ndarray, found: RadialGaps) -> np.ndarray:
        """For points on circles, which no facets excuse."""
        gaps = lengths(found.offsets)
        of_diameter = np.maximum(OF_WALL * 2 * found.radii, self.least)
        allowed = np.minimum(self._rounding(positions, gaps - found.doubt), of_diameter) + found.doubt
        if len(over := np.flatnonzero(gaps > allowed)):
            # The arc may be the wrong one: the far side of a thin wall, or a chance one on a free-form edge.
            across_wall = self.other.clearance(positions[over], self.flat) < 2 * gaps[over]
            on_facets = self.other.facets.nearest_curved(positions[over])[0] <= self.least
            allowed[over] += 2 * gaps[over] * (across_wall | on_facets)
        return allowed

    def _rounding(self, positions: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The wall or hole at a probe is measured only where it decides the matter."""
        allowed = np.full(len(positions), self.flat)
        if len(unsure := np.flatnonzero((gaps > self.least) & (gaps <= self.flat))):
            clearance = self.other.clearance(positions[unsure], 4 * self.flat)
            allowed[unsure] = np.clip(OF_WALL * clearance, self.least, self.flat)
        return allowed

    def _from_facets_nearby(self, probes: Probes, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the chords of the nearest curved faces explain, and what a chord that looks flat might."""
        own, nodes = self.own.facets, probes.nodes
        own_nearest = np.multiply(own.nearest_curved(probes.points), self.scale)
        distances, errors = np.stack([own_nearest, self.other.facets.nearest_curved(positions)], axis=1)
        # A facet moves all that is within its reach, such as the flat face around a hole.
        chords = MARGIN * errors * (distances <= self.flat + MARGIN * errors)
        chords[0, nodes] = 0
        deepest = min(SPANNED_OF_LENGTH * self.other.length, SPANNED_OF_WIDTH * self.other.moments.extents[1])
        return chords.max(axis=0), np.minimum(SPANNED_ERRORS * errors.max(axis=0), deepest)

    def _between_flats(
        self, points: np.ndarray, pose: np.ndarray, offsets: np.ndarray, faces: np.ndarray
    ) -> np.ndarray:
        """The most for each point that is on a flat face, squarely above a flat face of the other."""
        own_faces, normals = self.own.offsets_and_faces(points)[1], self.other.edges.normals[faces]
        ways = unit(np.stack([self.own.edges.normals[own_faces] @ pose[:3, :3].T, offsets]))
        own, other = self.own.facets, self.other.facets
        flat = own.chord_errors[own_faces] + other.chord_errors[faces] == 0
        errors = own.tangent_errors[own_faces] * self.scale + other.tangent_errors[faces]
        return np.where(flat & (np.abs(dots(ways, normals)) > PARALLEL).all(axis=0), MARGIN * errors, np.inf)
