"""Finds a collection's copies, and keeps them in `duplicates.csv`."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pipeline.formats.spreadsheet import write_csv
from pipeline.geometry.registration.congruence import IDENTICAL
from pipeline.geometry.registration.hulls import HULL, measure_hull, possible_pairs
from pipeline.geometry.registration.icp import scale_of
from pipeline.geometry.registration.moments import blocks
from pipeline.geometry.registration.surface import Surface
from pipeline.retrieval import linking
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.linking import Rules, Verdicts
from pipeline.retrieval.sets import Sets
from pipeline.retrieval.sheets import reading_csv
from pipeline.retrieval.workers import Workers
from pipeline.runs.run import Run
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.datasets.building import Progress

FILE = "duplicates.csv"
ROUNDING = 2e-4  # How far rounding moves the invariants of an exact copy,
FACETING = 0.035  # and how far other facets do, down to 12 on a circle.
MEASURING_SECONDS, COMPARING_SECONDS = 0.002, 0.01
MEASURED_AT_ONCE, COMPARED_AT_ONCE = 256, 128


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    deviation: float  # The Hausdorff distance once aligned, in mm at the size of a.
    kind: str  # copy, mirrored, scaled or mirrored+scaled
    scale: float  # The size of b over that of a.
    set: int | None  # Shared by the copies of one first shape. A pair that spans two sets has none.
    row_a: int
    row_b: int
    transform: np.ndarray  # 4 x 4, in mm: lays b over a.


def find_pairs(geometry_store: GeometryStore, rules: Rules, progress: Progress) -> list[Pair]:
    """Finds the 3D shapes that are copies of one another under `rules`, the largest set first."""
    finder = _Finder(geometry_store, progress)
    tolerance, mirrored, scaled = rules.tolerance, rules.mirrored, rules.scaled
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
    sets = Sets(finder.verdicts, linking.Judge(geometry_store, rules) if tolerance.auto else None)
    ids, pairs = geometry_store.run.table["id"].to_pylist(), []
    for number, (a, b), found in sets.pairs():
        kind = "+".join(["mirrored"] * found.mirrored + ["scaled"] * found.scaled) or "copy"
        scale = 1 / scale_of(found.transform) if found.scaled else 1.0
        pairs.append(
            Pair(ids[a], ids[b], found.hausdorff_distance, kind, scale, number, a, b, found.transform)
        )
    return pairs


class _Finder:
    """Cuts the work into jobs that share nothing, and gathers their verdicts."""

    def __init__(self, geometry_store: GeometryStore, progress: Progress) -> None:
        self.workers = Workers(geometry_store, progress)
        self.verdicts: Verdicts = {}
        self.open = geometry_store.present.copy()  # The shapes that no other stands for.
        first: dict[str, int] = {}
        for row, content in enumerate(geometry_store.metadata["hash"].to_pylist()):
            if (earlier := first.setdefault(content, row)) != row:
                self.verdicts[earlier, row], self.open[row] = IDENTICAL, False
        self.embeddings = np.zeros(len(self.open), linking.EMBEDDING)
        self.embeddings[self.open] = self._measure("Measuring", linking.embedding_of, linking.EMBEDDING)

    def link_nearest(self, phase: str, rules: Rules, reach: float) -> None:
        again = True
        while again and len(rows := np.flatnonzero(self.open)):
            coordinates = linking.coordinates(self.embeddings[rows], rules.scaled)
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
        pairs.sort(key=lambda pair: self.embeddings["log_radius"][pair[0]])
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


def read_pairs(run: Run) -> list[Pair] | None:
    file = run.location / FILE
    if not file.exists():
        return None
    ids, pairs = run.table["id"].to_pylist(), []
    with reading_csv(file, "duplicates") as rows:
        for row in rows:
            a, b = int(row["row_a"]), int(row["row_b"])
            number = int(row["set"]) if row["set"] else None
            measures = float(row["deviation"]), row["kind"], float(row["scale"]), number
            pairs.append(
                Pair(ids[a], ids[b], *measures, a, b, np.reshape(json.loads(row["transform"]), (4, 4)))
            )
    return pairs
