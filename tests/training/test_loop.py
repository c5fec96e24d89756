import numpy as np
import pytest
import torch
import torch.distributed as dist

from pipeline.clustering.step import pseudo_labels
from pipeline.config import Settings
from pipeline.errors import UserError
from pipeline.models.model import Model
from pipeline.storage import Location
from pipeline.tasks.task import Task
from pipeline.training.loop import Trainer
from pipeline.training.process_group import ProcessGroup
from pipeline.training.recipes import RECIPES
from pipeline.training.step import cuda_graph
from tests.training.tape import taped

ALONE = ProcessGroup(torch.device("cpu"))
ROWS = np.arange(95)  # Odd, so that two workers hold unequal shares.


def trainer(dataset, process_group=ALONE, cluster=pseudo_labels, checkpoint=None, **changes):
    settings = Settings(**{"epochs": 3, "points": 24, "batch": 16} | changes)
    plan = Task().plan(settings, dataset, ROWS)
    model = Model(plan, dataset.settings).to(process_group.device)
    recipe = Task().recipe(model, plan, dataset, ROWS, process_group.share(len(ROWS)))
    return Trainer(recipe, process_group, cluster, checkpoint)


def same_weights(a, b):
    return all(torch.equal(a[name], b[name]) for name in a)


@pytest.mark.parametrize("recipe", RECIPES)
def test_an_interrupted_run_ends_with_the_weights_of_an_unbroken_one(parts_dataset, tmp_path, recipe):
    checkpoint = Location.of(tmp_path / "checkpoint")
    unbroken = trainer(parts_dataset, recipe=recipe).train()

    def fail_in_last_epoch(request):
        if request.seed == 2:
            raise KeyboardInterrupt
        return pseudo_labels(request)

    with pytest.raises(KeyboardInterrupt):
        trainer(parts_dataset, cluster=fail_in_last_epoch, checkpoint=checkpoint, recipe=recipe).train()
    requests = []
    resumed = trainer(
        parts_dataset,
        cluster=lambda request: requests.append(request) or pseudo_labels(request),
        checkpoint=checkpoint,
        recipe=recipe,
    ).train()

    assert len(requests) == 1
    assert same_weights(resumed.module.state_dict(), unbroken.module.state_dict())
    assert [epoch["loss"] for epoch in resumed.history] == [epoch["loss"] for epoch in unbroken.history]


def test_the_seed_matters(parts_dataset):
    first, second = (trainer(parts_dataset, epochs=1, seed=seed).train() for seed in (0, 1))
    assert first.history[0]["loss"] != second.history[0]["loss"]


def test_deepcluster_whitens_and_starts_each_epoch_with_a_new_classifier(parts_dataset):
    requests, starts = [], []
    job = trainer(
        parts_dataset,
        cluster=lambda request: requests.append(request) or pseudo_labels(request),
        recipe="deepcluster",
    )
    job.recipe.register_forward_pre_hook(
        lambda recipe, _: starts.append(float(recipe.classifier.bias.detach().abs().sum()))
    )
    job.train()

    assert [(request.whiten, request.features.shape) for request in requests] == [(True, (95, 256))] * 3
    assert [step for step, size in enumerate(starts) if size == 0] == [0, 10, 20]


def test_a_nan_loss_stops_the_run_and_names_the_cure(parts_dataset):
    with pytest.raises(UserError, match=r"diverged.*learning_rate"):
        trainer(parts_dataset, learning_rate=1e30).train()


def _one_of_two(rank, dataset, folder, on_gpu):
    torch.set_num_threads(1)
    device = torch.device("cuda", rank) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo", f"file://{folder}/store", rank=rank, world_size=2)
    process_group = ProcessGroup(device, rank, 2, dist.barrier)
    rows = torch.from_numpy(process_group.share(1001))
    result = {"gathered": torch.from_numpy(process_group.gather(rows[:, None], 1001))}
    for attempt, recipe in enumerate(("prototypes", "prototypes", "deepcluster")):
        job = trainer(dataset, process_group, recipe=recipe, epochs=2)
        if attempt == 1:  # The repeat is replayed.
            job.acceleration.recorder = cuda_graph if on_gpu else taped
        state = job.train()
        result[attempt] = {"labels": torch.tensor(state.pseudo.labels[0]), **state.module.state_dict()}
    torch.save(result, folder / f"{rank}.pt")


@pytest.mark.parametrize(
    "on_gpu",
    [
        False,
        pytest.param(True, marks=pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")),
    ],
)
def test_two_workers_label_every_row_end_alike_and_repeat(parts_dataset, tmp_path, on_gpu):
    torch.multiprocessing.spawn(_one_of_two, (parts_dataset, tmp_path, on_gpu), nprocs=2)
    first, second = (torch.load(tmp_path / f"{rank}.pt", map_location="cpu") for rank in range(2))

    assert first["gathered"].flatten().tolist() == list(range(1001))
    assert len(first[0]["labels"]) == len(ROWS)
    assert same_weights(first[0], second[0])
    assert same_weights(first[2], second[2])
    assert on_gpu or same_weights(first[0], first[1])
