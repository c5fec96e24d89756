"""Spreads jobs on a collection over this machine's cores, when there are enough to repay starting them."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from pipeline.datasets.building import Progress
from pipeline.errors import UserError
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.retrieval.collection import Collection

Outcome = TypeVar("Outcome")
BATCH_SECONDS, PARALLEL_SECONDS = 0.25, 2.5
MOST_WORKERS = 16


class Workers:
    def __init__(self, collection: Collection, progress: Progress) -> None:
        self.collection, self.progress = collection, progress
        self.visit = uuid.uuid4()  # Workers outlive this object, and the run may change meanwhile.
        self.worthwhile = False  # Once they are started, using them costs nothing more.

    def run(self, phase: str, jobs: Sequence[tuple[float, Callable[[Collection], Outcome]]]) -> list[Outcome]:
        """Each job comes with a guess at its seconds. The outcomes are in the same order."""
        batches: dict[int, list[Callable[[Collection], Outcome]]] = {}
        total = 0.0
        for seconds, job in jobs:
            batches.setdefault(int(total / BATCH_SECONDS), []).append(job)
            total += seconds
        finished: Iterable[list[Outcome]]
        self.worthwhile |= total >= PARALLEL_SECONDS and len(batches) > 1
        if not self.worthwhile:
            finished = ([job(self.collection) for job in batch] for batch in batches.values())
        else:
            from joblib import Parallel, cpu_count, delayed

            finished = Parallel(min(cpu_count(), MOST_WORKERS), return_as="generator", max_nbytes=None)(
                delayed(_run)(self.collection.run.location, self.visit, batch) for batch in batches.values()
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


def _run(run: Location, visit: uuid.UUID, jobs: list[Callable[[Collection], Any]]) -> list[Any]:
    return [job(_opened(run, visit)) for job in jobs]


@lru_cache(maxsize=1)
def _opened(run: Location, visit: uuid.UUID) -> Collection:
    from pipeline.retrieval.collection import Collection

    return Collection.open(run)
