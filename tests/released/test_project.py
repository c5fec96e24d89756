"""Everything that a user stored with 0.3.0 opens whole, in a folder that has moved since."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import trimesh

import pipeline
from tests.processes import refused, shapecluster, succeeded
from tests.released.weights import fill_in

SMALL = "points=32", "batch=8", "device=cpu"


@pytest.fixture
def project(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.3.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for file in tmp_path.rglob("*.safetensors"):
        fill_in(file)
    return tmp_path


def read(file):
    return json.loads(file.read_text())


def test_a_finished_run_keeps_its_model_shapes_groups_and_duplicates(project):
    run = pipeline.open_run(project / "runs/finished")
    described = pipeline.load_model(project / "runs/finished").describe(project / "parts/rings/3.stl")
    [stored], [found] = run.duplicates(), run.find_duplicates()

    np.testing.assert_allclose(described[0], read(project / "descriptor.json"), atol=1e-3)
    assert len(run) == len(run.saved_groups()) == 38
    assert (stored.a, stored.b) == (found.a, found.b) == ("bars/3.stl", "bars/turned.stl")
    assert run.search("bars/turned.stl")[0].matches[0].id == "bars/3.stl"


def test_a_finished_run_takes_more_shapes_and_is_scored(project):
    trimesh.creation.capsule(count=[4, 4]).export(project / "more/capsule.stl")

    assert pipeline.add(project / "runs/finished", project / "more").ids == ["capsule.stl"]
    assert len(pipeline.open_run(project / "runs/finished")) == 39
    assert "Retrieval" in succeeded(shapecluster("evaluate", "runs/finished", cwd=project))


def test_a_finished_run_follows_its_moved_sources(project):
    folder = project / "runs/finished"
    before = pipeline.open_run(folder)
    groups = dict(zip(before.table["id"].to_pylist(), before.saved_groups()))
    (project / "parts/bars/3.stl").rename(project / "parts/bars/three.stl")
    (project / "parts/cones/1.stl").unlink()
    (project / "more/balls/ball.stl").unlink()

    changes = pipeline.sync(folder, project / "parts")
    assert (changes.renamed, changes.deleted) == ({"bars/3.stl": "bars/three.stl"}, ["cones/1.stl"])
    assert pipeline.remove(folder, "balls/ball.stl") == 36
    run, groups["bars/three.stl"] = pipeline.open_run(folder), groups["bars/3.stl"]
    assert [(pair.a, pair.b) for pair in run.duplicates()] == [("bars/three.stl", "bars/turned.stl")]
    assert run.saved_groups().tolist() == [groups[id] for id in run.table["id"].to_pylist()]
    assert run.search("bars/turned.stl")[0].matches[0].id == "bars/three.stl"
    assert "Retrieval" in succeeded(shapecluster("evaluate", "runs/finished", cwd=project))


def test_add_restores_a_batch_that_was_deleted(project):
    shutil.rmtree(project / "runs/finished/added/0001")

    assert pipeline.add(project / "runs/finished", project / "more").restored == 2
    assert pipeline.open_run(project / "runs/finished").geometry_store.trouble is None


def test_a_begun_run_resumes_by_its_own_command_and_plan(project):
    command = "train", "sets/parts", "runs/begun", *SMALL
    assert "epochs=7, not 8" in refused(shapecluster(*command, "epochs=8", cwd=project))
    succeeded(shapecluster(*command, "epochs=7", cwd=project))
    metrics = read(project / "runs/begun/metrics.json")
    planned = {"clusters": 6, "view_points": 32, "crop": 0.5, "atlas": 36, "learning_rate": 0.005}

    assert len(metrics["epochs"]) == 7 and planned.items() <= metrics["settings"].items()


def test_a_sweep_keeps_its_finished_runs_and_completes_the_others(project):
    kept = (project / "sweeps/seeds/seed-0/descriptors.parquet").read_bytes()
    shutil.rmtree(project / "sweeps/seeds/seed-1")
    command = "sweep", "sets/parts", "sweeps/seeds", *SMALL, "epochs=1", "seed=0,1"

    assert "2 runs, 1 to train" in succeeded(shapecluster(*command, cwd=project))
    assert (project / "sweeps/seeds/seed-0/descriptors.parquet").read_bytes() == kept
    assert read(project / "sweeps/seeds/seed-1/metrics.json")["settings"]["view_points"] == 32
