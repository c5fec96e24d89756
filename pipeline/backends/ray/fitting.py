"""Runs the workers' job on Ray Train, going on from the checkpoint when a worker or node is lost."""

import errno
import logging
import threading
import time
from dataclasses import dataclass

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig

from pipeline.backends.ray import internals
from pipeline.backends.ray.autoscaling import awaited_placement
from pipeline.backends.ray.nodes import forget_lost_nodes, on_node
from pipeline.backends.ray.placement import NoCuda, Placement
from pipeline.backends.ray.worker import work
from pipeline.errors import ShortcutFailed, UserError
from pipeline.tasks.run_spec import RunSpec

JOB = "pipeline.tasks.job:run_job"
SCRATCH = ".ray-train"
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


def fit(spec: RunSpec, job: str = JOB) -> None:
    """Runs the job on Ray Train's workers. Ray must be up.

    The `job` is given by name, because it imports torch and the driver does not.
    """
    try:
        _fit_with_restarts(spec, job)
    except NoCuda as error:
        if spec.settings.device == "cuda":
            raise
        log.warning(f"{error} Training on the CPU.")
        fit(spec.with_settings(device="cpu"), job)
    except ShortcutFailed as error:
        log.warning(f"{error} Going on with accelerate=never, which is slower.")
        fit(spec.with_settings(accelerate="never"), job)


def fit_until(spec: RunSpec, stopping: threading.Event) -> None:
    """Runs `fit` for a thread, which Ctrl-C cannot reach, in a Ray task that `stopping` cancels."""
    task = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=on_node())(fit).remote(spec)
    while not ray.wait([task], timeout=0.2)[0]:
        if stopping.is_set():
            ray.cancel(task, force=True)
            raise KeyboardInterrupt
    try:
        ray.get(task)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None


def _fit_with_restarts(spec: RunSpec, job: str) -> None:
    """Restarts failed workers here, because Ray Train would also retry a user's mistake."""
    settings = spec.settings
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    placement, failures = awaited_placement(settings), 0
    while True:
        try:
            return _fit_when_free(spec, job, placement)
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
    """Returns the cause of a failure that a restart may mend, and raises any other."""
    causes = internals.worker_failures(error) or [error]
    for cause in causes:
        for kind in (NoCuda, ShortcutFailed, UserError):
            if isinstance(cause, kind):
                raise kind(str(cause)) from None
        if "CUDA out of memory" in str(cause):
            raise UserError(
                "The GPU ran out of memory: train in a new folder with a lower batch or view_points."
            ) from None
        if isinstance(cause, OSError) and cause.errno in NO_ROOM_TO_WRITE:
            raise _given_up(f"There is no room to write: {cause}") from None
        if isinstance(cause, (*BUGS, PermissionError)):
            raise _given_up(f"Training failed: {type(cause).__name__}: {cause}") from None
    # When one worker fails, the others' collectives raise RuntimeError.
    first = min(causes, key=lambda cause: isinstance(cause, RuntimeError))
    if isinstance(internals.failed_health_check(first), ray.exceptions.RayActorError):
        return "a worker was killed, by lack of memory or with its node, or it crashed."
    return f"{type(first).__name__}: {first}"


def _fit_when_free(spec: RunSpec, job: str, placement: Placement) -> None:
    deadline = time.monotonic() + SECONDS_IN_QUEUE
    while time.monotonic() < deadline:
        try:
            return _fit_once(spec, job, placement)
        except ray.train.ControllerError as error:
            if not internals.is_startup_timeout(error):
                raise
        placement = awaited_placement(spec.settings, shrink=True)
        log.warning(f"Waiting for other jobs to free {placement}.")
    raise _given_up("Other jobs held the cluster for an hour. Lower workers or threads, or add nodes.")


def _fit_once(spec: RunSpec, job: str, placement: Placement) -> None:
    if placement.workers > spec.plan.shapes:
        raise UserError(f"{spec.plan.shapes} shapes are too few for workers={placement.workers}.")
    run = spec.run
    (run / SCRATCH).delete_folder()
    internals.lean_trainer()(
        work,
        train_loop_config={"spec": ray.put(spec), "job": job, "placement": placement},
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
