"""What a begun run holds to, in process. test_faults.py kills real workers."""

import shutil

import numpy as np
import pytest

from pipeline.clustering.step import pseudo_labels
from pipeline.config import Settings
from pipeline.descriptors.run import RECORD, Run
from pipeline.errors import UserError
from pipeline.runtime.assignment import CHECKPOINT, Assignment
from pipeline.runtime.record import begun_with, record_of
from pipeline.runtime.sweep.grid import trials_of
from pipeline.runtime.sweep.running import comparable
from pipeline.shapes.building import build_dataset
from pipeline.shapes.dataset import Dataset
from pipeline.storage import Location
from tests.in_process import train_in_process


def begin(assignment):
    (assignment.run / RECORD).write_json(record_of(assignment, None))
    (assignment.run / CHECKPOINT).write_bytes(b"")


def resumed(dataset, run, settings):
    """Stopped before the last of three epochs, then run again."""
    settings, seeds = settings.model_copy(update={"checkpoint_seconds": 0}), []

    def stop_once(request):
        seeds.append(request.seed)
        if seeds == [0, 1, 2]:
            raise KeyboardInterrupt
        return pseudo_labels(request)

    with pytest.raises(KeyboardInterrupt):
        train_in_process(dataset, run, settings, stop_once)
    train_in_process(dataset, run, settings, stop_once)
    assert seeds[3] == 2  # It did not start again.
    return Run.open(run)


@pytest.fixture
def unscored(monkeypatch):
    monkeypatch.setattr("pipeline.runtime.phases.evaluate", lambda *_: {})
    monkeypatch.setattr("pipeline.runtime.phases.correspondence_scores", lambda *_: ({}, []))


def test_pic_resumes_to_the_descriptors_of_an_unbroken_run(tiny_dataset, tmp_path, unscored):
    settings = Settings(clusterer="pic", epochs=3, points=24, batch=8)
    unbroken = Run.open(train_in_process(tiny_dataset, tmp_path / "unbroken", settings))
    run = resumed(tiny_dataset, tmp_path / "run", settings)

    np.testing.assert_array_equal(run.descriptors, unbroken.descriptors)
    assert run.table.equals(unbroken.table)


def test_correspondence_resumes_to_the_descriptors_of_an_unbroken_run(
    matching_run, tmp_path, monkeypatch, unscored
):
    monkeypatch.setattr("pipeline.training.plan.PAIRS_IN_EPOCH", 4)
    dataset = shutil.copytree(matching_run / "dataset", tmp_path / "dataset")
    settings = Settings(recipe="correspondence", epochs=3, points=64)
    unbroken = Run.open(train_in_process(dataset, tmp_path / "unbroken", settings))

    np.testing.assert_array_equal(
        resumed(dataset, tmp_path / "run", settings).descriptors, unbroken.descriptors
    )


def test_another_split_is_refused(tiny_dataset, tmp_path):
    run, dataset = Location.of(tmp_path / "run"), Dataset.open(tiny_dataset)
    begin(Assignment.of(run, dataset, Settings()))
    (tmp_path / "split.csv").write_text(f"id,split\n{dataset.catalogue['id'][3]},test\n")
    settings = Settings(split=str(tmp_path / "split.csv"))

    with pytest.raises(UserError, match="another split"):
        record_of(Assignment.of(run, dataset, settings), begun_with(run, settings))


def test_another_setting_is_refused_by_name(tiny_dataset, tmp_path):
    run = Location.of(tmp_path)
    begin(Assignment.of(run, Dataset.open(tiny_dataset), Settings(epochs=2)))

    assert begun_with(run, Settings(epochs=2, workers=3))
    with pytest.raises(UserError, match=r"epochs=2, not unset.*resume"):
        begun_with(run, Settings())


def test_shapes_that_were_left_out_stay_out(tiny_dataset, tmp_path):
    run, dataset = Location.of(tmp_path), Dataset.open(tiny_dataset)
    first, *others = dataset.catalogue["id"].to_pylist()
    begin(Assignment.of(run, dataset, Settings()).without({first: "the solver crashed"}))
    again = Assignment.of(run, dataset, Settings())

    assert again.table["id"].to_pylist() == again.dataset.catalogue["id"].to_pylist() == others
    assert again.plan.shapes == len(again.rows) == len(others)


def test_a_run_keeps_its_domain_and_one_that_records_none_was_on_surfaces(parts_dataset, tmp_path):
    def assigned():
        return Assignment.of(Location.of(tmp_path), parts_dataset, Settings(encoder="monet"))

    begin(assigned())
    assert assigned().method.domain == "cloud"
    record = Run(Location.of(tmp_path)).record
    del record["domain"]
    for _ in range(2):
        (assigned().run / RECORD).write_json(record)
        assert assigned().method.domain == "surface"
        record = record_of(assigned(), record)


def test_a_run_that_records_no_atlas_goes_on_without_one(parts_dataset, tmp_path):
    def assigned():
        return Assignment.of(Location.of(tmp_path), parts_dataset, Settings())

    begin(assigned())
    assert assigned().plan.landmarks == 96
    record = Run(Location.of(tmp_path)).record
    del record["landmarks"], record["settings"]["atlas"]
    for _ in range(2):
        (assigned().run / RECORD).write_json(record)
        assert assigned().plan.landmarks == 0
        record = record_of(assigned(), begun_with(assigned().run, Settings()))


def test_a_run_on_graphs_resumes_any_number_of_times(tmp_path):
    (tmp_path / "rings").mkdir()
    for size in range(5, 9):
        (tmp_path / f"rings/{size}.edges").write_text("".join(f"{i} {(i + 1) % size}\n" for i in range(size)))
    build_dataset(tmp_path / "rings", tmp_path / "dataset", Settings())
    run, dataset = Location.of(tmp_path / "run"), Dataset.open(tmp_path / "dataset")
    begin(Assignment.of(run, dataset, Settings()))
    first = Run(run).record

    assert record_of(Assignment.of(run, dataset, Settings()), begun_with(run, Settings())) == first


def test_new_runs_of_a_sweep_get_no_atlas_beside_one_that_records_none(parts_dataset, tmp_path):
    out, trials = Location.of(tmp_path), trials_of(None, ["seed=0,1"])
    begin(Assignment.of(out / trials[0].name, parts_dataset, trials[0].settings))
    assert comparable(out, trials) == trials
    record = Run(out / trials[0].name).record
    del record["landmarks"]
    (out / trials[0].name / RECORD).write_json(record)

    assert [trial.settings.atlas for trial in comparable(out, trials)] == [None, 0]
    asked = trials_of(None, ["seed=0,1", "atlas=4096"])
    assert comparable(out, asked) == asked
