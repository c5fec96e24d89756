"""Trains without Ray in the caller's own process, where a debugger and a notebook's classes work."""

import torch

from pipeline.config import RuntimeSettings, Settings
from pipeline.descriptors import layout
from pipeline.descriptors.codebook import cluster_here
from pipeline.descriptors.run import Run
from pipeline.errors import ShortcutFailed, UserError
from pipeline.locking import sole_writer
from pipeline.runtime.services import open_experiment
from pipeline.runtime.stages import complete
from pipeline.runtime.store import Store
from pipeline.shapes.building import Place
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.operators.sidecars import on_this_machine
from pipeline.storage import Location
from pipeline.tasks.job import run_job
from pipeline.tasks.run_spec import RunSpec
from pipeline.training.cuda import cuda_fault
from pipeline.training.team import Team


def train_in_process(dataset: Place, run: Place, settings: Settings, track: bool = False) -> Run:
    if (settings.workers or 1) > 1:
        raise UserError(f"workers={settings.workers} needs Ray: give ray=True.")
    spec = RunSpec.of(Location.of(run), Dataset.open(dataset), settings).with_settings(
        device=_device(settings)
    )
    experiment = open_experiment(Store.reached(settings, spec.run) if track else None, settings)
    with sole_writer(spec.run) as held:
        spec = spec.holding(held)
        if not layout.is_trained(held):
            spec = spec.with_operators(on_this_machine, lambda phase, done, total: None)
        return complete(spec, _fit, experiment)


def _device(settings: RuntimeSettings) -> str:
    if settings.device == "cpu":
        return "cpu"
    if (fault := cuda_fault()) and settings.device == "cuda":
        raise UserError(f"device=cuda, but {fault}")
    return "cpu" if fault else "cuda"


def _fit(spec: RunSpec) -> None:
    """Leaves the caller's threads and random streams as they were."""
    device, threads = torch.device(spec.settings.device), torch.get_num_threads()
    if device.type == "cuda":
        device = torch.device("cuda", torch.cuda.current_device())
    torch.set_num_threads(spec.settings.threads or threads)
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), torch.enable_grad():
            run_job(spec, Team(device), cluster_here)
    except (
        ShortcutFailed
    ) as error:  # On Ray, new workers would take over. This process may have lost its GPU.
        raise UserError(f"{error} Start Python again, and give accelerate=never.") from error
    finally:
        torch.set_num_threads(threads)
