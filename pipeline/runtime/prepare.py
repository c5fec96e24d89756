"""Runs the tasks of `build_dataset` on Ray Data."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.runtime.sharing import shared_places
from pipeline.shapes.building import Place, Progress, Summary, build_dataset
from pipeline.shapes.publishing import Task


def prepare(
    source: Place,
    dataset: Place,
    settings: PrepareSettings,
    progress: Progress = lambda phase, done, total: None,
    skip: Callable[[str, str], bool] | None = None,
) -> Summary:
    """An embedded Ray is started only if there is something to do."""
    with shared_places([source], [dataset]), ExitStack() as stack:

        def execute(tasks: Sequence[Task]) -> Iterator[tuple[int, list[str]]]:
            from pipeline.runtime.session import ray_session

            stack.enter_context(ray_session())
            return on_ray_data(tasks)

        return build_dataset(source, dataset, settings, execute, progress, skip)


def on_ray_data(tasks: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
    """Each task's place in the list and its result, as they finish. Ray must be up."""
    import pyarrow as pa
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    # A solid archive is one long task; readers have their own deadline.
    context.execution_no_progress_timeout_s = -1
    blocks = [pa.table({"place": [place], "task": [pickle.dumps(task)]}) for place, task in enumerate(tasks)]
    results = ray.data.from_arrow(blocks).map_batches(_run_tasks, batch_size=None, batch_format="pyarrow")
    try:
        batch: Any
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for row in batch.to_pylist():
                if row["fault"]:
                    raise UserError(f"A worker failed: {row['fault']}")
                yield row["place"], pickle.loads(row["result"])
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise UserError(
            f"Ray could not finish a task ({cause}). Run the command again to go on from here."
        ) from None


def _run_tasks(batch: Any) -> dict[str, list[Any]]:
    results: dict[str, list[Any]] = {"place": batch["place"].to_pylist(), "result": [], "fault": []}
    for task in batch["task"].to_pylist():
        try:
            result, fault = pickle.loads(task)(), ""
        except (OSError, UserError) as error:
            result, fault = None, str(error)
        results["result"].append(pickle.dumps(result))
        results["fault"].append(fault)
    return results
