"""Spreads jobs on a geometry store over this machine's cores, if there are enough to repay the start."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from pipeline.errors import UserError
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.runs.run import Run
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.datasets.progress import Progress

Outcome = TypeVar("Outcome")
BATCH_SECONDS, PARALLEL_SECONDS = 0.25, 2.5
MOST_WORKERS = 16


class Workers:
    def __init__(self, geometry_store: GeometryStore, progress: Progress) -> None:
        self.geometry_store, self.progress = geometry_store, progress
        self.visit = uuid.uuid4()  # Workers outlive this object, and the run may change meanwhile.
        self.worthwhile = False  # Once they are started, using them costs nothing more.

    def run(
        self, phase: str, jobs: Sequence[tuple[float, Callable[[GeometryStore], Outcome]]]
    ) -> list[Outcome]:
        """Runs the jobs, each given with a guess at its seconds, and returns their outcomes in order."""
        batches: dict[int, list[Callable[[GeometryStore], Outcome]]] = {}
        total = 0.0
        for seconds, job in jobs:
            batches.setdefault(int(total / BATCH_SECONDS), []).append(job)
            total += seconds
        finished: Iterable[list[Outcome]]
        self.worthwhile |= total >= PARALLEL_SECONDS and len(batches) > 1
        if not self.worthwhile:
            finished = ([job(self.geometry_store) for job in batch] for batch in batches.values())
        else:
            from joblib import Parallel, cpu_count, delayed

            address = self.geometry_store.run.location, self.geometry_store.version, self.visit
            finished = Parallel(min(cpu_count(), MOST_WORKERS), return_as="generator", max_nbytes=None)(
                delayed(_run)(*address, batch) for batch in batches.values()
            )
        outcomes: list[Outcome] = []
        self.progress(phase, 0, len(jobs))
        try:
            for batch_outcomes in finished:
                outcomes += batch_outcomes
                self.progress(phase, len(outcomes), len(jobs))
        except BrokenExecutor:
            raise UserError(
                "A worker process was ended, most likely for lack of memory. Allow more, or set "
                "LOKY_MAX_CPU_COUNT=1 to use one process."
            ) from None
        return outcomes


def _run(
    run: Location, version: int, visit: uuid.UUID, jobs: list[Callable[[GeometryStore], Any]]
) -> list[Any]:
    return [job(_opened(run, version, visit)) for job in jobs]


@lru_cache(maxsize=1)
def _opened(run: Location, version: int, visit: uuid.UUID) -> GeometryStore:
    return GeometryStore(Run.open(run), version)
