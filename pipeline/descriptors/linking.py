"""Links shapes to their copies. Invariants and descriptors name a few candidates, and geometry decides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from pipeline.descriptors.comparison.congruence import SAME_SIZE, Overlay, overlay
from pipeline.descriptors.comparison.moments import INVARIANTS
from pipeline.descriptors.comparison.tolerance import Tolerance

if TYPE_CHECKING:
    from pipeline.descriptors.collection import Collection

NEIGHBOURS = 16
REFUSALS = 5  # A shape's search ends when this many candidates differ, and two more for each that did not.
IDENTICAL = Overlay(0.0, np.eye(4), mirrored=False, scaled=False)
# The slack is how far the tolerance may move an extent, in radii.
MEASURES = np.dtype([("invariants", float, INVARIANTS), ("log_radius", float), ("slack", float)])

Rows = tuple[int, int]  # The lower first.
Links = dict[Rows, Overlay]


@dataclass(frozen=True)
class Rules:
    tolerance: Tolerance
    reach: float  # How far apart the invariants of two candidates may be.
    mirrored: bool = False
    scaled: bool = False

    def places(self, measures: np.ndarray) -> np.ndarray:
        return np.column_stack([measures["invariants"], measures["log_radius"] * (not self.scaled)])

    def extents_agree(self, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        extents = own["invariants"][..., :3]
        ratios = others["invariants"][..., :3] - extents
        if not self.scaled:
            ratios += (others["log_radius"] - own["log_radius"])[..., None]
        return (np.abs(ratios) < SAME_SIZE + own["slack"][..., None] / np.exp(extents)).all(axis=-1)


def measure(rows: np.ndarray, tolerance: Tolerance, collection: Collection) -> np.ndarray:
    measures = np.zeros(len(rows), MEASURES)
    for place, surface in enumerate(collection.comparables(rows)):
        slack = 0 if tolerance.auto else tolerance.in_radii(surface.length, surface.radius)
        measures[place] = surface.invariants(), np.log(surface.radius), slack
    return measures


def neighbourhoods(measures: np.ndarray, rules: Rules) -> list[np.ndarray]:
    """Groups of shapes that are candidates for one another. Most shapes are in none."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import cKDTree

    places = rules.places(measures)
    nearest = cKDTree(places).query(places, NEIGHBOURS, distance_upper_bound=rules.reach)[1]
    own, rank = np.nonzero(nearest < len(places))
    others = nearest[own, rank]
    agree = rules.extents_agree(measures[own], measures[others])
    graph = coo_array((np.ones(agree.sum()), (own[agree], others[agree])), shape=(len(places),) * 2)
    return [group for group in members_of(connected_components(graph, directed=False)[1]) if len(group) > 1]


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    """The places of each label from 0 up, ascending."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


class Judge:
    """Compares stored shapes, and keeps the last few in memory."""

    def __init__(self, collection: Collection, rules: Rules) -> None:
        self.rules, self.hashes = rules, collection.holdings.facts["hash"]
        self.surface = lru_cache(maxsize=NEIGHBOURS)(lambda row: next(collection.comparables([row])))

    def __call__(self, a: int, b: int) -> Overlay | None:
        if self.hashes[a] == self.hashes[b]:
            return IDENTICAL
        rules = self.rules
        return overlay(self.surface(b), self.surface(a), rules.tolerance, rules.mirrored, rules.scaled)


def confirm(pairs: Sequence[Rows], rules: Rules, collection: Collection) -> Links:
    judge = Judge(collection, rules)
    return {pair: found for pair in pairs if (found := judge(*pair))}


@dataclass
class Neighbourhood:
    """Grows sets of copies. The first shape of a set stands for it, so a set of n costs n - 1 comparisons."""

    rows: np.ndarray
    measures: np.ndarray
    descriptors: np.ndarray
    refused: set[Rows]
    rules: Rules

    def __call__(self, collection: Collection) -> tuple[Links, set[Rows]]:
        from scipy.spatial import cKDTree

        links: Links = {}
        judge, leader = Judge(collection, self.rules), np.arange(len(self.rows))

        def leader_of(shape: int) -> int:
            while leader[shape] != shape:
                shape = leader[shape]
            return shape

        tree = cKDTree(self.rules.places(self.measures))
        for shape, place in enumerate(tree.data):
            seen, patience = 0, REFUSALS
            while leader[shape] == shape and patience > 0 and seen < tree.n:
                nearest = tree.query(place, 4 * seen + NEIGHBOURS, distance_upper_bound=self.rules.reach)[1]
                fresh, joined = nearest[seen:], len(links)
                for other in self._in_order(shape, fresh[fresh < tree.n]):
                    a, b = sorted((leader_of(shape), leader_of(other)))
                    if a == b or patience == 0:
                        continue
                    pair = int(self.rows[a]), int(self.rows[b])
                    if pair not in self.refused and (found := judge(*pair)):
                        links[pair], leader[b], patience = found, a, patience + 2
                    else:
                        self.refused.add(pair)
                        patience -= 1
                seen = len(nearest) if len(links) > joined else tree.n
        return links, self.refused

    def _in_order(self, shape: int, others: np.ndarray) -> np.ndarray:
        """Those whose extents agree, taken in turn by nearness of invariants and of descriptors."""
        others = others[self.rules.extents_agree(self.measures[shape], self.measures[others])]
        by_descriptor = np.argsort(np.argsort(-self.descriptors[others] @ self.descriptors[shape]))
        return others[np.argsort(np.minimum(np.arange(len(others)), 2 * by_descriptor + 1), kind="stable")]
