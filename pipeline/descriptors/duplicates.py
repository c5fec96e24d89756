"""Finds a collection's copies, and keeps them in `duplicates.csv`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np

from pipeline.descriptors import linking
from pipeline.descriptors.comparison.alignment import scale_of
from pipeline.descriptors.comparison.isomorphism import Colouring, is_same
from pipeline.descriptors.comparison.tolerance import Tolerance
from pipeline.descriptors.linking import Links, Rows, Rules
from pipeline.descriptors.sheets import reading_csv
from pipeline.descriptors.workers import Workers
from pipeline.shapes.building import Progress
from pipeline.shapes.geometry import Graph
from pipeline.shapes.spreadsheet import write_csv
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.descriptors.collection import Collection

FILE = "duplicates.csv"
ROUNDING = 2e-4  # How far rounding moves the invariants of an exact copy,
FACETING = 0.035  # and how far other facets do, down to 12 on a circle.
SMALL_SET = 8  # Up to this size every pair of a set is listed.
MEASURING_SECONDS, COMPARING_SECONDS, MEASURED_AT_ONCE = 0.002, 0.02, 256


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
    finder, reach = _Finder(collection, tolerance, progress), FACETING if tolerance.auto else np.inf
    refused: dict[int, set[Rows]] = defaultdict(set)
    # Exact copies first: thousands of one washer then count as one candidate for its near misses.
    finder.link("Exact copies", Rules(tolerance, ROUNDING), refused)
    finder.link("Re-meshed copies", Rules(tolerance, reach), refused)
    rules = Rules(tolerance, reach, mirrored, scaled)
    if mirrored or scaled:
        finder.link("Mirrored or scaled copies", rules, defaultdict(set))
    ids, pairs = collection.run.table["id"].to_pylist(), []
    for number, links in enumerate(finder.sets(rules), 1):
        for (a, b), found in sorted(links.items()):
            kind = "+".join(["mirrored"] * found.mirrored + ["scaled"] * found.scaled) or "copy"
            scale = 1 / scale_of(found.transform) if found.scaled else 1.0
            pairs.append(Pair(ids[a], ids[b], found.deviation, kind, scale, number, a, b, found.transform))
    return pairs


def find_same_graphs(collection: Collection, progress: Progress) -> list[Pair]:
    """Those that differ only in the numbers of their nodes."""
    rows, holdings = np.flatnonzero(collection.holdings.present), collection.holdings
    alike: dict[int, list[int]] = defaultdict(list)
    for done, (row, shape) in enumerate(zip(rows.tolist(), holdings.surfaces(rows))):
        assert shape.graph is not None
        alike[Colouring(shape.graph).signature].append(row)
        progress("Measuring", done, len(rows))
    sets: list[list[int]] = []
    for candidates in (some for some in alike.values() if len(some) > 1):
        found: list[tuple[Graph, list[int]]] = []
        for row, shape in zip(candidates, holdings.surfaces(candidates)):
            assert shape.graph is not None
            if members := next((own for first, own in found if is_same(first, shape.graph)), None):
                members.append(row)
            else:
                found.append((shape.graph, [row]))
        sets += [members for _, members in found if len(members) > 1]
    ids = collection.run.table["id"].to_pylist()
    return [
        Pair(ids[a], ids[b], 0.0, "copy", 1.0, number, a, b, np.eye(4))
        for number, members in enumerate(sorted(sets, key=len, reverse=True), 1)
        for a, b in (
            combinations(members, 2) if len(members) <= SMALL_SET else product(members[:1], members[1:])
        )
    ]


class _Finder:
    """Cuts the work into jobs that share nothing, and gathers the links that they find."""

    def __init__(self, collection: Collection, tolerance: Tolerance, progress: Progress) -> None:
        self.collection, self.workers = collection, Workers(collection, progress)
        self.links: Links = {}
        first: dict[str, int] = {}
        for row, content in enumerate(collection.holdings.facts["hash"].to_pylist()):
            if (earlier := first.setdefault(content, row)) != row:
                self.links[earlier, row] = linking.IDENTICAL
        rows = self._leaders()
        shares = np.array_split(rows, len(rows) // MEASURED_AT_ONCE + 1)
        jobs = [
            (len(share) * MEASURING_SECONDS, partial(linking.measure, share, tolerance)) for share in shares
        ]
        self.measures = np.zeros(len(collection), linking.MEASURES)
        self.measures[rows] = np.concatenate(self.workers.run("Measuring", jobs))

    def link(self, phase: str, rules: Rules, refused: dict[int, set[Rows]]) -> None:
        """Joins the sets whose first shapes are copies. `refused` holds pairs that differ, by first row."""
        again = True
        while again and len(rows := self._leaders()):
            groups, jobs = [rows[group] for group in linking.neighbourhoods(self.measures[rows], rules)], []
            for own in groups:
                known = {pair for row in own for pair in refused.get(row, ())}
                job = linking.Neighbourhood(
                    own, self.measures[own], self.collection.descriptors[own], known, rules
                )
                jobs.append((len(own) * COMPARING_SECONDS, job))
            again = False
            for own, (links, differing) in zip(groups, self.workers.run(phase, jobs)):
                self.links |= links
                for pair in differing:
                    refused[pair[0]].add(pair)
                # A crowd hides its neighbours until it has shrunk to one shape.
                again |= len(own) >= linking.NEIGHBOURS and bool(links)

    def sets(self, rules: Rules) -> list[Links]:
        """The measured pairs of each set, largest set first."""
        leaders: dict[int, int] = {}
        by_leader: dict[int, Links] = defaultdict(dict)
        for (a, b), found in sorted(self.links.items()):
            leaders[b] = leaders.get(a, a)
            by_leader[leaders[b]][a, b] = found
        sets = sorted(by_leader.values(), key=len, reverse=True)
        small = [links for links in sets if 1 < len(links) < SMALL_SET]
        others = [sorted(set(combinations(sorted(set().union(*links)), 2)) - set(links)) for links in small]
        jobs = [(len(pairs) * COMPARING_SECONDS, partial(linking.confirm, pairs, rules)) for pairs in others]
        for links, more in zip(small, self.workers.run("Other pairs of each set", jobs)):
            links |= more
        return sets

    def _leaders(self) -> np.ndarray:
        return np.setdiff1d(np.flatnonzero(self.collection.holdings.present), [b for _, b in self.links])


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
