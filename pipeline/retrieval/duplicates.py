"""Finds a collection's copies. It remembers each measure and verdict, so only new shapes cost time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pipeline.geometry.registration.congruence import IDENTICAL
from pipeline.geometry.registration.hulls import HULL, measure_hull, possible_pairs
from pipeline.geometry.registration.icp import scale_of
from pipeline.geometry.registration.moments import blocks
from pipeline.geometry.registration.surface import Surface
from pipeline.retrieval import linking
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.linking import Rules, Verdicts
from pipeline.retrieval.remembering import KnownMeasures, KnownVerdicts
from pipeline.retrieval.sets import Sets
from pipeline.retrieval.workers import Workers

if TYPE_CHECKING:
    from pipeline.datasets.progress import Progress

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
    exported: bool = True  # Exporting explains the gap. If not, only a stated tolerance allows it.


def find_pairs(
    geometry_store: GeometryStore, rules: Rules, rows: np.ndarray, progress: Progress
) -> list[Pair]:
    """Finds the 3D shapes among `rows` that are copies of one another, the largest set first."""
    finder = _Finder(geometry_store, rows, progress)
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
    judge = linking.Judge(geometry_store, rules, finder.known(rules).verdicts)
    sets = Sets(finder.verdicts, judge if tolerance.auto else None)
    ids, pairs = geometry_store.metadata["id"].to_pylist(), []
    for number, (a, b), found in sets.pairs():
        kind = "+".join(["mirrored"] * found.mirrored + ["scaled"] * found.scaled) or "copy"
        scale = 1 / scale_of(found.transform) if found.scaled else 1.0
        measures = found.hausdorff_distance, kind, scale, number
        pairs.append(Pair(ids[a], ids[b], *measures, a, b, found.transform, found.exported))
    finder.known(rules).add(judge.made)
    return pairs


class _Finder:
    """Cuts the work into jobs that share nothing, and gathers their verdicts."""

    def __init__(self, geometry_store: GeometryStore, rows: np.ndarray, progress: Progress) -> None:
        self.geometry_store, self.workers = geometry_store, Workers(geometry_store, progress)
        self.verdicts: Verdicts = {}
        self.open = np.zeros(len(geometry_store.metadata), bool)  # The shapes that no other stands for.
        first: dict[str, int] = {}
        for row, content in zip(rows.tolist(), geometry_store.metadata["hash"].take(rows).to_pylist()):
            if (earlier := first.setdefault(content, row)) != row:
                self.verdicts[earlier, row] = IDENTICAL
            else:
                self.open[row] = geometry_store.present[row]
        self._distinct, self._known = np.flatnonzero(self.open), dict[Rules, KnownVerdicts]()
        self.embeddings = self._measure("Measuring", "embeddings", linking.embedding_of, linking.EMBEDDING)

    def known(self, rules: Rules) -> KnownVerdicts:
        if rules not in self._known:
            self._known[rules] = KnownVerdicts(self.geometry_store, rules, self._distinct)
        return self._known[rules]

    def link_nearest(self, phase: str, rules: Rules, reach: float) -> None:
        again, known = True, self.known(rules)
        while again and len(rows := np.flatnonzero(self.open)):
            coordinates = linking.coordinates(self.embeddings[rows], rules.scaled)
            groups = linking.neighbourhoods(coordinates, reach)
            jobs = [linking.Neighbourhood(rows[own], coordinates[own], reach, rules, {}) for own in groups]
            job_of = {row: job for job in jobs for row in job.rows.tolist()}
            for pair, found in self.verdicts.items():
                if pair[0] in job_of:
                    job_of[pair[0]].verdicts[pair] = found
            for pair, found in known.verdicts.items():
                if pair[0] in job_of:
                    job_of[pair[0]].remembered[pair] = found
            strangers = [max(len(job.rows) - 1 - len(job.remembered), 0) for job in jobs]
            outcomes = self.workers.run(phase, list(zip(np.multiply(strangers, COMPARING_SECONDS), jobs)))
            again = False
            for own, (verdicts, stand_ins) in zip(groups, outcomes):
                self.verdicts |= verdicts
                self.open[list(stand_ins)] = False
                # A crowd hides its neighbours until it has shrunk to one shape.
                again |= len(own) >= linking.NEIGHBOURS and bool(stand_ins)
            known.add(self.verdicts)

    def link_all(self, rules: Rules) -> None:
        """Compares every pair that may be within a stated tolerance."""
        if not (rows := np.flatnonzero(self.open).tolist()):
            return
        measuring, known = partial(measure_hull, tolerance=rules.tolerance), self.known(rules)
        hulls = self._measure("Measuring hulls", f"hulls-{rules.tolerance_name}", measuring, HULL)[rows]
        possible = ((rows[a], rows[b]) for a, b in possible_pairs(hulls, rules.scaled))
        wanted = [pair for pair in possible if pair not in self.verdicts]
        pairs = [pair for pair in wanted if pair not in known.verdicts]
        # Pairs of like size come together, so that a job reads few shapes.
        pairs.sort(key=lambda pair: self.embeddings["log_radius"][pair[0]])
        shares = [pairs[block] for block in blocks(len(pairs), COMPARED_AT_ONCE)]
        jobs = [(len(share) * COMPARING_SECONDS, partial(linking.compare, share, rules)) for share in shares]
        outcomes = self.workers.run("Pairs within the tolerance", jobs)
        known.add({pair: found for verdicts in outcomes for pair, found in verdicts.items()})
        self.verdicts |= {pair: found for pair in wanted if (found := known.verdicts[pair])}

    def forget_refusals(self) -> None:
        self.verdicts = {pair: found for pair, found in self.verdicts.items() if found}

    def _measure(
        self, phase: str, name: str, measuring: Callable[[Surface], tuple], dtype: np.dtype
    ) -> np.ndarray:
        """Returns a record for each row of the run, which is filled in for the open ones."""
        measures = KnownMeasures(self.geometry_store, name, dtype)
        if len(rows := np.flatnonzero(self.open & ~measures.known)):
            shares = [rows[block] for block in blocks(len(rows), MEASURED_AT_ONCE)]
            jobs = [
                (len(own) * MEASURING_SECONDS, partial(linking.measure, own, measuring)) for own in shares
            ]
            measured = [one for share in self.workers.run(phase, jobs) for one in share]
            measures.add(rows, np.array(measured, dtype))
        return measures.values
