"""Whole epochs for `benchmarks.pointnet`: the workers' own loop, with the shortcuts of a long run."""

import time

import numpy as np
import torch

from benchmarks.plain_pointnet import PUBLISHED
from pipeline.config import MethodSettings, Settings
from pipeline.datasets.dataset import Dataset
from pipeline.formats.dataset_files import MANIFEST
from pipeline.models.model import Model
from pipeline.storage import Location
from pipeline.tasks.run_spec import RunSpec
from pipeline.tasks.task import Task
from pipeline.training.acceleration import Acceleration
from pipeline.training.loop import Trainer
from pipeline.training.process_group import ProcessGroup
from pipeline.workflows.prepare import prepare

WARMING, WATCHED = 3, 5  # epochs


def training_shapes(folder, scratch, count):
    if not (folder / MANIFEST).exists():
        prepare(folder, folder := scratch / "dataset", Settings(meshes=False))
    dataset = Dataset.open(folder)
    rows = RunSpec.of(Location.of(scratch), dataset, Settings()).rows
    return dataset.subset(np.sort(np.random.default_rng(0).permutation(rows)[:count]))


def job_of(dataset, device, cluster, **changes):
    rows = np.arange(len(dataset))
    plan = Task().plan(MethodSettings(**PUBLISHED, view_points=160, atlas=0, **changes), dataset, rows)
    recipe = Task().recipe(Model(plan, dataset.settings).to(device), plan, dataset, rows, rows)
    return Trainer(
        recipe, ProcessGroup(device), cluster, acceleration=Acceleration.of(recipe, device, "always")
    )


def busy_milliseconds(job_with):
    """An epoch's, and its kernels'. The profiler slows the host, so the two come from different epochs."""
    job, ends = job_with(epochs=WARMING + 2 * WATCHED), []
    profiler = torch.profiler.profile()

    def watch(state, steps_done):
        if state.pending is None:
            ends.append(time.perf_counter())
            if state.epoch == WARMING + WATCHED:
                profiler.start()

    job.watch = watch
    job.train()
    profiler.stop()
    kernels = (event for event in profiler.events() if event.device_type == torch.profiler.DeviceType.CUDA)
    busy = sum(event.time_range.elapsed_us() for event in kernels) / 1e6
    return 1000 * (ends[WARMING + WATCHED - 1] - ends[WARMING - 1]) / WATCHED, 1000 * busy / WATCHED
