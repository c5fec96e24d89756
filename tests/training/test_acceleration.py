import threading
from importlib.util import find_spec

import pytest
import torch

from pipeline.clustering.step import pseudo_labels
from pipeline.errors import ShortcutFailed
from pipeline.storage import Location
from pipeline.training.acceleration import Acceleration
from pipeline.training.process_group import ProcessGroup
from tests.training.tape import taped
from tests.training.test_loop import same_weights, trainer

CUDA = torch.device("cuda")


def accelerated(dataset, acceleration, **changes):
    job = trainer(dataset, **changes)
    job.acceleration = acceleration
    return job


@pytest.mark.parametrize("recipe", ["prototypes", "deepcluster"])
def test_a_replayed_run_equals_a_plain_one(parts_dataset, recipe):
    plain = trainer(parts_dataset, recipe=recipe, epochs=2).train()
    replayed = accelerated(parts_dataset, Acceleration(taped), recipe=recipe, epochs=2).train()

    assert same_weights(replayed.module.state_dict(), plain.module.state_dict())
    assert [epoch["loss"] for epoch in replayed.history] == [epoch["loss"] for epoch in plain.history]


def test_a_replay_that_keeps_its_random_numbers_is_refused(parts_dataset):
    def frozen(work):
        return lambda: (torch.manual_seed(0), work())

    with pytest.raises(ShortcutFailed, match="differs from a plain one"):
        accelerated(parts_dataset, Acceleration(frozen)).train()


@pytest.mark.skipif(not find_spec("triton") or torch.cuda.is_available(), reason="needs Triton, and no GPU")
def test_kernels_that_cannot_run_are_left_out_with_a_warning(parts_dataset):
    acceleration = Acceleration(kernels=True)
    assert accelerated(parts_dataset, acceleration, epochs=1).train().epoch == 1
    assert not acceleration.in_effect["kernels"]
    assert "without the Triton kernels" in acceleration.warnings[0]


def test_overlapped_clustering_runs_during_training_and_lags_by_one_epoch(parts_dataset):
    found, adopted, trained = [], [], [threading.Event() for _ in range(4)]

    def cluster(request):
        assert request.seed < 2 or trained[request.seed].wait(60)
        found.append(pseudo_labels(request))
        return found[-1]

    def watch(state, steps_done):
        if state.pending is None:
            adopted.append(state.pseudo)
            trained[state.epoch - 1].set()

    job = accelerated(parts_dataset, Acceleration(overlap=True), cluster=cluster, epochs=4)
    job.watch = watch
    job.train()

    assert [id(pseudo) for pseudo in adopted] == [id(found[epoch]) for epoch in (0, 1, 1, 2)]


def test_an_overlapped_run_resumes_exactly(parts_dataset, tmp_path):
    checkpoint = Location.of(tmp_path / "checkpoint")
    unbroken = accelerated(parts_dataset, Acceleration(overlap=True), epochs=4).train()

    def interrupt(state, steps_done):
        if state.epoch == 2 and state.pending:
            raise KeyboardInterrupt

    broken, resumed = (
        accelerated(parts_dataset, Acceleration(overlap=True), checkpoint=checkpoint, epochs=4)
        for _ in range(2)
    )
    broken.watch = interrupt
    with pytest.raises(KeyboardInterrupt):
        broken.train()
    state = resumed.train()

    assert same_weights(state.module.state_dict(), unbroken.module.state_dict())
    assert [epoch["ami"] for epoch in state.history[2:]] == [epoch["ami"] for epoch in unbroken.history[2:]]


@pytest.mark.parametrize(
    ("changes", "accelerate", "expected"),
    [
        ({}, "auto", {"cuda_graph"}),
        ({}, "never", set()),
        ({}, "always", {"cuda_graph", "kernels", "overlap"}),
        ({"epochs": 100_000}, "auto", {"cuda_graph", "kernels", "overlap"}),
        ({"recipe": "deepcluster"}, "always", {"cuda_graph", "kernels"}),
        ({"clusterer": "pic"}, "always", {"kernels", "overlap"}),
        ({"encoder": "monet"}, "always", {"overlap"}),
        ({"loss": "tests.own_code:constant_loss"}, "always", {"kernels", "overlap"}),
        ({"hidden_width": 48}, "always", {"cuda_graph", "overlap"}),
    ],
)
def test_what_a_run_chooses(parts_dataset, monkeypatch, changes, accelerate, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    recipe = trainer(parts_dataset, **changes).recipe

    assert {
        name for name, on in Acceleration.of(recipe, CUDA, accelerate).in_effect.items() if on
    } == expected
    assert Acceleration.of(recipe, recipe.device, accelerate) == Acceleration()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("recipe", ["prototypes", "deepcluster"])
def test_a_gpu_takes_every_shortcut_and_never_waits_inside_an_epoch(parts_dataset, recipe):
    job = trainer(parts_dataset, ProcessGroup(CUDA), recipe=recipe)
    job.acceleration = Acceleration.of(job.recipe, CUDA, "always")
    job.train()
    positions = torch.arange(16, device=CUDA)
    torch.cuda.set_sync_debug_mode("error")
    try:
        job._step(positions, 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")

    assert job.acceleration.in_effect["cuda_graph"] and job.acceleration.in_effect["kernels"]
