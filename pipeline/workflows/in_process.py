"""Trains without Ray in the caller's own process, where a debugger and a notebook's classes work."""

import torch

from pipeline.backends.mlflow.store import Store
from pipeline.config import RuntimeSettings, Settings
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import on_this_machine
from pipeline.datasets.progress import no_progress
from pipeline.errors import ShortcutFailed, UserError
from pipeline.locking import sole_writer
from pipeline.models.codebook import cluster_here
from pipeline.runs import layout
from pipeline.runs.run import Run
from pipeline.storage import Location, PathLike
from pipeline.tasks.job import run_job
from pipeline.tasks.run_spec import RunSpec
from pipeline.training.cuda import cuda_fault
from pipeline.training.process_group import ProcessGroup
from pipeline.workflows.services import open_experiment
from pipeline.workflows.stages import complete


def train_in_process(dataset: PathLike, run: PathLike, settings: Settings, track: bool = False) -> Run:
    if (settings.workers or 1) > 1:
        raise UserError(f"workers={settings.workers} needs Ray: give ray=True.")
    spec = RunSpec.of(Location.of(run), Dataset.open(dataset), settings).with_settings(
        device=_device(settings)
    )
    experiment = open_experiment(Store.reached(settings, spec.run) if track else None, settings)
    with sole_writer(spec.run) as held:
        spec = spec.holding(held)
        if not layout.is_trained(held):
            spec = spec.with_operators(on_this_machine, no_progress)
        return complete(spec, _fit, experiment)


def _device(settings: RuntimeSettings) -> str:
    if settings.device == "cpu":
        return "cpu"
    if (fault := cuda_fault()) and settings.device == "cuda":
        raise UserError(f"device=cuda, but {fault}")
    return "cpu" if fault else "cuda"


def _fit(spec: RunSpec) -> None:
    """Runs the job, and leaves the caller's thread count and random streams as they were."""
    device, threads = torch.device(spec.settings.device), torch.get_num_threads()
    if device.type == "cuda":
        device = torch.device("cuda", torch.cuda.current_device())
    torch.set_num_threads(spec.settings.threads or threads)
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), torch.enable_grad():
            run_job(spec, ProcessGroup(device), cluster_here)
    except ShortcutFailed as error:
        # On Ray, new workers would take over. This process may have lost its GPU.
        raise UserError(f"{error} Start Python again, and give accelerate=never.") from error
    finally:
        torch.set_num_threads(threads)
