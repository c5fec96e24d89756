"""Finds a collection's copies, and keeps them in `duplicates.csv`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np

from pipeline.datasets.building import Progress
from pipeline.formats.spreadsheet import write_csv
from pipeline.geometry.isomorphism import Colouring, is_same
from pipeline.geometry.registration.congruence import IDENTICAL
from pipeline.geometry.registration.hulls import HULL, measure_hull, possible_pairs
from pipeline.geometry.registration.icp import scale_of
from pipeline.geometry.registration.moments import blocks
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Graph
from pipeline.retrieval import linking
from pipeline.retrieval.linking import SMALL_SET, Rules, Verdicts
from pipeline.retrieval.sets import Sets
from pipeline.retrieval.sheets import reading_csv
from pipeline.retrieval.workers import Workers
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.retrieval.collection import Collection

FILE = "duplicates.csv"
ROUNDING = 2e-4  # How far rounding moves the invariants of an exact copy,
FACETING = 0.035  # and how far other facets do, down to 12 on a circle.
MEASURING_SECONDS, COMPARING_SECONDS = 0.002, 0.01
MEASURED_AT_ONCE, COMPARED_AT_ONCE = 256, 128


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    deviation: float  # The largest distance between the two surfaces once aligned: mm, at the size of a.
    kind: str  # copy, mirrored, scaled or mirrored+scaled
    scale: float  # The size of b over that of a.
    set: int | None  # Shared by the copies of one first shape. A pair that spans two sets has none.
    row_a: int
    row_b: int
    transform: np.ndarray  # 4 x 4, in mm: lays b over a.


def find_pairs(
    collection: Collection, tolerance: Tolerance, mirrored: bool, scaled: bool, progress: Progress
) -> list[Pair]:
    finder, rules = _Finder(collection, progress), Rules(tolerance, mirrored, scaled)
    # Exact copies come first: thousands of one washer then count as one candidate for its near misses.
    finder.link_nearest("Exact copies", Rules(tolerance), ROUNDING)
    if tolerance.auto:
        finder.link_nearest("Re-meshed copies", Rules(tolerance), FACETING)
    if mirrored or scaled:
        finder.forget_refusals()
    if not tolerance.auto:
        finder.link_all(rules)
    elif mirrored or scaled:
        finder.link_nearest("Mirrored or scaled copies", rules, FACETING)
    sets = Sets(finder.verdicts, linking.Judge(collection, rules) if tolerance.auto else None)
    ids, pairs = collection.run.table["id"].to_pylist(), []
    for number, (a, b), found in sets.pairs():
        kind = "+".join(["mirrored"] * found.mirrored + ["scaled"] * found.scaled) or "copy"
        scale = 1 / scale_of(found.transform) if found.scaled else 1.0
        pairs.append(Pair(ids[a], ids[b], found.deviation, kind, scale, number, a, b, found.transform))
    return pairs


def find_same_graphs(collection: Collection, progress: Progress) -> list[Pair]:
    """Those that differ only in the numbers of their nodes."""
    rows, geometry_store = np.flatnonzero(collection.geometry_store.present), collection.geometry_store
    alike: dict[int, list[int]] = defaultdict(list)
    for done, (row, shape) in enumerate(zip(rows.tolist(), geometry_store.surfaces(rows))):
        assert shape.graph is not None
        alike[Colouring(shape.graph).signature].append(row)
        progress("Measuring", done, len(rows))
    sets: list[list[int]] = []
    for candidates in (some for some in alike.values() if len(some) > 1):
        found: list[tuple[Graph, list[int]]] = []
        for row, shape in zip(candidates, geometry_store.surfaces(candidates)):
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
    """Cuts the work into jobs that share nothing, and gathers their verdicts."""

    def __init__(self, collection: Collection, progress: Progress) -> None:
        self.workers = Workers(collection, progress)
        self.verdicts: Verdicts = {}
        self.open = collection.geometry_store.present.copy()  # The shapes that no other stands for.
        first: dict[str, int] = {}
        for row, content in enumerate(collection.geometry_store.metadata["hash"].to_pylist()):
            if (earlier := first.setdefault(content, row)) != row:
                self.verdicts[earlier, row], self.open[row] = IDENTICAL, False
        self.places = np.zeros(len(collection), linking.PLACE)
        self.places[self.open] = self._measure("Measuring", linking.place_of, linking.PLACE)

    def link_nearest(self, phase: str, rules: Rules, reach: float) -> None:
        again = True
        while again and len(rows := np.flatnonzero(self.open)):
            coordinates = linking.coordinates(self.places[rows], rules.scaled)
            groups = linking.neighbourhoods(coordinates, reach)
            jobs = [linking.Neighbourhood(rows[own], coordinates[own], reach, rules, {}) for own in groups]
            job_of = {row: job for job in jobs for row in job.rows.tolist()}
            for pair, found in self.verdicts.items():
                if pair[0] in job_of:
                    job_of[pair[0]].verdicts[pair] = found
            outcomes = self.workers.run(phase, [(len(job.rows) * COMPARING_SECONDS, job) for job in jobs])
            again = False
            for own, (verdicts, stand_ins) in zip(groups, outcomes):
                self.verdicts |= verdicts
                self.open[list(stand_ins)] = False
                # A crowd hides its neighbours until it has shrunk to one shape.
                again |= len(own) >= linking.NEIGHBOURS and bool(stand_ins)

    def link_all(self, rules: Rules) -> None:
        """Compares every pair that may be within a stated tolerance."""
        if not (rows := np.flatnonzero(self.open).tolist()):
            return
        hulls = self._measure("Measuring hulls", partial(measure_hull, tolerance=rules.tolerance), HULL)
        possible = ((rows[a], rows[b]) for a, b in possible_pairs(hulls, rules.scaled))
        pairs = [pair for pair in possible if pair not in self.verdicts]
        # Pairs of like size come together, so that a job reads few shapes.
        pairs.sort(key=lambda pair: self.places["log_radius"][pair[0]])
        shares = [pairs[block] for block in blocks(len(pairs), COMPARED_AT_ONCE)]
        jobs = [(len(share) * COMPARING_SECONDS, partial(linking.compare, share, rules)) for share in shares]
        for verdicts in self.workers.run("Pairs within the tolerance", jobs):
            self.verdicts |= verdicts

    def forget_refusals(self) -> None:
        self.verdicts = {pair: found for pair, found in self.verdicts.items() if found}

    def _measure(self, phase: str, measuring: Callable[[Surface], tuple], dtype: np.dtype) -> np.ndarray:
        rows = np.flatnonzero(self.open)
        shares = [rows[block] for block in blocks(len(rows), MEASURED_AT_ONCE)]
        jobs = [(len(own) * MEASURING_SECONDS, partial(linking.measure, own, measuring)) for own in shares]
        return np.array([one for share in self.workers.run(phase, jobs) for one in share], dtype)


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
            number = int(row["set"]) if row["set"] else None
            measures = float(row["deviation"]), row["kind"], float(row["scale"]), number
            pairs.append(
                Pair(ids[a], ids[b], *measures, a, b, np.reshape(json.loads(row["transform"]), (4, 4)))
            )
    return pairs
