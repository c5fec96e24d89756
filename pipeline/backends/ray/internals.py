"""Every use of Ray's private parts. Check each of them before raising the bound on Ray's version."""

import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ray._private import ray_constants, services, worker

EMBEDDED_SYSTEM_CONFIG = {
    "enable_metrics_collection": False,  # With no dashboard, nothing reads these two.
    "task_events_report_interval_ms": 0,
    "worker_niceness": 0,  # Ray's 15 would let any other program all but stop the training.
}
# Each starts a process that we have no use for: workers read their own shards, and a job's end frees them.
UNUSED_CALLBACKS = ("DatasetsCallback", "PlacementGroupCleanerCallback")


def init_embedded(home: Path, **options: Any) -> None:
    """Starts a private Ray that neither prints the raylet's notices nor asks which cloud it is in."""
    worker._worker_logs_enabled = False
    with _without_cloud_detection(home):
        worker.init(
            address="local", include_dashboard=False, _system_config=dict(EMBEDDED_SYSTEM_CONFIG), **options
        )


def lean_trainer() -> Any:
    """Returns Ray Train's data-parallel trainer without the parts we do not use. Importing it is slow."""
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    class LeanTrainer(DataParallelTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()
            return [callback for callback in callbacks if type(callback).__name__ not in UNUSED_CALLBACKS]

        def _register_sigint_handler(self, controller: Any) -> None:
            """Ray's own would turn Ctrl-C into a success."""

    return LeanTrainer


def is_startup_timeout(controller_error: Any) -> bool:
    return type(controller_error.controller_failure).__name__ == "WorkerGroupStartupTimeoutError"


def worker_failures(error: Exception) -> list[Exception]:
    return list(getattr(error, "worker_failures", {}).values())


def failed_health_check(failure: Exception) -> Exception | None:
    return getattr(failure, "health_check_failure", None)


@contextmanager
def _without_cloud_detection(home: Path) -> Iterator[None]:
    """Ray's dashboard process asks the cloud metadata addresses unless its home holds a bootstrap file.

    That process alone gets `home`. Ours must not change, because other threads read credentials from it.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    private = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
    start_process = services.start_ray_process

    def start(command: list[str], process_type: str, *arguments: Any, **options: Any) -> Any:
        if process_type == ray_constants.PROCESS_TYPE_DASHBOARD:
            options["env_updates"] = (options.get("env_updates") or {}) | private
        return start_process(command, process_type, *arguments, **options)

    services.start_ray_process = start
    try:
        yield
    finally:
        services.start_ray_process = start_process
