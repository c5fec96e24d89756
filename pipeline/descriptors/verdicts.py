"""What a match is to its query: a copy, a mirror image, another size, a part of the same kind, or none."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from pipeline.descriptors.comparison.alignment import scale_of
from pipeline.descriptors.comparison.congruence import overlay
from pipeline.descriptors.comparison.isomorphism import is_same
from pipeline.descriptors.comparison.likeness import CLOSE, FINE, Cloud, Likeness
from pipeline.descriptors.comparison.moments import lengths
from pipeline.descriptors.comparison.surface import Surface
from pipeline.descriptors.comparison.tolerance import Tolerance

if TYPE_CHECKING:
    from pipeline.descriptors.collection import Collection
    from pipeline.descriptors.query import Query

Verdict = Literal["copy", "mirrored", "resized", "similar", "none"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # The strongest comes first.

# Sampling and facets move the surface of one shape, its invariants and its flatness by less than these.
SAME_GAP, SAME_INVARIANTS, SAME_FLATNESS = 0.015, 0.08, 0.07
SAME_RADIUS = 0.025  # Likewise its radius, as a log ratio.
NO_GAP, FEW = 0.004, 2
SPARSE = 1000  # Fewer points than this are too far apart for their normals to be compared.
SAME_GRAPH = 0.9999  # Renumbering the nodes changes a descriptor by rounding alone.


class Support(IntEnum):
    """How much the descriptor speaks for a candidate. The less it does, the more geometry must."""

    NONE = 0
    LISTED = 1  # It is among the nearest.
    BEST = 2  # It is about as near as any other shape's.


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    gap: float  # In radii.
    scale: float  # The match's size over the query's.


class Judge:
    """Compares stored shapes with one query. It measures each content once, however often it is asked."""

    def __init__(self, collection: Collection, query: Query) -> None:
        self._collection, self._query = collection, query
        self._known: dict[tuple[str, Support], Finding | None] = {}

    def findings(self, rows: np.ndarray, support: np.ndarray) -> dict[int, Finding]:
        """For those of the ascending `rows` whose verdict is not `none`."""
        collection, query = self._collection, self._query
        if query.shape is None:
            return {}
        present = collection.holdings.present[rows]
        if collection.holds_graphs:
            return self._same_graphs(rows[present])
        hopeful = present & ((support > Support.NONE) | self._has_same_invariants(rows))
        hashes = collection.holdings.facts["hash"]
        keys = {
            row: (hashes[row].as_py(), Support(level))
            for row, level in zip(rows[hopeful].tolist(), support[hopeful])
        }
        new = {key: row for row, key in keys.items() if key not in self._known}
        measured = self._measured({row: key for key, row in new.items()})
        self._known |= {key: measured.get(row) for key, row in new.items()}
        return {row: finding for row, key in keys.items() if (finding := self._known[key])}

    def _measured(self, keys: dict[int, tuple[str, Support]]) -> dict[int, Finding]:
        collection, query = self._collection, self._query
        findings = {
            row: Finding("copy", 0.0, 1.0) for row, (content, _) in keys.items() if content == query.hash
        }
        rows, suspects = sorted(keys.keys() - findings.keys()), {}
        for row, points in zip(rows, collection.holdings.clouds(rows)):
            cloud, support, may_be_same = Cloud(points), keys[row][1], self._has_same_invariants(row)
            if not (support is Support.BEST or may_be_same or self._is_as_flat(cloud)):
                continue
            found = query.likeness(cloud, CLOSE if support else FINE)
            if found and self._is_of_one_kind(found, support):
                findings[row] = self._similar(row, found)
            # A quick alignment can fail on a nearly cubic part, so its failure does not rule out a copy.
            if may_be_same and (found is None or found.gap < FINE):
                suspects[row] = found.gap if found else CLOSE
        rows = self._worth_testing(suspects)
        for row, stored in zip(rows, collection.comparables(rows)):
            if congruent := _congruent(stored, query.surface, suspects[row]):
                findings[row] = congruent
        return findings

    def _worth_testing(self, gaps: dict[int, float]) -> list[int]:
        """The pair test is slow, and a size series is full of near misses.

        Only very coarse facets leave a gap between two exports. So a shape with a gap is tested only if
        it has the query's size, or if few are nearer.
        """
        nearest, radii = sorted(gaps, key=gaps.__getitem__)[:FEW], self._collection.radii
        return [
            row
            for row, gap in gaps.items()
            if gap < NO_GAP or row in nearest or abs(np.log(radii[row] / self._query.radius)) < SAME_RADIUS
        ]

    def overlooked(self, rows: np.ndarray) -> dict[int, Finding]:
        """Those of `rows` that geometry alone shows to be similar, whatever their descriptors say.

        A descriptor can put a plain nut among rollers, far from the nuts with chamfers.
        """
        collection, query, findings = self._collection, self._query, {}
        if query.shape is None or collection.holds_graphs:
            return {}
        # All rods lie near one another, so the gap must also be small beside the query's thickness.
        limit = min(CLOSE / 2, 0.15 * query.sampled.moments.extents[0])
        rows = np.sort(rows[collection.holdings.present[rows]])
        for row, points in zip(rows.tolist(), collection.holdings.clouds(rows)):
            found = query.likeness(Cloud(points), limit)
            if found and found.share_turned(20) < 0.16 and found.share_turned(8, 30) < 0.08:
                findings[row] = self._similar(row, found)
        return findings

    def _similar(self, row: int, found: Likeness) -> Finding:
        return Finding("similar", found.gap, float(self._collection.radii[row] / self._query.radius))

    def _has_same_invariants(self, rows: np.ndarray | int) -> np.ndarray:
        return lengths(self._collection.invariants[rows] - self._query.invariants) < SAME_INVARIANTS

    def _is_as_flat(self, stored: Cloud) -> bool:
        """The normals of a query that is a cloud may be rough estimates, which make no face look flat."""
        assert self._query.shape is not None
        return (
            self._query.shape.is_cloud or abs(stored.flatness - self._query.sampled.flatness) < SAME_FLATNESS
        )

    def _is_of_one_kind(self, found: Likeness, support: Support) -> bool:
        """Nearness is not enough: a spring lies near a screw, and a nut near a bush. Their normals differ."""
        assert self._query.shape is not None
        if min(len(found.stored.vertices), len(found.query.vertices)) < SPARSE:
            return support is Support.BEST or found.gap < FINE
        if self._query.shape.is_cloud and found.gap < SAME_GAP and support is not Support.NONE:
            return True  # The normals that are estimated for a scan of a thin wall may be far off.
        if support is Support.BEST:
            # Flats in place of a curve turn the normals a little, but so do coarse facets and a wider bend.
            flats_for_curve = found.share_turned(8, 30) > 0.15 and not self._is_as_flat(found.stored)
            return found.share_turned(20) < 0.22 and found.share_turned(10) < 0.6 and not flats_for_curve
        is_near = support is Support.LISTED or found.gap < SAME_GAP
        return is_near and found.share_turned(10) < 0.08 and self._is_as_flat(found.stored)

    def _same_graphs(self, rows: np.ndarray) -> dict[int, Finding]:
        """A graph's drawing says nothing, so only the same graph is close."""
        assert self._query.shape is not None
        own = self._query.shape.graph
        rows = rows[self._collection.descriptors[rows] @ self._query.descriptor > SAME_GRAPH]
        return {
            int(row): Finding("copy", 0.0, 1.0)
            for row, shape in zip(rows, self._collection.holdings.surfaces(rows))
            if own and shape.graph and is_same(own, shape.graph)
        }


def _congruent(stored: Surface, query: Surface, gap: float) -> Finding | None:
    """By the test that `duplicates` uses."""
    found = overlay(stored, query, Tolerance.parse("auto"), mirrored=True, scaled=True)
    if found is None:
        return None
    # The pair test aligns with more care, and the largest distance that it finds bounds the typical one.
    gap = min(gap, found.deviation / query.radius)
    if not found.scaled:
        return Finding("mirrored" if found.mirrored else "copy", gap, 1.0)
    # Neither mirroring nor resizing alone turns the query into a mirror image of another size.
    return Finding("similar" if found.mirrored else "resized", gap, 1 / scale_of(found.transform))
