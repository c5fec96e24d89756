"""Finds the shapes that hold a query: as one of their bodies, or as a piece of their surface."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from pipeline.geometry.registration.allowance import SAME_SIZE
from pipeline.geometry.registration.congruence import overlay
from pipeline.geometry.registration.icp import moved
from pipeline.geometry.registration.locating import Location, Locator
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.piece import Piece
from pipeline.geometry.registration.shared_triangles import distinct_words
from pipeline.geometry.registration.slippage import is_flat, is_plain
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry
from pipeline.retrieval.partial.index import RegionIndex
from pipeline.retrieval.partial.proposing import propose_regions
from pipeline.retrieval.partial.regions import WHOLE, StoredShape, spreads_of
from pipeline.retrieval.partial.results import VERDICTS, PartialMatch, PartialResult, PartialVerdict

# Regions are screened in the order proposed: always the first few, and more while that seems to pay.
FEWEST, MOST, PATIENCE = 12, 48, 6
RETRIED, ATTEMPTS = 4, 2  # So many of the best get further attempts at their pose.
TIGHT = 0.3  # A fit that costs less than this is as good as the query's precision allows.
PROMISING, HOLDS, HOLDS_SCAN, PARTLY = 0.85, 0.98, 0.95, 0.6  # Shares of the query that are covered.
# Of shapes that fit equally well, the smallest is the likeliest source. This weighs the logarithm of area.
AREA, AREA_FOR_SCAN = 0.1, 0.01
SHARED = 0.5  # So is one whose own triangles the piece has.
INSIDE_OUT = 1.0  # The cost of fitting as a shaft fits its bore.
TWINS_TRIED = 3  # After so many regions of one size have failed, the rest are taken to be copies of them.
# Bodies are compared in the order of their moments. After so many refusals, only those this near are.
MOST_REFUSALS, SAME_MESH = 24, 1e-3
SAME_AREA = 0.03
SPANNED = 0.9  # A piece spans a region if it has this share of its diameter.


@dataclass(frozen=True, eq=False)
class _Candidate:
    region: int
    locator: Locator
    location: Location
    cost: float
    polished: bool
    shared: float = 0.0  # The share of the piece's triangles that are the region's own.


class PartialSearch:
    """One search. The query is in mm, and `allowed` masks the rows that may be listed."""

    def __init__(self, index: RegionIndex, query: Geometry, allowed: np.ndarray) -> None:
        self.index, self.query, self.allowed, self.piece = index, query, allowed, Piece(query)
        self._shapes: dict[int, StoredShape] = {}

    def run(self, name: str, count: int) -> PartialResult:
        matches = self._as_body(count)
        plain = not matches and is_plain(self.piece)
        if len(matches) < count:
            matches += self._as_piece({match.row for match in matches}, count - len(matches), plain)
        if plain and self.piece.is_scan and not is_flat(self.piece):
            # A scan shows little detail, but the ends of a shape that it spans fix its place.
            plain = not any(match.close and self._spans(match.row) for match in matches[:1])
        # Near misses are listed only for want of anything better.
        matches = [match for match in matches if match.close] or matches
        return PartialResult(name, matches[:count], plain, self.piece.tolerance)

    def _spans(self, row: int) -> bool:
        index = self.index
        own = index.contents == index.content_of_row[row]
        return bool(SPANNED * index.diameters[own].max() < self.piece.diameter)

    def _as_body(self, count: int) -> list[PartialMatch]:
        """Finds the bodies and the whole shapes that are the query, by the test that `duplicates` uses."""
        if self.query.is_cloud:
            return []
        index, surface = self.index, Surface(self.query)
        apart = np.abs(np.log(index.spreads / spreads_of(surface))).max(axis=1)
        alike = np.flatnonzero((apart < SAME_SIZE) & index.within(self.allowed))
        # Assemblies are what was asked for, so they come before plain copies when there are too many.
        found: dict[int, PartialMatch] = {}
        refusals: Counter[bool] = Counter()
        for region in alike[np.lexsort([apart[alike], index.bodies[alike] == WHOLE])].tolist():
            is_whole = bool(index.bodies[region] == WHOLE)
            if refusals[is_whole] >= MOST_REFUSALS and apart[region] > SAME_MESH:
                continue
            if len(found) >= count and index.rows_of(region, self.allowed)[0] not in found:
                continue
            stored = Surface(self._mesh(region))
            if same := overlay(surface, stored, Tolerance(auto=True)):
                placed = moved(self.piece.measured[:256] + self.piece.centre, same.transform)
                distances = lengths(stored.offsets((placed - stored.centre) / stored.radius)) * stored.radius
                verdict: PartialVerdict = "copy" if is_whole else "body"
                for match in self._matches(region, verdict, 1.0, _rms(distances), same.transform):
                    if (earlier := found.setdefault(match.row, match)) is not match and verdict == "body":
                        found[match.row] = replace(
                            earlier, occurrences=earlier.occurrences + match.occurrences
                        )
            else:
                refusals[is_whole] += 1
        return sorted(found.values(), key=lambda match: (VERDICTS.index(match.verdict), match.id))

    def _as_piece(self, listed: set[int], count: int, plain: bool) -> list[PartialMatch]:
        allowed = self.allowed.copy()
        allowed[list(listed)] = False
        regions = self.index.within(allowed)
        if plain and is_flat(self.piece):  # It lies on any wide face, so only its outline can mean anything.
            regions &= SPANNED * self.index.diameters < self.piece.diameter
        screened = sorted(self._screened(regions, count, bool(listed)), key=lambda candidate: candidate.cost)
        rough = [candidate for candidate in screened if not candidate.polished]
        polished = [candidate for candidate in screened if candidate.polished]
        polished += map(self._polished, rough[: max(2, RETRIED - len(polished))])
        polished.sort(key=lambda candidate: candidate.cost)
        loose = [candidate for candidate in polished if not self._is_tight(candidate)][:RETRIED]
        refined = [self._polished(one, ATTEMPTS) if one in loose else one for one in polished]
        found: dict[int, PartialMatch] = {}
        for candidate in sorted(refined, key=lambda candidate: candidate.cost):
            if sum(match.close for match in found.values()) >= count:
                break
            for match in self._judged(candidate):
                if match.row not in found or (match.close and not found[match.row].close):
                    found[match.row] = match
        return list(found.values())

    def _screened(self, regions: np.ndarray, count: int, has_answer: bool) -> list[_Candidate]:
        """Registers the piece quickly with the likeliest regions, and polishes the promising poses."""
        index, piece, most = self.index, self.piece, MOST + 3 * max(count - 10, 0)
        failures: Counter[tuple[int, ...]] = Counter()

        def size_of(region: int) -> tuple[int, ...]:
            return tuple(np.rint(1e4 * np.log([index.areas[region], *index.spreads[region]])).astype(int))

        shared = (
            np.zeros(len(index)) if piece.is_scan else index.words.shared(distinct_words(piece.triangles))
        )
        proposed = propose_regions(index, piece, regions, shared, 20 * most).tolist()
        waiting = islice((region for region in proposed if failures[size_of(region)] < TWINS_TRIED), most)
        candidates, tight, last_hit = [], 0, -1
        for number, region in enumerate(waiting):
            has_dried_up = (tight or has_answer) and number - last_hit > PATIENCE
            if number >= FEWEST and (has_dried_up or tight >= count + PATIENCE):
                break
            candidate = self._registered(region, shared[region] > 0)
            if self._is_tight(candidate):
                tight, last_hit = tight + 1, number
            else:
                failures[size_of(region)] += 1
            candidates.append(candidate)
        return candidates

    def _registered(self, region: int, shares_triangles: bool) -> _Candidate:
        piece = self.piece
        locator = Locator(piece, self._mesh(region), self.index.areas[region])
        exact = None
        if shares_triangles and (found := locator.by_triangles()):
            location, shared = found
            exact = self._polished(_Candidate(region, locator, location, 0, polished=True, shared=shared))
            if self._is_tight(exact):
                return exact
        location = locator.screen()
        candidate = _Candidate(region, locator, location, location.cost(piece), polished=False)
        if np.mean(location.distances <= (1 if piece.is_scan else 2) * piece.tolerance) >= PROMISING:
            candidate = self._polished(candidate)
        elif exact is None or np.mean(exact.location.distances <= piece.tolerance) < PARTLY:
            return candidate
        return exact if exact and not (candidate.polished and candidate.cost < exact.cost) else candidate

    def _polished(self, candidate: _Candidate, attempts: int = 0) -> _Candidate:
        piece, locator, location = self.piece, candidate.locator, candidate.location
        location = locator.retry(location if candidate.polished else locator.polish(location), attempts)
        cost = location.cost(piece) + INSIDE_OUT * locator.is_inside_out(location)
        cost -= SHARED * candidate.shared
        cost += (AREA_FOR_SCAN if piece.is_scan else AREA) * np.log(self.index.areas[candidate.region])
        return replace(candidate, location=location, cost=cost, polished=True)

    def _is_tight(self, candidate: _Candidate) -> bool:
        piece, location = self.piece, candidate.location
        covered = np.mean(location.distances <= piece.tolerance)
        holds = covered >= (HOLDS_SCAN if piece.is_scan else 1)
        return bool(candidate.polished and holds and location.cost(piece) < TIGHT)

    def _judged(self, candidate: _Candidate) -> list[PartialMatch]:
        piece, locator, region = self.piece, candidate.locator, candidate.region
        pose, distances = candidate.location.pose, candidate.location.distances
        if not piece.is_scan:  # A mesh's probes favour its details, and the share is to be one of area.
            distances = locator.distances(piece.measured[: len(distances)], pose)
        near = distances[distances <= piece.tolerance]
        if (covered := len(near) / len(distances)) < PARTLY:
            return []
        holds = covered >= (HOLDS_SCAN if piece.is_scan else HOLDS)
        if piece.is_closed:
            # A whole part is no piece of a part that is nearly the same, which the stricter test has refused.
            is_larger = self.index.areas[region] > (1 + SAME_AREA) * piece.samples.area
            holds = bool(is_larger and candidate.location.distances.max() < 3 * piece.precision)
        transform = pose.copy()
        transform[:3, 3] -= pose[:3, :3] @ piece.centre
        return self._matches(region, "piece" if holds else "partly", covered, _rms(near), transform)

    def _matches(
        self, region: int, verdict: PartialVerdict, covered: float, gap: float, transform: np.ndarray
    ) -> list[PartialMatch]:
        ids, record = self.index.geometry_store.run.table["id"], self.index.region(region)
        return [
            PartialMatch(row, ids[row].as_py(), verdict, covered, gap, occurrences)
            for row in self.index.rows_of(region, self.allowed)
            for occurrences in [self._shape(row).occurrences(record, transform, self.piece.centre)]
        ]

    def _mesh(self, region: int) -> Geometry:
        return self._shape(self.index.rows_of(region, self.allowed)[0]).in_mm(self.index.region(region))

    def _shape(self, row: int) -> StoredShape:
        if row not in self._shapes:
            self._shapes[row] = StoredShape(self.index.geometry_store, row)
        return self._shapes[row]


def _rms(distances: np.ndarray) -> float:
    return float(np.sqrt(np.mean(distances**2)))
