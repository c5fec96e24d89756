"""`add`, with Ray Data for a batch large enough to repay starting it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from pipeline.backends.ray.data import on_ray_data
from pipeline.backends.ray.sharing import require_lasting, shared_paths
from pipeline.config import PrepareSettings
from pipeline.datasets.building import Progress, Summary, build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import OperatorCache, on_this_machine
from pipeline.formats.sources import scan
from pipeline.retrieval import adding
from pipeline.runs.run import Run
from pipeline.storage import Location, PathLike
from pipeline.workflows.prepare import prepare

MANY_SHAPES, MANY_BYTES = 5000, 500 << 20
MANY_SOLVES = 300
SHAPES_PER_TASK = 1024


def add(run: PathLike, source: PathLike, overrides: dict[str, Any], progress: Progress) -> adding.Addition:
    def build(
        source: Location, folder: Location, settings: PrepareSettings, skip: Callable[[str, str], bool]
    ) -> Summary:
        entries = scan(source, settings).entries
        if len(entries) < MANY_SHAPES and sum(entry.size for entry in entries) < MANY_BYTES:
            return build_dataset(source, folder, settings, progress=progress, skip=skip)
        start_ray()
        return prepare(source, folder, settings, progress, skip)

    def describe(run: Run, dataset: Dataset) -> np.ndarray:
        progress("Describing", 0, len(dataset))
        if len(dataset) < MANY_SHAPES:
            return adding.describe_here(run, dataset)
        start_ray()
        return _describe_on_ray(run, dataset, progress)

    def solve(operator_cache: OperatorCache) -> Dataset:
        if many := len(operator_cache.dataset) >= MANY_SOLVES:
            start_ray()
        return operator_cache.complete(on_ray_data if many else on_this_machine, progress)

    def start_ray() -> None:
        from pipeline.backends.ray.session import ray_session

        stack.enter_context(shared_paths([], [run]))
        stack.enter_context(ray_session())

    require_lasting(Location.of(run))
    with ExitStack() as stack:
        return adding.add(run, source, overrides, build, describe, solve)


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
    return adding.describe_here(Run(run), dataset)
