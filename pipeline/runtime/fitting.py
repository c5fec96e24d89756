"""Carries out an assignment on Ray Train, going on from the checkpoint when a worker or node is lost."""

import errno
import logging
import time
from dataclasses import dataclass
from typing import Any

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from pipeline.errors import ShortcutFailed, UserError
from pipeline.runtime.assignment import Assignment
from pipeline.runtime.autoscaling import awaited_placement
from pipeline.runtime.nodes import forget_lost_nodes
from pipeline.runtime.placement import NoCuda, Placement
from pipeline.runtime.worker import work

SCRATCH = ".ray-train"
# Each starts a process that we have no use for: workers read their own shards, and a job's end frees them.
UNUSED_CALLBACKS = ("DatasetsCallback", "PlacementGroupCleanerCallback")
NO_ROOM_TO_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
BUGS = (AssertionError, AttributeError, ImportError, LookupError, NameError, TypeError, ValueError)
SECONDS_IN_QUEUE = 3600
log = logging.getLogger(__name__)


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see a node's other cards.


@dataclass
class _OwnProcessGroup(BackendConfig):
    """The workers set up torch.distributed themselves, so neither driver nor controller imports torch."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


class _Trainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        callbacks = super()._create_default_callbacks()
        return [callback for callback in callbacks if type(callback).__name__ not in UNUSED_CALLBACKS]

    def _register_sigint_handler(self, controller: Any) -> None:
        """Ray's own would turn Ctrl-C into a success."""


def fit(assignment: Assignment) -> None:
    """Ray must be up."""
    try:
        _fit_with_restarts(assignment)
    except NoCuda as error:
        if assignment.settings.device == "cuda":
            raise
        log.warning(f"{error} Training on the CPU.")
        fit(assignment.with_settings(device="cpu"))
    except ShortcutFailed as error:
        log.warning(f"{error} Going on with accelerate=never, which is slower.")
        fit(assignment.with_settings(accelerate="never"))


def _fit_with_restarts(assignment: Assignment) -> None:
    """Restarts are made here, not by Ray Train, which would also retry a user's mistake."""
    settings = assignment.settings
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    placement, failures = awaited_placement(settings), 0
    while True:
        try:
            return _fit_when_free(assignment, placement)
        except ray.train.TrainingFailedError as error:
            cause, failures = _cause_of(error), failures + 1
        except ray.exceptions.RayError as error:  # The controller itself, whose cores are not given back.
            raise _given_up(f"Ray Train failed: {error}") from None
        if failures > settings.restarts:
            raise _given_up(f"Training failed with restarts={settings.restarts} used up: {cause}")
        forget_lost_nodes()
        placement = awaited_placement(settings, shrink=True)
        log.warning(
            f"A worker was lost. Going on from the last checkpoint with workers={placement.workers} "
            f"(restart {failures} of {settings.restarts})."
        )


def _given_up(why: str) -> UserError:
    return UserError(f"{why.strip()}\nThe same command resumes from the last checkpoint.")


def _cause_of(error: Exception) -> str:
    """Raises what no restart would mend."""
    causes = list(getattr(error, "worker_failures", {}).values()) or [error]
    for cause in causes:
        for kind in (NoCuda, ShortcutFailed, UserError):
            if isinstance(cause, kind):
                raise kind(str(cause)) from None
        if "CUDA out of memory" in str(cause):
            raise UserError(
                "The GPU ran out of memory: train in a new folder with a lower batch or points."
            ) from None
        if isinstance(cause, OSError) and cause.errno in NO_ROOM_TO_WRITE:
            raise _given_up(f"There is no room to write: {cause}") from None
        if isinstance(cause, (*BUGS, PermissionError)):
            raise _given_up(f"Training failed: {type(cause).__name__}: {cause}") from None
    # When one worker fails, the others' collectives raise RuntimeError.
    first = min(causes, key=lambda cause: isinstance(cause, RuntimeError))
    if isinstance(getattr(first, "health_check_failure", None), ray.exceptions.RayActorError):
        return "a worker was killed, by lack of memory or with its node, or it crashed."
    return f"{type(first).__name__}: {first}"


def _fit_when_free(assignment: Assignment, placement: Placement) -> None:
    deadline = time.monotonic() + SECONDS_IN_QUEUE
    while time.monotonic() < deadline:
        try:
            return _fit_once(assignment, placement)
        except ray.train.ControllerError as error:
            if type(error.controller_failure).__name__ != "WorkerGroupStartupTimeoutError":
                raise
        placement = awaited_placement(assignment.settings, shrink=True)
        log.warning(f"Waiting for other jobs to free {placement}.")
    raise _given_up("Other jobs held the cluster for an hour. Lower workers or threads, or add nodes.")


def _fit_once(assignment: Assignment, placement: Placement) -> None:
    if placement.workers > assignment.plan.shapes:
        raise UserError(f"{assignment.plan.shapes} shapes are too few for workers={placement.workers}.")
    run = assignment.run
    (run / SCRATCH).delete_folder()
    _Trainer(
        work,
        train_loop_config={"assignment": ray.put(assignment), "placement": placement},
        backend_config=_OwnProcessGroup(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=placement.workers, use_gpu=placement.on_gpu, resources_per_worker=placement.resources
        ),
        run_config=ray.train.RunConfig(
            name=SCRATCH,
            storage_path=run.path,
            storage_filesystem=run.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=0, controller_failure_limit=0),  # type: ignore[call-arg]
        ),
    ).fit()
    (run / SCRATCH).delete_folder()
