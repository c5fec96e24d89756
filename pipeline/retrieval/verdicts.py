"""What a match is to its query: a copy, a mirror image, another size, a part of the same kind, or none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Literal, get_args

import numpy as np

from pipeline.geometry.registration.congruence import is_same_mesh, overlay
from pipeline.geometry.registration.icp import scale_of
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.rms_distance import CLOSE, FINE, Cloud, Registration
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry
from pipeline.retrieval.geometry_store import read_surfaces
from pipeline.retrieval.helpers import Helpers
from pipeline.retrieval.measures import Measures
from pipeline.retrieval.query import ShapeQuery

Verdict = Literal["copy", "mirrored", "resized", "similar", "none"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # The strongest comes first.

# Sampling and facets move the surface of one shape, its invariants and its flatness by less than these.
SAME_DISTANCE, SAME_INVARIANTS, SAME_FLATNESS = 0.015, 0.08, 0.07
SAME_RADIUS = 0.025  # Likewise its radius, as a log ratio.
LIKELY_INVARIANTS = 0.4 * SAME_INVARIANTS  # Sampling alone mostly moves them by less.
COINCIDENT = 0.004  # Two exports with usual facets are nearer than this.
SPARSE = 1000  # Fewer points than this are too far apart for their normals to be compared.


class Support(IntEnum):
    """How much the descriptor speaks for a candidate. The less it does, the more geometry must."""

    NONE = 0
    LISTED = 1  # It is among the nearest.
    BEST = 2  # It is about as near as any other shape's.


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    rms_distance: float  # Between the aligned surfaces, in radii.
    scale: float  # The match's size over the query's.


class Judge:
    """Compares stored shapes with one query. It measures each content once, however often it is asked."""

    def __init__(self, measures: Measures, query: ShapeQuery, helpers: Helpers | None = None) -> None:
        self._measures, self._query, self._helpers = measures, query, helpers
        self._known: dict[tuple[str, Support], Finding | None] = {}

    def findings(self, rows: np.ndarray, support: np.ndarray, count: int) -> dict[int, Finding]:
        """Judges `rows`, leaving out the verdict `none`. Some beyond the best `count` may be missing."""
        measures, query = self._measures, self._query
        if query.shape is None:
            return {}
        present = measures.geometry_store.present[rows]
        hopeful = present & ((support > Support.NONE) | self._has_same_invariants(rows))
        levels = zip(rows[hopeful].tolist(), map(Support, support[hopeful]))
        # The nearest sizes go first, so that the rest can be skipped once they cannot make the list.
        candidates = sorted(levels, key=lambda candidate: self._resizing(candidate[0]))
        if self._helpers is None:
            return self.in_turn(count, candidates)
        # A copy of the query leaves behind the search trees that it has built, which cannot be sent.
        here, there = partial(self.in_turn, count), partial(_judged, replace(query), count)
        shares = self._helpers.share(candidates, measures, here, there)
        found = {row: finding for share in shares for row, finding in share.items()}
        return {row: found[row] for row, _ in candidates if row in found}

    def in_turn(self, count: int, candidates: Sequence[tuple[int, Support]]) -> dict[int, Finding]:
        measures, levels = self._measures, dict(candidates)
        clouds = dict(zip(sorted(levels), measures.geometry_store.clouds(sorted(levels))))
        findings: dict[int, Finding] = {}
        for row in levels:
            outranking = ("copy",) if self._resizing(row) < SAME_RADIUS else ("copy", "mirrored", "resized")
            if sum(found.verdict in outranking for found in findings.values()) >= count:
                break
            key = measures.geometry_store.metadata["hash"][row].as_py(), levels[row]
            if key not in self._known:
                self._known[key] = self._finding(row, clouds[row], *key)
            if found := self._known[key]:
                findings[row] = found
        return findings

    def _finding(self, row: int, points: Geometry, content: str, support: Support) -> Finding | None:
        if content == self._query.hash:
            return Finding("copy", 0.0, 1.0)
        may_be_same = self._has_same_invariants(row)
        stored = self._stored(row) if self._has_same_invariants(row, LIKELY_INVARIANTS) else None
        # A file that was only moved or resized needs no ICP.
        is_same = stored is not None and is_same_mesh(stored, self._query.surface)
        if stored and is_same and (congruent := _congruent(stored, self._query.surface, CLOSE)):
            return congruent
        cloud = Cloud(points)
        if not (support is Support.BEST or may_be_same or self._is_as_flat(cloud)):
            return None
        found = self._query.register(cloud, CLOSE if support else FINE)
        if may_be_same and self._is_worth_testing(row, found):
            rms_distance = found.rms_distance if found else CLOSE
            if congruent := _congruent(stored or self._stored(row), self._query.surface, rms_distance):
                return congruent
        return self._similar(row, found) if found and self._is_of_one_kind(found, support) else None

    def _stored(self, row: int) -> Surface:
        return next(read_surfaces(self._measures.geometry_store, [row]))

    def _is_worth_testing(self, row: int, found: Registration | None) -> bool:
        """The pair test is slow, and a size series is full of near misses.

        Only very coarse facets, or an alignment that failed, keep two exports apart. So a shape that lies
        apart is tested only if it has the query's size, or invariants that are very nearly the query's.
        """
        if found and found.rms_distance < COINCIDENT:
            return True
        is_likely = self._resizing(row) < SAME_RADIUS or self._has_same_invariants(row, LIKELY_INVARIANTS)
        return bool(is_likely) and (found is None or found.rms_distance < FINE)

    def _resizing(self, row: int) -> float:
        return abs(np.log(self._measures.radii[row] / self._query.radius))

    def overlooked(self, rows: np.ndarray) -> dict[int, Finding]:
        """Finds those of `rows` that geometry alone shows to be similar, whatever their descriptors say.

        A descriptor can put a plain nut among rollers, far from the nuts with chamfers.
        """
        measures, query, findings = self._measures, self._query, {}
        if query.shape is None:
            return {}
        # All rods lie near one another, so the distance must also be small beside the query's thickness.
        limit = min(CLOSE / 2, 0.15 * query.sampled.moments.extents[0])
        rows = np.sort(rows[measures.geometry_store.present[rows]])
        for row, points in zip(rows.tolist(), measures.geometry_store.clouds(rows)):
            found = query.register(Cloud(points), limit)
            if found and found.share_tilted(20) < 0.16 and found.share_tilted(8, 30) < 0.08:
                findings[row] = self._similar(row, found)
        return findings

    def _similar(self, row: int, found: Registration) -> Finding:
        return Finding("similar", found.rms_distance, float(self._measures.radii[row] / self._query.radius))

    def _has_same_invariants(self, rows: np.ndarray | int, within: float = SAME_INVARIANTS) -> np.ndarray:
        return lengths(self._measures.invariants[rows] - self._query.invariants) < within

    def _is_as_flat(self, stored: Cloud) -> bool:
        """The normals of a query that is a cloud may be rough estimates, which make no face look flat."""
        assert self._query.shape is not None
        return (
            self._query.shape.is_cloud or abs(stored.flatness - self._query.sampled.flatness) < SAME_FLATNESS
        )

    def _is_of_one_kind(self, found: Registration, support: Support) -> bool:
        """Nearness is not enough: a spring lies near a screw, and a nut near a bush. Their normals differ."""
        assert self._query.shape is not None
        if min(len(found.stored.vertices), len(found.query.vertices)) < SPARSE:
            return support is Support.BEST or found.rms_distance < FINE
        if self._query.shape.is_cloud and found.rms_distance < FINE and support is not Support.NONE:
            return True  # The normals that are estimated for a scan of a thin wall may be far off.
        if support is Support.BEST:
            # Flats in place of a curve tilt the normals a little, but so do coarse facets and a wider bend.
            flats_for_curve = found.share_tilted(8, 30) > 0.15 and not self._is_as_flat(found.stored)
            return found.share_tilted(20) < 0.22 and found.share_tilted(10) < 0.6 and not flats_for_curve
        is_near = support is Support.LISTED or found.rms_distance < SAME_DISTANCE
        return is_near and found.share_tilted(10) < 0.08 and self._is_as_flat(found.stored)


def _judged(
    query: ShapeQuery, count: int, measures: Measures, candidates: Sequence[tuple[int, Support]]
) -> dict[int, Finding]:
    return Judge(measures, query).in_turn(count, candidates)


def _congruent(stored: Surface, query: Surface, rms_distance: float) -> Finding | None:
    """Compares the two by the test that `duplicates` uses."""
    found = overlay(stored, query, Tolerance.parse("auto"), mirrored=True, scaled=True)
    if found is None:
        return None
    # The pair test aligns with more care, and its Hausdorff distance bounds the RMS distance.
    rms_distance = min(rms_distance, found.hausdorff_distance / query.radius)
    if not found.scaled:
        return Finding("mirrored" if found.mirrored else "copy", rms_distance, 1.0)
    # Neither mirroring nor resizing alone turns the query into a mirror image of another size.
    return Finding("similar" if found.mirrored else "resized", rms_distance, 1 / scale_of(found.transform))
