"""Starts MLflow's client and Ray side by side, since each takes seconds."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING

from pipeline.backends.mlflow.store import Store
from pipeline.config import Settings

if TYPE_CHECKING:
    from pipeline.backends.mlflow.tracking import Experiment


def open_experiment(store: Store | None, settings: Settings) -> Experiment | None:
    if store is None:
        return None
    from pipeline.backends.mlflow.tracking import Experiment

    return Experiment(store, settings.experiment)


def start_services(
    store: Store | None, runs: list[Settings], ray_up: ExitStack | None
) -> tuple[Experiment | None, list[Settings]]:
    """Opens MLflow if there is a `store`, and starts Ray if there is a `ray_up` to hold it.

    Each run's settings are checked against the cluster, and come back with the device that it is to keep.
    """
    if ray_up is None:
        return open_experiment(store, runs[0]), runs
    # These come before the thread starts, because two that import one library at once may see half of it.
    from pipeline.backends.ray.autoscaling import checked_for_cluster
    from pipeline.backends.ray.session import ray_session

    with ThreadPoolExecutor() as background:
        experiment = background.submit(open_experiment, store, runs[0])
        ray_up.enter_context(ray_session())
        runs = checked_for_cluster(runs)
    return experiment.result(), runs
