"""Carries out an assignment on Ray Train, going on from the checkpoint when a worker or node is lost."""

import logging
from dataclasses import dataclass

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from pipeline.errors import UserError
from pipeline.runtime.actor import clustering_actor
from pipeline.runtime.assignment import Assignment
from pipeline.runtime.placement import GPU_OF_WORKER, Placement
from pipeline.runtime.worker import work

SCRATCH = ".ray-train"


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see a node's other cards.


@dataclass
class _OwnProcessGroup(BackendConfig):
    """The workers set up torch.distributed themselves, so neither driver nor controller imports torch."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


def live_nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def fit(assignment: Assignment) -> None:
    """Ray must be up. Restarts are made here, not by Ray Train, which would also retry a user's mistake."""
    settings = assignment.settings
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    for attempt in range(settings.restarts + 1):
        placement = Placement.of(settings, live_nodes(), shrink=attempt > 0)
        if placement.workers > assignment.plan.shapes:
            raise UserError(f"{assignment.plan.shapes} shapes are too few for workers={placement.workers}.")
        try:
            return _fit_once(assignment, placement)
        except (ray.train.TrainingFailedError, ray.exceptions.RayError) as error:
            causes = list(getattr(error, "worker_failures", {}).values()) or [error]
            if mistakes := [cause for cause in causes if isinstance(cause, UserError)]:
                raise UserError(str(mistakes[0])) from None
    raise UserError(
        f"Training failed {settings.restarts + 1} times, last with: {str(causes[0]).strip()}\n"
        "The same command resumes from the last checkpoint."
    )


def _fit_once(assignment: Assignment, placement: Placement) -> None:
    run = assignment.run
    (run / SCRATCH).delete_folder()
    resources = {"CPU": placement.cpus} | ({"GPU": GPU_OF_WORKER} if placement.on_gpu else {})
    with clustering_actor(assignment.settings.clusterer, placement) as cluster:
        DataParallelTrainer(
            work,
            train_loop_config={"assignment": ray.put(assignment), "placement": placement, "cluster": cluster},
            backend_config=_OwnProcessGroup(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=placement.workers, use_gpu=placement.on_gpu, resources_per_worker=resources
            ),
            run_config=ray.train.RunConfig(
                name=SCRATCH,
                storage_path=run.path,
                storage_filesystem=run.filesystem,
                failure_config=ray.train.FailureConfig(max_failures=0, controller_failure_limit=0),
            ),
        ).fit()
    (run / SCRATCH).delete_folder()
