"""Finds the shapes that hold a query: as one of their bodies, or as a piece of their surface."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from pipeline.errors import UserError
from pipeline.geometry.registration.allowance import SAME_SIZE
from pipeline.geometry.registration.congruence import overlay
from pipeline.geometry.registration.icp import moved
from pipeline.geometry.registration.locating import Location, Locator
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.piece import Piece
from pipeline.geometry.registration.slippage import is_flat, is_plain
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry
from pipeline.retrieval.partial.index import RegionIndex
from pipeline.retrieval.partial.proposing import propose_regions
from pipeline.retrieval.partial.regions import WHOLE, StoredShape, spreads_of
from pipeline.retrieval.partial.results import VERDICTS, PartialMatch, PartialResult, PartialVerdict

# Regions are screened a batch at a time: always the first few batches, and more while that seems to pay.
BATCH, FIRST_BATCHES, MOST_BATCHES = 8, 2, 6
REFINED = 6  # So many of the best get a thorough search for their pose.
PROMISING, HOLDS, HOLDS_SCAN, PARTLY = 0.9, 0.98, 0.95, 0.6  # Shares of the query that are covered.
# Of shapes that fit equally well, the smallest is the likeliest source. This weighs the logarithm of area.
AREA, AREA_FOR_SCAN = 0.1, 0.01
INSIDE_OUT = 1.0  # The cost of fitting as a shaft fits its bore.
TWINS_TRIED = 3  # After so many regions of one size have failed, the rest are taken to be copies of them.
SAME_AREA, SPANNED = 0.03, 0.9


@dataclass(frozen=True)
class _Candidate:
    region: int
    locator: Locator
    location: Location
    cost: float


class PartialSearch:
    """One search. The query is in mm, and `allowed` masks the rows that may be listed."""

    def __init__(self, index: RegionIndex, query: Geometry, allowed: np.ndarray) -> None:
        if query.graph is not None:
            raise UserError("Partial search is for 3D shapes, and the query is a graph.")
        if len(index) == 0:
            raise UserError(
                "Partial search needs triangles, and this run stores none: its shapes are point clouds, "
                "or were prepared with meshes=false."
            )
        self.index, self.query, self.allowed, self.piece = index, query, allowed, Piece(query)
        self._shapes: dict[int, StoredShape] = {}

    def run(self, name: str, count: int) -> PartialResult:
        matches = self._as_body(count)
        plain = not matches and is_plain(self.piece)
        if len(matches) < count:
            pieces = self._as_piece({match.row for match in matches}, count - len(matches), plain)
            matches += pieces
        # Near misses are listed only for want of anything better.
        matches = [match for match in matches if match.close] or matches
        return PartialResult(name, matches[:count], plain, self.piece.tolerance)

    def _as_body(self, count: int) -> list[PartialMatch]:
        """Finds the bodies and the whole shapes that are the query, by the test that `duplicates` uses."""
        if self.query.is_cloud:
            return []
        index, surface = self.index, Surface(self.query)
        apart = np.abs(np.log(index.spreads / spreads_of(surface))).max(axis=1)
        alike = np.flatnonzero((apart < SAME_SIZE) & index.within(self.allowed))
        # Assemblies are what was asked for, so they come before plain copies when there are too many.
        found: dict[int, PartialMatch] = {}
        for region in alike[np.lexsort([apart[alike], index.bodies[alike] == WHOLE])].tolist():
            rows = index.rows_of(region, self.allowed)
            if len(found) >= count and rows[0] not in found:
                continue
            stored = self._surface(region)
            if same := overlay(surface, stored, Tolerance(auto=True)):
                placed = moved(self.piece.measured[:256] + self.piece.centre, same.transform)
                distances = lengths(stored.offsets((placed - stored.centre) / stored.radius)) * stored.radius
                verdict: PartialVerdict = "copy" if index.bodies[region] == WHOLE else "body"
                for match in self._matches(region, verdict, 1.0, _rms(distances), same.transform):
                    if (earlier := found.setdefault(match.row, match)) is not match and verdict == "body":
                        found[match.row] = replace(earlier, occurrences=earlier.occurrences + match.occurrences)
        return sorted(found.values(), key=lambda match: (VERDICTS.index(match.verdict), match.id))

    def _as_piece(self, listed: set[int], count: int, plain: bool) -> list[PartialMatch]:
        allowed = self.allowed.copy()
        allowed[list(listed)] = False
        regions = self.index.within(allowed)
        if plain and is_flat(self.piece):  # It lies on any wide face, so only its outline can mean anything.
            regions &= SPANNED * self.index.diameters < self.piece.diameter
        screened = sorted(self._screened(regions, count, bool(listed)), key=lambda candidate: candidate.cost)
        refined = [
            self._refined(candidate, attempts=2 if place < REFINED else 0)
            for place, candidate in enumerate(screened[: REFINED + count])
        ]
        found: dict[int, PartialMatch] = {}
        for candidate in sorted(refined, key=lambda candidate: candidate.cost):
            for match in self._judged(candidate):
                if match.row not in found or (match.close and not found[match.row].close):
                    found[match.row] = match
        return list(found.values())

    def _screened(self, regions: np.ndarray, count: int, has_answer: bool) -> list[_Candidate]:
        """Registers the piece quickly with the likeliest regions, and returns those that it partly fits."""
        index, piece, most = self.index, self.piece, BATCH * MOST_BATCHES + 3 * max(count - 10, 0)
        failures: Counter[tuple[int, ...]] = Counter()

        def size_of(region: int) -> tuple[int, ...]:
            return tuple(np.rint(1e4 * np.log([index.areas[region], *index.spreads[region]])).astype(int))

        proposed = propose_regions(index, piece, regions, 20 * most).tolist()
        waiting = islice((region for region in proposed if failures[size_of(region)] < TWINS_TRIED), most)
        candidates, promising, last_hit = [], 0, -1
        for number, region in enumerate(waiting):
            if number >= BATCH * FIRST_BATCHES and (
                promising >= count + BATCH or ((promising or has_answer) and number - last_hit > BATCH)
            ):
                break
            locator = Locator(piece, self._surface(region))
            location = locator.screen()
            covered = np.mean(location.distances <= piece.tolerance)
            if covered >= PROMISING:
                promising, last_hit = promising + 1, number
            else:
                failures[size_of(region)] += 1
            if covered >= PARTLY / 2:
                candidates.append(self._candidate(region, locator, location))
        return candidates

    def _candidate(self, region: int, locator: Locator, location: Location) -> _Candidate:
        weight = AREA_FOR_SCAN if self.piece.is_scan else AREA
        return _Candidate(region, locator, location, location.cost + weight * np.log(self.index.areas[region]))

    def _refined(self, candidate: _Candidate, attempts: int) -> _Candidate:
        location = candidate.locator.refine(candidate.location, attempts)
        refined = self._candidate(candidate.region, candidate.locator, location)
        return replace(refined, cost=refined.cost + INSIDE_OUT * candidate.locator.is_inside_out(location))

    def _judged(self, candidate: _Candidate) -> list[PartialMatch]:
        piece, locator, region = self.piece, candidate.locator, candidate.region
        distances = locator.distances(piece.measured, candidate.location.pose)
        near = distances[distances <= piece.tolerance]
        if (covered := len(near) / len(distances)) < PARTLY:
            return []
        holds = covered >= (HOLDS_SCAN if piece.is_scan else HOLDS)
        # A whole part is no piece of another part of its own size, which the stricter test has refused.
        is_rival = piece.is_closed and self.index.areas[region] < (1 + SAME_AREA) * piece.samples.area
        transform = locator.transform(candidate.location)
        return self._matches(region, "piece" if holds and not is_rival else "partly", covered, _rms(near), transform)

    def _matches(
        self, region: int, verdict: PartialVerdict, covered: float, gap: float, transform: np.ndarray
    ) -> list[PartialMatch]:
        ids, record = self.index.geometry_store.run.table["id"], self.index.region(region)
        return [
            PartialMatch(row, ids[row].as_py(), verdict, covered, gap, occurrences)
            for row in self.index.rows_of(region, self.allowed)
            for occurrences in [self._shape(row).occurrences(record, transform, self.piece.centre)]
        ]

    def _surface(self, region: int) -> Surface:
        return self._shape(self.index.rows_of(region, self.allowed)[0]).surface(self.index.region(region))

    def _shape(self, row: int) -> StoredShape:
        if row not in self._shapes:
            self._shapes[row] = StoredShape(self.index.geometry_store, row)
        return self._shapes[row]


def _rms(distances: np.ndarray) -> float:
    return float(np.sqrt(np.mean(distances**2)))
