"""Finds copies. Invariants and descriptors name a few candidates for each shape, and geometry decides."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from pipeline.descriptors.comparison.alignment import scale_of
from pipeline.descriptors.comparison.congruence import SAME_SIZE, Overlay, overlay
from pipeline.descriptors.comparison.moments import INVARIANTS
from pipeline.descriptors.comparison.tolerance import Tolerance
from pipeline.descriptors.sheets import reading_csv
from pipeline.shapes.building import Progress
from pipeline.shapes.spreadsheet import write_csv
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.descriptors.collection import Collection

FILE = "duplicates.csv"
ROUNDING = 2e-4  # How far rounding moves the invariants of an exact copy,
FACETING = 0.035  # and how far other facets do.
NEIGHBOURS = 16
REFUSALS = 5  # A shape's search ends once this many candidates have turned out to differ.
SMALL_SET = 8  # Up to this size every pair of a set is listed.


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    deviation: float  # The largest distance between the two surfaces once aligned: mm, at the size of a.
    kind: str  # copy, mirrored, scaled or mirrored+scaled
    scale: float  # The size of b over that of a.
    set: int  # Shared by shapes that pairs connect.
    row_a: int
    row_b: int
    transform: np.ndarray  # 4 x 4, in mm: lays b over a.


def find_pairs(
    collection: Collection, tolerance: Tolerance, mirrored: bool, scaled: bool, progress: Progress
) -> list[Pair]:
    finder = _Finder(collection, tolerance, progress)
    # Exact copies first: thousands of one washer then count as one candidate for its near misses.
    finder.link("Exact copies", ROUNDING, False, False)
    loose = FACETING if tolerance.auto else np.inf
    finder.link("Re-meshed copies", loose, False, False)
    if mirrored or scaled:
        finder.link("Mirrored or scaled copies", loose, mirrored, scaled)
    ids, pairs = collection.table["id"], []
    for number, members in enumerate(finder.sets(mirrored, scaled), 1):
        for a, b, found in members:
            kind = "+".join(["mirrored"] * found.mirrored + ["scaled"] * found.scaled) or "copy"
            scale = 1 / scale_of(found.transform) if found.scaled else 1.0
            pairs.append(
                Pair(
                    ids[a].as_py(),
                    ids[b].as_py(),
                    found.deviation,
                    kind,
                    scale,
                    number,
                    a,
                    b,
                    found.transform,
                )
            )
    return pairs


class _Finder:
    """Grows sets of copies. The first shape of a set stands for it, so a set of n costs n - 1 comparisons."""

    def __init__(self, collection: Collection, tolerance: Tolerance, progress: Progress) -> None:
        self.collection, self.tolerance, self.progress = collection, tolerance, progress
        self.surface = lru_cache(maxsize=64)(lambda row: next(collection.comparables([row])))
        self.hashes = collection.holdings.facts["hash"].to_pylist()
        self.leader = np.arange(len(collection))
        self.links: dict[tuple[int, int], Overlay] = {}
        self.refused: set[tuple[int, int, bool, bool]] = set()
        first: dict[str, int] = {}
        for row, content in enumerate(self.hashes):
            if (earlier := first.setdefault(content, row)) != row:
                self._join(earlier, row, False, False)
        self.invariants = np.zeros((len(collection), INVARIANTS))
        self.log_radii, self.slack = np.zeros((2, len(collection)))
        rows = self._leaders()
        for done, (row, surface) in enumerate(zip(rows, collection.comparables(rows))):
            progress("Measuring", done, len(rows))
            self.invariants[row], self.log_radii[row] = surface.invariants(), np.log(surface.radius)
            self.slack[row] = 0 if tolerance.auto else tolerance.in_radii(surface.length, surface.radius)

    def link(self, phase: str, reach: float, mirrored: bool, scaled: bool) -> None:
        """Compare each set with those whose invariants are within `reach` of its own."""
        from scipy.spatial import cKDTree

        rows = self._leaders()
        places = np.column_stack([self.invariants[rows], self.log_radii[rows] * (not scaled)])
        tree = cKDTree(places)
        for done, (row, place) in enumerate(zip(rows, places)):
            self.progress(phase, done, len(rows))
            seen, refusals = 0, 0
            while self.leader[row] == row and refusals < REFUSALS and seen < len(rows):
                distances, nearest = tree.query(place, 4 * seen + NEIGHBOURS, distance_upper_bound=reach)
                others = rows[nearest[seen:][np.isfinite(distances[seen:])]]
                joined = len(self.links)
                for other in self._in_order(row, others, scaled):
                    pair = sorted((self._leader_of(row), self._leader_of(other)))
                    refusals += pair[0] != pair[1] and not self._join(pair[0], pair[1], mirrored, scaled)
                    if refusals == REFUSALS:
                        break
                seen = len(nearest) if len(self.links) > joined else len(rows)

    def sets(self, mirrored: bool, scaled: bool) -> list[list[tuple[int, int, Overlay]]]:
        """The measured pairs of each set, largest set first."""
        links = defaultdict(dict)
        for (a, b), found in self.links.items():
            links[self._leader_of(a)][a, b] = found
        for own in links.values():
            if len(own) < SMALL_SET:
                for a, b in set(combinations(sorted({row for pair in own for row in pair}), 2)) - set(own):
                    if found := self._compare(a, b, mirrored, scaled):
                        own[a, b] = found
        ordered = sorted(links.values(), key=lambda own: (-len(own), min(own)))
        return [[(a, b, own[a, b]) for a, b in sorted(own)] for own in ordered]

    def _in_order(self, row: int, others: np.ndarray, scaled: bool) -> np.ndarray:
        """Those whose extents agree: the nearest by invariants and the nearest by descriptor, in turn."""
        extents = self.invariants[row, :3]
        ratios = self.invariants[others, :3] - extents
        if not scaled:
            ratios += (self.log_radii[others] - self.log_radii[row])[:, None]
        others = others[(np.abs(ratios) < SAME_SIZE + self.slack[row] / np.exp(extents)).all(axis=1)]
        descriptors = self.collection.descriptors
        by_descriptor = np.argsort(np.argsort(-descriptors[others] @ descriptors[row]))
        return others[np.argsort(np.minimum(np.arange(len(others)), 2 * by_descriptor + 1), kind="stable")]

    def _join(self, a: int, b: int, mirrored: bool, scaled: bool) -> bool:
        if found := self._compare(a, b, mirrored, scaled):
            self.links[a, b], self.leader[b] = found, a
        return found is not None

    def _compare(self, a: int, b: int, mirrored: bool, scaled: bool) -> Overlay | None:
        if self.hashes[a] == self.hashes[b]:
            return Overlay(0.0, np.eye(4), mirrored=False, scaled=False)
        if (a, b, mirrored, scaled) in self.refused:
            return None
        found = overlay(self.surface(b), self.surface(a), self.tolerance, mirrored, scaled)
        if found is None:
            self.refused.add((a, b, mirrored, scaled))
        return found

    def _leader_of(self, row: int) -> int:
        while self.leader[row] != row:
            row = self.leader[row]
        return int(row)

    def _leaders(self) -> np.ndarray:
        return np.flatnonzero((self.leader == np.arange(len(self.leader))) & self.collection.holdings.present)


def write_pairs(run: Location, pairs: Sequence[Pair]) -> None:
    rows = (
        vars(pair)
        | {"deviation": round(pair.deviation, 9), "scale": round(pair.scale, 6)}
        | {"transform": json.dumps([float(f"{value:.9g}") for value in pair.transform.flat])}
        for pair in pairs
    )
    write_csv(run / FILE, list(Pair.__annotations__), (list(row.values()) for row in rows))


def read_pairs(collection: Collection) -> list[Pair] | None:
    file = collection.run.location / FILE
    if not file.exists():
        return None
    ids, pairs = collection.table["id"].to_pylist(), []
    with reading_csv(file, "duplicates") as rows:
        for row in rows:
            a, b = int(row["row_a"]), int(row["row_b"])
            measures = float(row["deviation"]), row["kind"], float(row["scale"]), int(row["set"])
            pairs.append(
                Pair(ids[a], ids[b], *measures, a, b, np.reshape(json.loads(row["transform"]), (4, 4)))
            )
    return pairs
