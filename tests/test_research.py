"""What a researcher does from Python: their own parts, warm starts, and the encoder as a torch module."""

import json
import os
import re
import shutil
import sys

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import pipeline
from tests import own_code
from tests.processes import ROOT, Program, refused, succeeded, tracked_runs

QUICK = {"epochs": 1, "points": 32, "batch": 16, "atlas": 0}


@pytest.fixture
def train(parts_dataset, tmp_path):
    def train(name="run", **settings):
        return pipeline.train(parts_dataset.location.path, tmp_path / name, settings, track=False)

    return train


@pytest.fixture(scope="module")
def source(parts_dataset):
    return parts_dataset.location.parent / "source"


def test_training_in_process_is_tracked_and_leaves_the_callers_torch_alone(parts_dataset, tmp_path):
    store, random = f"sqlite:///{tmp_path}/mlflow.db", torch.get_rng_state()
    run = pipeline.train(parts_dataset.location.path, tmp_path / "run", QUICK | {"tracking_uri": store})
    [entry] = tracked_runs(store)[1]

    assert torch.equal(torch.get_rng_state(), random)
    assert entry.info.status == "FINISHED" and entry.data.params["temperature"] == "0.3"
    assert entry.data.metrics["map"] == run.metrics["scores"]["map"]["trained"]
    assert (tmp_path / "run/report.html").exists() and len(run.search(0)[0].matches) == 10


def test_an_own_encoder_loss_and_clusterer_train_and_the_model_loads_again(train, source, tmp_path):
    own = {"encoder": own_code.Tiny, "loss": own_code.constant_loss, "clusterer": own_code.by_first_feature}
    run = train(**QUICK, **own)
    [epoch], model = run.metrics["epochs"], pipeline.load_model(tmp_path / "run")
    file = (source / run.table["id"][5].as_py()).path

    assert (epoch["loss"], epoch["clusters"]) == (7, 2)
    assert run.metrics["settings"]["encoder"] == "tests.own_code:Tiny"
    np.testing.assert_allclose(model.describe(file)[0], run.descriptors[5], atol=1e-3)
    assert model.describe_points(file).descriptors.shape[1] == 24


def test_a_loss_that_is_a_class_has_its_parameters_trained(train, monkeypatch):
    made, init = [], own_code.LearnedTemperature.__init__
    monkeypatch.setattr(
        own_code.LearnedTemperature, "__init__", lambda *given: made.append(given[0]) or init(*given)
    )
    train(**QUICK, loss=own_code.LearnedTemperature, temperature=0.5)

    assert 0.4 < made[0].temperature.item() < 0.499


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"augmentation": own_code.blank}, "diverged"),
        ({"clusterer": own_code.one_cluster}, "it found 1"),
        ({"encoder": "tests.own_code:blank"}, "subclass of pipeline.Encoder"),
        ({"encoder": "nowhere:Net"}, "Cannot import nowhere:Net"),
        ({"encoder": "pointnet2"}, "give diffusion, monet, pointnet"),
        ({"clusterer": "dbscan"}, "give kmeans, pic, sinkhorn"),
        ({"loss": lambda *_: 0}, "top level of a file"),
        ({"loss": own_code.constant_loss, "recipe": "deepcluster"}, "has its own"),
        ({"workers": 2}, "ray=True"),
    ],
)
def test_mistakes_are_named(train, settings, cause):
    with pytest.raises(pipeline.UserError, match=cause):
        train(**QUICK, **settings)


def test_a_models_file_cannot_make_its_reader_call_any_function(trained_run, tmp_path):
    model = shutil.copytree(trained_run / "model", tmp_path / "model")
    record = json.loads((model / "model.json").read_text())
    record["settings"]["encoder"] = "builtins:print"
    (model / "model.json").write_text(json.dumps(record))

    with pytest.raises(pipeline.UserError, match="subclass"):
        pipeline.load_model(model)


def test_a_sweep_takes_own_code_from_the_working_directory(parts_dataset, source, tmp_path):
    shutil.copy(own_code.__file__, tmp_path / "mine.py")
    # Unlike `python -m`, the installed command does not look in the working directory by itself.
    command = sys.executable, "-P", "-m", "pipeline"
    grid = "encoder=mine:Tiny", "clusterer=kmeans,mine:by_first_feature", "loss=mine:constant_loss"
    quick = (f"{key}={value}" for key, value in QUICK.items())
    succeeded(Program(*command, "sweep", parts_dataset.location, "out", *grid, *quick, cwd=tmp_path))
    runs = sorted((tmp_path / "out").glob("clusterer-*"))
    epochs = [json.loads((run / "metrics.json").read_text())["epochs"][0] for run in runs]
    search = *command, "search", runs[0], source / parts_dataset.catalogue["id"][0].as_py()

    assert [(epoch["loss"], epoch["clusters"]) for epoch in epochs] == [(7, 7), (7, 2)]
    assert "PYTHONPATH" in refused(Program(*search, cwd=tmp_path))


def test_with_no_epochs_a_model_describes_a_new_folder_as_it_is(trained_run, source, tmp_path):
    shutil.copytree((source / "bolt").path, tmp_path / "bolts")
    pipeline.prepare(tmp_path / "bolts", tmp_path / "dataset")
    run = pipeline.train(
        tmp_path / "dataset", tmp_path / "run", {"init": trained_run, "epochs": 0}, track=False
    )
    files = [tmp_path / "bolts" / id for id in run.table["id"].to_pylist()]

    np.testing.assert_allclose(run.descriptors, pipeline.load_model(trained_run).describe(files), atol=1e-3)
    assert run.metrics["epochs"] == [] and run.search(files[0])[0].matches[0].row == 0


def test_a_warm_start_of_one_epoch_keeps_what_the_model_knows(train, trained_run):
    before, warm = pipeline.open_run(trained_run), train(init=trained_run, epochs=1, seed=1, atlas=0)
    weights = [run.run.model.network.encoder.last.linear.weight for run in (before, warm)]

    assert 0 < (weights[1] - weights[0]).norm() < 0.02 * weights[0].norm()
    assert (
        warm.metrics["scores"]["map"]["trained"] > before.metrics["scores"]["map_encoder"]["trained"] - 0.02
    )
    with pytest.raises(pipeline.UserError, match="pose=aligned cannot start from"):
        train("other", init=trained_run, pose="aligned")


@pytest.mark.parametrize("training", [False, True])
def test_the_encoder_is_a_torch_module_with_gradients(trained_run, source, training):
    model = pipeline.load_model(trained_run)
    files = [(source / id).path for id in pipeline.open_run(trained_run).table["id"].to_pylist()[::24]]
    encoder, clouds, before = (
        model.encoder().train(training),
        model.clouds(files).requires_grad_(),
        model.describe(files),
    )
    features = encoder(clouds)
    (features * torch.randn_like(features)).sum().backward()
    with torch.no_grad():
        turn = torch.tensor(Rotation.random(rng=0).as_matrix(), dtype=torch.float32)
        moved = torch.cat([40 * clouds[..., :3] @ turn + 7, clouds[..., 3:] @ turn], 2)
        assert torch.cosine_similarity(encoder(moved), features).min() > 0.99
        torch.testing.assert_close(encoder(clouds), features, atol=1e-3, rtol=1e-3)
    torch.optim.SGD(encoder.parameters(), 1).step()

    for gradient in (clouds.grad, *(parameter.grad for parameter in encoder.parameters())):
        assert gradient.isfinite().all() and gradient.any()
    np.testing.assert_array_equal(model.describe(files), before)


def test_the_example_of_an_own_encoder_runs_and_its_model_loads_elsewhere(source, tmp_path):
    quick = "samples=128", "epochs=2", "view_points=32", "batch=16"
    script = sys.executable, ROOT / "examples/own_encoder.py"
    assert "map: 0." in succeeded(Program(*script, source, "work", *quick, cwd=tmp_path))
    load = "import pipeline; print(type(pipeline.load_model('work/run').encoder().encoder))"
    path = os.pathsep.join([str(ROOT / "examples"), os.environ.get("PYTHONPATH", "")])
    loaded = succeeded(Program(sys.executable, "-c", load, cwd=tmp_path, env={"PYTHONPATH": path}))
    assert "own_encoder.EdgeConv" in loaded


def test_the_manuals_examples_run(trained_run, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained_run, "runs/parts")
    for family in ("bolt", "nut"):
        shutil.copytree((source / family).path, f"my-parts/{family}")
    shutil.copy(next((tmp_path / "my-parts/nut").iterdir()), "bracket.stl")
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/research.md").read_text(), re.S))
    exec(code.replace('"epochs": 20', '"epochs": 1'), names := {})

    assert names["run"].metrics["settings"]["temperature"] == 0.1
    assert names["features"].shape == (1, 512) and next(names["encoder"].parameters()).grad.any()


def test_the_example_of_fine_tuning_classifies(trained_run, source):
    output = succeeded(Program(sys.executable, ROOT / "examples/fine_tune.py", trained_run, source))
    assert float(re.search(r"other shapes: (.*)", output)[1]) > 0.6  # Chance is one in twelve.
