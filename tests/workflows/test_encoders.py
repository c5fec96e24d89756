"""Each encoder and pooling through a whole run, and on to its uses."""

import csv
import shutil

import numpy as np
import pytest
import trimesh

import pipeline
from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.retrieval.adding import add
from pipeline.runs.run import Run
from pipeline.storage import Location
from pipeline.tasks.run_spec import RunSpec
from pipeline.workflows.evaluate import scores_of
from pipeline.workflows.in_process import train_in_process
from tests.tubes import PROFILES, tube

LINE = np.linspace(0, 1, 300)[:, None] * [1, 0, 0]  # It has no surface to solve on.


def export(geometry, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    trimesh.Trimesh(geometry.vertices, geometry.faces).export(file)


@pytest.fixture(scope="module")
def poses(tmp_path_factory):
    """Five tubes in four poses each, and a line."""
    folder = tmp_path_factory.mktemp("poses")
    for number, profile in enumerate(PROFILES):
        for bend in range(4):
            export(tube(profile, bend), folder / f"source/tube{number}/bend{bend}.ply")
    np.save(folder / "source/tube0/a line.npy", LINE)
    build_dataset(folder / "source", folder / "dataset", Settings(samples=512))
    return folder


def trained(poses, run, **settings):
    return train_in_process(poses / "dataset", run, Settings(epochs=2, batch=8, **settings))


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder": "diffusion"},
        {"encoder": "diffusion", "domain": "cloud", "recipe": "deepcluster"},
        {"encoder": "monet", "pooling": "bag"},
        {"encoder": "monet", "pose": "aligned", "pooling": "mean", "points": 64},
    ],
    ids=str,
)
def test_a_file_is_described_as_its_stored_row_was(poses, tmp_path, settings):
    run = trained(poses, tmp_path, **settings)
    file, row = poses / "source/tube3/bend2.ply", run.table["id"].to_pylist().index("tube3/bend2.ply")
    (result,) = pipeline.Collection.open(tmp_path).search(file)

    np.testing.assert_allclose(
        pipeline.load_model(tmp_path).describe(file)[0], run.descriptors[row], atol=2e-3
    )
    assert result.matches[0].row == row
    if run.metrics["settings"]["domain"] == "surface":
        assert run.metrics["scores"]["map"]["trained"] > 0.95
        assert {match.id[:5] for match in result.matches[:4]} == {"tube3"}


def test_a_shape_that_cannot_be_solved_is_left_out_of_training_and_of_adding(poses, tmp_path):
    run = trained(poses, tmp_path / "run", encoder="diffusion")
    (rejected,) = csv.DictReader((tmp_path / "run/rejected.csv").read_text("utf-8-sig").splitlines())

    assert rejected["id"] == "tube0/a line.npy" and "spectrum" in rejected["reason"]
    assert run.dataset.catalogue["id"].to_pylist() == run.table["id"].to_pylist()
    assert len(run.table) == 20 and "cannot read 1 of the shapes" in " ".join(run.metrics["warnings"])
    rescored = scores_of(run, str(poses / "dataset"), [])
    assert rescored["map"]["trained"] == pytest.approx(run.metrics["scores"]["map"]["trained"])

    export(tube(PROFILES[4], 1.5), tmp_path / "more/new.ply")
    np.save(tmp_path / "more/another line.npy", 2 * LINE)
    addition = add(tmp_path / "run", tmp_path / "more")
    assert addition.ids == ["new.ply"] and [id for id, _ in addition.rejected] == ["another line.npy"]
    assert pipeline.Collection.open(tmp_path / "run").search("new.ply")[0].matches[0].id.startswith("tube4")
    with pytest.raises(UserError, match="spectrum cannot be solved for"):
        pipeline.load_model(tmp_path / "run").describe(LINE)


def test_evaluate_sets_the_baselines_beside_a_run_and_keeps_them(poses, tmp_path):
    shutil.copytree(poses / "dataset", tmp_path / "dataset")
    trained(tmp_path, tmp_path / "run", points=32)
    scores = scores_of(Run.open(tmp_path / "run"), None, [])

    assert min(scores["map"]["shape_dna"], scores["map"]["hks_bag"]) > 0.95
    assert scores["map"]["d2"] < 0.8  # Distances in space change as a tube bends.
    shutil.rmtree(tmp_path / "dataset")
    assert scores_of(Run.open(tmp_path / "run"), None, []) == scores


def test_the_domain_follows_the_data(poses, tmp_path):
    box = trimesh.creation.box()
    for number in range(4):
        export(box + box.copy().apply_translation([2 + number, 0, 0]), tmp_path / f"soups/{number}.stl")
    build_dataset(tmp_path / "soups", tmp_path / "dataset", Settings())

    def domain(folder, **settings):
        dataset = Dataset.open(folder / "dataset")
        return RunSpec.of(Location.of(tmp_path / "run"), dataset, Settings(**settings)).plan.domain

    for encoder in ("monet", "diffusion"):
        assert (domain(poses, encoder=encoder), domain(tmp_path, encoder=encoder)) == ("surface", "cloud")
    assert domain(poses) == domain(poses, encoder="monet", pose="upright") == "cloud"
    with pytest.raises(UserError, match="needs encoder=diffusion or encoder=monet"):
        domain(poses, domain="surface")
