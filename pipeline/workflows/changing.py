"""The heavy work of `sync` and `add`, on Ray Data when there is enough of it to repay starting that."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import numpy as np

from pipeline.backends.ray.data import on_ray_data
from pipeline.backends.ray.sharing import require_lasting, shared_paths
from pipeline.datasets.building import in_process
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.intake import ReadTask
from pipeline.datasets.operator_cache import OperatorCache, on_this_machine
from pipeline.datasets.progress import Progress
from pipeline.datasets.publishing import Task
from pipeline.locking import sole_writer
from pipeline.retrieval.changing.reading import Labour, describe_here
from pipeline.runs.run import Run
from pipeline.storage import Location, PathLike

MANY_SHAPES, MANY_BYTES = 5000, 500 << 20
MANY_SOLVES = 300
SHAPES_PER_TASK = 1024


@contextmanager
def labour_for(
    run: PathLike, source: PathLike, progress: Progress, dry_run: bool = False
) -> Iterator[Labour]:
    """A dry run reads into a folder that only this machine has."""

    @cache
    def start_ray() -> None:
        from pipeline.backends.ray.session import ray_session

        stack.enter_context(shared_paths([source], [run]))
        stack.enter_context(ray_session())

    def execute(tasks: Sequence[Task]) -> Iterable[tuple[int, list[str]]]:
        entries = [entry for task in tasks if isinstance(task, ReadTask) for entry in task.entries]
        if len(entries) < MANY_SHAPES and sum(entry.size for entry in entries) < MANY_BYTES:
            return in_process(tasks)
        start_ray()
        return on_ray_data(tasks)

    def solve(operator_cache: OperatorCache) -> Dataset:
        if many := len(operator_cache.dataset) >= MANY_SOLVES:
            start_ray()
        return operator_cache.complete(on_ray_data if many else on_this_machine, progress)

    def describe(run: Run, dataset: Dataset) -> np.ndarray:
        progress("Describing", 0, len(dataset))
        if len(dataset) < MANY_SHAPES:
            return describe_here(run, dataset)
        start_ray()
        return _describe_on_ray(run, dataset, progress)

    require_lasting(Location.of(run))
    with ExitStack() as stack:
        yield Labour(in_process if dry_run else execute, solve, describe, progress)


def refresh_report(run: PathLike) -> None:
    from pipeline.explorer.report import write_report

    with sole_writer(Run.open(run).location) as location:
        write_report(Run(location))


def _describe_on_ray(run: Run, dataset: Dataset, progress: Progress) -> np.ndarray:
    shares = np.array_split(np.arange(len(dataset)), len(dataset) // SHAPES_PER_TASK + 1)
    parts: dict[int, np.ndarray] = {}
    for index, part in on_ray_data(
        [partial(_describe, run.location, dataset.subset(rows)) for rows in shares]
    ):
        parts[index] = part
        progress("Describing", sum(map(len, parts.values())), len(dataset))
    return np.concatenate([parts[index] for index in range(len(shares))])


def _describe(run: Location, dataset: Dataset) -> np.ndarray:
    return describe_here(Run(run), dataset)
