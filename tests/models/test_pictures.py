"""A small DINOv2 with random weights stands in a folder, so that these tests download nothing."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import pipeline
from pipeline.config import PrepareSettings, Settings
from pipeline.datasets.generated import make_part, randomly_posed
from pipeline.errors import UserError
from pipeline.geometry.renders import renders
from pipeline.geometry.sampling import in_unit_frame, sample
from pipeline.geometry.types import Geometry
from pipeline.workflows.evaluate import scores_of
from tests.image_models import write_image_model
from tests.processes import Program, refused

BF16_ROUNDING = 0.01


@pytest.fixture(scope="module")
def image_model(tmp_path_factory):
    return write_image_model(tmp_path_factory.mktemp("image_model"))


@pytest.fixture(scope="module")
def dataset(few_parts, tmp_path_factory):
    pipeline.prepare(few_parts, folder := tmp_path_factory.mktemp("pictured") / "dataset", {"samples": 512})
    return folder


@pytest.fixture(scope="module")
def best(dataset, image_model):
    settings = Settings.load(Path("best")).model_dump(exclude_unset=True)
    settings |= {"image_model": image_model, "epochs": 2, "batch": 8}
    return pipeline.train(dataset, dataset.parent / "best", settings, track=False)


def pictures_of(shape, pose="any", as_cloud=False):
    drawn = sample(shape, PrepareSettings())
    cloud = Geometry(drawn.points, normals=drawn.normals)
    return renders(cloud if as_cloud else in_unit_frame(shape, drawn, PrepareSettings()), cloud, pose, "z")


@pytest.mark.parametrize("family", ["bolt", "bracket", "gear"])
def test_a_turned_or_mirrored_copy_has_the_same_pictures(family):
    rng = np.random.default_rng(0)
    part = make_part(family, rng)
    copy = randomly_posed(part, rng)
    for other in copy, Geometry(-3 * copy.vertices, copy.faces):
        assert np.abs(pictures_of(other) - pictures_of(part)).mean() < 1e-3
    assert np.abs(pictures_of(copy, "aligned") - pictures_of(part, "aligned")).mean() > 0.02


def test_upright_pictures_overlook_the_heading_alone():
    part = make_part("bracket", np.random.default_rng(0))
    headed, tipped = (
        pictures_of(
            Geometry(part.vertices @ Rotation.from_euler(axis, angle).as_matrix(), part.faces), "upright"
        )
        for axis, angle in (("z", 2), ("x", np.pi))
    )
    assert np.abs(headed - pictures_of(part, "upright")).mean() < 1e-3 < np.abs(tipped - headed).mean() / 10


def test_a_cloud_is_drawn_as_a_closed_surface_with_its_hole_open():
    ring = trimesh.creation.annulus(0.5, 1, 0.1)
    mesh, cloud = (
        pictures_of(Geometry(ring.vertices, ring.faces), "aligned", each)[0] < 0.99 for each in (0, 1)
    )
    assert (mesh & cloud).sum() / (mesh | cloud).sum() > 0.85
    assert not cloud[52:60, 52:60].any()


def test_the_preset_describes_a_query_as_it_did_the_stored_shape(best, dataset, few_parts):
    model, file = pipeline.load_model(best.run.location.path), few_parts / best.table["id"][3].as_py()
    turned = randomly_posed(best.surface(3), np.random.default_rng(0))

    np.testing.assert_allclose(model.describe(file)[0], best.descriptors[3], atol=BF16_ROUNDING)
    assert (model.describe(turned) @ best.descriptors.T).max() > 0.95
    assert np.isfinite(model.describe(turned.vertices)).all()
    stored = sorted(folder.name.partition("-")[0] for folder in (dataset / "operators").iterdir())
    assert stored == ["channels", "faces", "pictures"]


def test_evaluate_scores_the_image_model_and_the_faces_alone(best):
    scores = scores_of(best.run, None, [])["map"]
    assert min(scores["pictures"], scores["faces"]) > 0.3  # Chance is about 0.1.


def test_views_train_a_head_on_the_features_that_are_stored(best, dataset, image_model, few_parts, tmp_path):
    before = sorted((dataset / "operators").rglob("*.parquet"))
    settings = {
        "encoder": "views",
        "image_model": image_model,
        "epochs": 6,
        "batch": 16,
        "learning_rate": 1e-3,
    }
    run = pipeline.train(dataset, tmp_path, settings, track=False)
    losses, model = [epoch["loss"] for epoch in run.metrics["epochs"]], pipeline.load_model(tmp_path)
    file = few_parts / run.table["id"][0].as_py()

    assert losses[-1] < losses[0] and sorted((dataset / "operators").rglob("*.parquet")) == before
    np.testing.assert_allclose(model.describe(file)[0], run.descriptors[0], atol=BF16_ROUNDING)
    with pytest.raises(UserError, match="describes whole shapes"):
        model.describe_points(file)


def test_an_image_model_may_move_but_not_change(best, dataset, image_model, tmp_path):
    indexing = {"init": best.run.location.path, "epochs": 0}
    moved = {"image_model": shutil.copytree(image_model, tmp_path / "moved")}
    again = pipeline.train(dataset, tmp_path / "run", indexing | moved, track=False)
    np.testing.assert_allclose(again.descriptors, best.descriptors, atol=1e-4)

    other = {"image_model": write_image_model(tmp_path / "other", seed=1)}
    with pytest.raises(UserError, match="have the digest"):
        pipeline.train(dataset, tmp_path / "other_run", indexing | other, track=False)


def test_without_the_model_the_preset_fails_before_any_file_is_read(few_parts, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    program = Program(sys.executable, "-m", "pipeline", "run", few_parts, "run", "-c", "best", cwd=tmp_path)
    assert "hf download facebook/dinov2-small" in refused(program)
    assert not (tmp_path / "run/dataset").exists()
