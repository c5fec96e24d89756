"""Runs a list of tasks on Ray Data."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pipeline.errors import UserError

TASKS_ON_A_GPU = 8


def on_ray_data(tasks: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
    """Runs the tasks, and yields the index and the result of each as it finishes. Ray must be up."""
    import pyarrow as pa
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    # A solid archive is one long task; readers have their own deadline.
    context.execution_no_progress_timeout_s = -1
    blocks = [pa.table({"index": [index], "task": [pickle.dumps(task)]}) for index, task in enumerate(tasks)]
    results = ray.data.from_arrow(blocks).map_batches(
        _run_tasks, batch_size=1, batch_format="pyarrow", num_cpus=1, num_gpus=_gpu_share(tasks)
    )
    try:
        batch: Any
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for row in batch.to_pylist():
                if row["fault"]:
                    raise UserError(f"A worker failed: {row['fault']}")
                yield row["index"], pickle.loads(row["result"])
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise UserError(
            f"Ray could not finish a task ({cause}). Run the command again to go on from here."
        ) from None


def _gpu_share(tasks: Sequence[Callable[[], Any]]) -> float:
    """Several tasks share a card, because each spends most of its time rendering on a core."""
    import ray

    wanted = any(getattr(task, "uses_gpu", False) for task in tasks)
    return 1 / TASKS_ON_A_GPU if wanted and ray.cluster_resources().get("GPU") else 0


def _run_tasks(batch: Any) -> dict[str, list[Any]]:
    results: dict[str, list[Any]] = {"index": batch["index"].to_pylist(), "result": [], "fault": []}
    for task in batch["task"].to_pylist():
        try:
            result, fault = pickle.loads(task)(), ""
        except (OSError, UserError) as error:
            result, fault = None, str(error)
        results["result"].append(pickle.dumps(result))
        results["fault"].append(fault)
    return results
