"""Runs the tasks of `build_dataset` on Ray Data."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from pipeline.backends.ray.data import on_ray_data
from pipeline.backends.ray.sharing import shared_paths
from pipeline.config import PrepareSettings
from pipeline.datasets.building import Summary, build_dataset
from pipeline.datasets.progress import Progress, no_progress
from pipeline.datasets.publishing import Task
from pipeline.storage import PathLike


def prepare(
    source: PathLike,
    dataset: PathLike,
    settings: PrepareSettings,
    progress: Progress = no_progress,
) -> Summary:
    """Builds the data set, and starts an embedded Ray only if there is something to do."""
    with shared_paths([source], [dataset]), ExitStack() as stack:

        def execute(tasks: Sequence[Task]) -> Iterator[tuple[int, list[str]]]:
            from pipeline.backends.ray.session import ray_session

            stack.enter_context(ray_session())
            return on_ray_data(tasks)

        return build_dataset(source, dataset, settings, execute, progress)
