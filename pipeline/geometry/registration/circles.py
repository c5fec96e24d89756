"""The circles that a mesh's vertices lie on: the rims and the walls of holes, shafts and pipes.

Vertices lie on the true circle, so they give its radius exactly, however few they are. Each kind offers
`points` on its circles with their `centres`, and measures those of another mesh in `gaps`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pipeline.geometry.registration.edges import CREASE, Edges
from pipeline.geometry.registration.facets import Facets
from pipeline.geometry.registration.moments import dots, lengths, unit

if TYPE_CHECKING:
    from scipy.spatial import cKDTree

STRAIGHT = np.radians(0.05)
REGULAR = 0.1  # How far the centres of successive arcs of one circle may scatter, as a share of its radius.
# A point is on another feature if its centre or its gap is beyond these shares of the radius,
SAME_CENTRE, SAME_CIRCLE = 0.25, 0.03
SAGITTAS = 8  # or if its gap is this many chord errors, which the facets show anyway.
ARCS_TRIED = 4


class RadialGaps(NamedTuple):
    matched: np.ndarray  # Which of the points lie by an arc. The other fields are of those.
    offsets: np.ndarray  # From the arc to the point, along the radius.
    radii: np.ndarray
    doubt: np.ndarray  # How far the true face may be from the arc, if it is not quite round.


class Arcs(NamedTuple):
    centres: np.ndarray
    axes: np.ndarray
    radii: np.ndarray
    sagittas: np.ndarray
    doubt: np.ndarray

    def gaps(self, points: np.ndarray, centres: np.ndarray, tried: np.ndarray, fit: np.ndarray) -> RadialGaps:
        """From the best of each point's (n, k) `tried` arcs, among those that `fit` marks."""
        axes, radii = self.axes[tried], self.radii[tried]
        spokes, shifts = (rows[:, None] - self.centres[tried] for rows in (points, centres))
        spokes, shifts = (rows - dots(rows, axes)[..., None] * axes for rows in (spokes, shifts))
        gaps = lengths(spokes) - radii
        reach = np.minimum(SAME_CIRCLE * radii, SAGITTAS * self.sagittas[tried])
        fit = fit & (np.abs(gaps) < reach) & (lengths(shifts) < SAME_CENTRE * radii)
        matched = np.flatnonzero(fit.any(axis=1))
        best = matched, np.where(fit, np.abs(gaps), np.inf).argmin(axis=1)[matched]
        return RadialGaps(
            matched, unit(spokes[best]) * gaps[best][:, None], radii[best], self.doubt[tried[best]]
        )


class Rims:
    """Chords of a crease whose ends lie on one circle with the two vertices before and the two after."""

    def __init__(self, edges: Edges, facets: Facets, rounding: float) -> None:
        ends, following, reverse = _chords(edges, rounding)
        tails, heads = edges.vertices[ends]
        before, after = tails - heads, heads[following] - heads
        normals = np.cross(before, after)
        towards = dots(before, before)[:, None] * after - dots(after, after)[:, None] * before
        centres = heads + np.cross(towards, normals) / (2 * dots(normals, normals)[:, None] + 1e-300)
        centres[(following < 0) | ~facets.is_uncut[ends[1]]] = np.nan
        radii = lengths(heads - centres)
        others = np.stack([following, reverse, following[reverse]])
        scatter = lengths(centres[others] - centres).max(axis=0) / (radii + 1e-300)
        kept = (scatter < REGULAR) & (reverse > np.arange(len(reverse)))
        self.points, self.centres = heads[kept], centres[kept]
        self._middles, self._chords = (heads + tails)[kept] / 2, before[kept]
        sagittas = dots(self._chords, self._chords) / (8 * radii[kept])
        # A short next chord gives a long one a poor circle, if its end was rounded.
        doubt = 2 * scatter[kept] * sagittas + rounding * lengths(self._chords) / lengths(after[kept])
        self._arcs = Arcs(self.centres, unit(normals[kept]), radii[kept], sagittas, doubt)

    def gaps(
        self, points: np.ndarray, centres: np.ndarray, nearest_faces: Callable[[], np.ndarray]
    ) -> RadialGaps:
        tried = np.minimum(self._tree.query(points, ARCS_TRIED)[1], len(self.points) - 1)
        chords, ways = self._chords[tried], points[:, None] - self._middles[tried]
        beside = np.abs(dots(ways, chords)) < 0.501 * dots(chords, chords)
        level = np.abs(dots(ways, self._arcs.axes[tried])) < SAME_CIRCLE * self._arcs.radii[tried]
        return self._arcs.gaps(points, centres, tried, beside & level)

    @cached_property
    def _tree(self) -> "cKDTree":
        from scipy.spatial import cKDTree

        return cKDTree(self._middles, balanced_tree=False, compact_nodes=False)


class Cylinders:
    """Facets between two parallel edges that lie on one cylinder with both their neighbours.

    They give the radius of a hole that has no round rim, as one through a shaft or with a fillet has not.
    """

    def __init__(self, edges: Edges, facets: Facets, rounding: float) -> None:
        borders = facets.borders
        strips, sides = _strips(edges, facets)
        middles, outward = borders.middles.reshape(-1, 3)[sides], borders.outward.reshape(-1, 3)[sides[0]]
        onward = borders.outward[::-1].reshape(-1, 3)[sides[0]]
        bulges = unit(onward - dots(onward, outward)[:, None] * outward)
        halves = np.abs(dots(middles[0] - middles[1], outward)) / 2
        angles = np.tile(edges.angles[borders.edges], 2)[sides[0]] / 2
        radii, depths, axes = halves / np.sin(angles), halves / np.tan(angles), np.cross(outward, bulges)
        centres = middles[0] - outward * halves[:, None] - bulges * depths[:, None]
        strip_of = np.full(facets.count, -1)
        strip_of[strips] = np.arange(len(strips))
        beside = strip_of[borders.owners[::-1].ravel()[sides]]
        shifts = centres[beside] - centres
        scatter = lengths(shifts - dots(shifts, axes)[..., None] * axes).max(axis=0) / (radii + 1e-300)
        kept = (beside >= 0).all(axis=0) & (scatter < REGULAR)
        strip_of[strips] = np.where(kept, np.cumsum(kept) - 1, -1)
        self.points, self.centres, self._of_faces = middles[0, kept], centres[kept], strip_of[facets.of_faces]
        sagittas = (radii - depths)[kept]
        doubt = 2 * scatter[kept] * sagittas + rounding
        self._arcs = Arcs(self.centres, axes[kept], radii[kept], sagittas, doubt)

    def gaps(
        self, points: np.ndarray, centres: np.ndarray, nearest_faces: Callable[[], np.ndarray]
    ) -> RadialGaps:
        tried = self._of_faces[nearest_faces(), None]
        return self._arcs.gaps(points, centres, tried, tried >= 0)


def _strips(edges: Edges, facets: Facets) -> tuple[np.ndarray, np.ndarray]:
    """Finds the facets that curve only at two parallel edges, and the (2, n) indices of those sides."""
    borders = facets.borders
    owners, outward = borders.owners.ravel(), borders.outward.reshape(-1, 3)
    even = np.flatnonzero(borders.even)
    even = even[np.argsort(np.tile(edges.lengths[borders.edges], 2)[even])]
    sides = np.full((2, facets.count), -1)
    sides[0, owners[even]] = even  # The longest comes last, and stays.
    facing = dots(outward[even], outward[sides[0, owners[even]]])
    opposite = even[facing < -np.cos(STRAIGHT)]
    sides[1, owners[opposite]] = opposite
    sides[1, owners[even[np.abs(facing) < np.cos(STRAIGHT)]]] = -1
    strips = np.flatnonzero(sides[1] >= 0)
    return strips, sides[:, strips]


def _chords(edges: Edges, rounding: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The straight stretches of the creases, each in both directions.

    Gives their two end vertices, the chord that follows each in a gentle turn (or -1), and its reverse.
    """
    sharp = edges.angles > CREASE
    tail, head = np.concatenate([edges.ends[:, sharp], edges.ends[::-1, sharp]], axis=1)
    own = np.arange(len(tail))
    reverse = np.roll(own, len(own) // 2)
    # Where just two creases leave a vertex, the sum of their numbers less one of them is the other.
    through = np.bincount(tail)[head] == 2
    onward = np.where(through, np.bincount(tail, own).astype(int)[head] - reverse, own)
    steps = edges.vertices[head] - edges.vertices[tail]
    ways, tilts = unit(steps), 2 * rounding / (lengths(steps) + 1e-30)
    turns = np.where(through, lengths(ways[onward] - ways), np.inf)
    straight = turns < np.minimum(STRAIGHT + (tilts + tilts[onward]), 2 * np.sin(CREASE / 8))
    # Pointer jumping finds the last edge of each stretch.
    last, starts = np.where(straight, onward, own), np.flatnonzero(~straight[reverse])
    while straight[last[starts]].any():
        last = last[last]
    last, number = last[starts], np.full(len(own), -1)
    number[starts] = np.arange(len(starts))
    following = np.where(turns[last] < 2 * np.sin(CREASE / 2), number[onward[last]], -1)
    return np.stack([tail[starts], head[last]]), following, number[reverse[last]]
