"""The workers' whole job, in process."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.operator_cache import read_shapes
from pipeline.describer import Describer
from pipeline.errors import UserError
from pipeline.geometry.types import Geometry
from pipeline.models.model import Model
from pipeline.runs.run import Run
from pipeline.workflows.evaluate import scores_of
from pipeline.workflows.in_process import train_in_process

QUICK = {"epochs": 2, "points": 32, "batch": 16}


def write_clouds(folder, count, distinct):
    folder.mkdir()
    for number in range(count):
        random = np.random.default_rng(number % distinct)
        np.save(folder / f"{number}.npy", random.random((200, 3)) * random.uniform(1, 5, 3))
    build_dataset(folder, folder.with_name("dataset"), Settings(samples=128))
    return folder.with_name("dataset")


def described(model, dataset):
    return np.concatenate([model.describe(shapes) for _, shapes in read_shapes(dataset, model.operators)])


def test_training_beats_the_untrained_encoder(parts_dataset, tmp_path):
    run = train_in_process(parts_dataset.location, tmp_path, Settings(epochs=20, points=64, batch=32))
    scores = run.metrics["scores"]
    assert scores["map_encoder"]["trained"] > scores["map_encoder"]["untrained"] + 0.05
    assert scores["map"]["trained"] > scores["map"]["untrained"] + 0.03


def test_the_saved_model_gives_the_stored_descriptors_and_groups(trained_run):
    run, table = Run.open(trained_run), pq.read_table(trained_run / "descriptors.parquet")
    again = described(Model.load(trained_run / "model"), run.dataset)

    assert table.column_names == ["id", "descriptor", "cluster", "label", "split"]
    np.testing.assert_allclose(np.linalg.norm(run.descriptors, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(again, np.stack(table["descriptor"].to_pylist()), atol=1e-4)
    assert (again @ run.model.centroids.T).argmax(1).tolist() == table["cluster"].to_pylist()


def test_an_atlas_of_some_shapes_is_saved_and_describes_all(parts_dataset, tmp_path):
    run = train_in_process(parts_dataset.location, tmp_path, Settings(atlas=40, **QUICK))
    again = described(run.model, parts_dataset)

    assert len(run.model.atlas.places) == run.metrics["settings"]["atlas"] == 40
    np.testing.assert_allclose(again, run.descriptors, atol=1e-3)


def test_a_turned_and_resampled_part_gets_nearly_the_same_descriptor(trained_run):
    run, rows = Run.open(trained_run), np.arange(0, 96, 3)
    turns = Rotation.random(len(rows), rng=np.random.default_rng(0)).as_matrix()
    copies = [
        Geometry(one.vertices @ turn, one.faces) for one, turn in zip(run.dataset.surfaces(rows), turns)
    ]
    similarity = (Describer(run.model).describe(copies) * run.descriptors[rows]).sum(1)

    assert np.median(similarity) > 0.98
    assert similarity.min() > 0.9


def test_labels_never_reach_training(parts_dataset, tmp_path):
    ids = parts_dataset.catalogue["id"].to_pylist()
    split = tmp_path / "split.csv"
    split.write_text("id,split\n" + "".join(f"{id},test\n" for id in ids[::3]))
    labelled, unlabelled = (
        (
            train_in_process(
                parts_dataset.location, tmp_path / labels, Settings(labels=labels, split=str(split), **QUICK)
            )
        )
        for labels in ("auto", "none")
    )

    np.testing.assert_array_equal(labelled.descriptors, unlabelled.descriptors)
    assert (len(labelled.descriptors), labelled.metrics["trained_on"]) == (96, 64)
    assert set(unlabelled.metrics["scores"]) == {"copy_top1", "view_agreement", "effective_rank"}
    assert {"map", "svm", "nearest_neighbour"} < set(labelled.metrics["scores"])
    relabelled = scores_of(unlabelled, None, ["labels=folders"])
    stored = labelled.metrics["scores"]["map"]
    assert {scored: relabelled["map"][scored] for scored in stored} == pytest.approx(stored)


def test_the_model_is_the_same_whatever_the_test_shapes_are(tmp_path):
    (split := tmp_path / "split.csv").write_text("id,split\n0.npy,test\n5.npy,test\n")
    dataset, descriptors = write_clouds(tmp_path / "source", count=10, distinct=10), []
    for name in ("before", "after"):
        run = train_in_process(dataset, tmp_path / name, Settings(split=str(split), **QUICK))
        descriptors.append(run.descriptors)
        np.save(tmp_path / "source/5.npy", np.random.default_rng(0).normal(size=(300, 3)))
        build_dataset(tmp_path / "source", dataset, Settings(samples=128))

    assert np.flatnonzero(np.abs(descriptors[0] - descriptors[1]).max(1) > 1e-5).tolist() == [5]


@pytest.mark.parametrize("recipe", ["prototypes", "deepcluster"])
def test_mostly_identical_shapes_get_finite_descriptors_and_a_warning(tmp_path, recipe):
    dataset = write_clouds(tmp_path / "source", count=20, distinct=2)
    run = train_in_process(dataset, tmp_path / "run", Settings(recipe=recipe, **QUICK))

    np.testing.assert_allclose(np.linalg.norm(run.descriptors, axis=1), 1, atol=1e-5)
    assert np.bincount(run.table["cluster"]).tolist() == [10, 10]
    assert any("Only 2 distinct shapes" in warning for warning in run.metrics["warnings"])


def test_a_collapsed_model_is_called_so_and_does_not_look_consistent(parts_dataset, tmp_path):
    settings = Settings(**QUICK | {"epochs": 1, "learning_rate": 100})
    metrics = train_in_process(parts_dataset.location, tmp_path, settings).metrics

    assert "collapsed" in metrics["warnings"][0]
    assert metrics["scores"]["view_agreement"]["trained"] < 0.65  # A healthy model has over 0.8.


def test_a_setting_that_only_prepare_can_change_is_refused(parts_dataset, tmp_path):
    with pytest.raises(UserError, match="prepared with units=mm"):
        train_in_process(parts_dataset.location, tmp_path, Settings(units="in"))


def test_a_run_finds_its_data_set_after_both_have_moved(tmp_path):
    (tmp_path / "old").mkdir()
    train_in_process(write_clouds(tmp_path / "old/source", 8, 8), tmp_path / "old/run", Settings(**QUICK))
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert Run.open(moved / "run").dataset.location.path == str(moved / "dataset")


def test_all_identical_shapes_are_refused(tmp_path):
    with pytest.raises(UserError, match="1 distinct shape"):
        train_in_process(write_clouds(tmp_path / "source", count=9, distinct=1), tmp_path / "run", Settings())


@pytest.mark.parametrize(
    ("file", "load"), [("run.json", Run.open), ("model/model.json", lambda run: Run.open(run).model)]
)
def test_a_later_format_is_refused(trained_run, tmp_path, file, load):
    run = shutil.copytree(trained_run, tmp_path / "run")
    (run / file).write_text(json.dumps(json.loads((run / file).read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="format version 99"):
        load(run)
