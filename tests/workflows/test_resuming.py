"""What a begun run holds to, in process. test_faults.py kills real workers."""

import shutil

import numpy as np
import pytest

from pipeline.clustering.step import pseudo_labels
from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.models.settings import RECIPE_DEFAULTS
from pipeline.runs.layout import CHECKPOINT
from pipeline.runs.record import RunRecord
from pipeline.runs.run import Run
from pipeline.storage import Location
from pipeline.tasks.correspondence import CorrespondenceTask
from pipeline.tasks.given import begun_with
from pipeline.tasks.run_spec import RunSpec
from pipeline.tasks.task import Task
from pipeline.workflows.in_process import train_in_process


def begin(spec):
    spec.write_record()
    (spec.run / CHECKPOINT).write_bytes(b"")


def resumed(dataset, run, settings):
    """Stopped before the last of three epochs, then run again."""
    settings, seeds = settings.model_copy(update={"checkpoint_seconds": 0}), []

    def stop_once(request):
        seeds.append(request.seed)
        if seeds == [0, 1, 2]:
            raise KeyboardInterrupt
        return pseudo_labels(request)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline.workflows.in_process.cluster_here", stop_once)
        with pytest.raises(KeyboardInterrupt):
            train_in_process(dataset, run, settings)
        train_in_process(dataset, run, settings)
    assert seeds[3] == 2  # It did not start again.
    return Run.open(run)


@pytest.fixture
def unscored(monkeypatch):
    for task in (Task, CorrespondenceTask):
        monkeypatch.setattr(task, "scores", lambda *_: ({}, []))


def test_pic_resumes_to_the_descriptors_of_an_unbroken_run(tiny_dataset, tmp_path, unscored):
    settings = Settings(clusterer="pic", epochs=3, points=24, batch=8)
    unbroken = train_in_process(tiny_dataset, tmp_path / "unbroken", settings)
    run = resumed(tiny_dataset, tmp_path / "run", settings)

    np.testing.assert_array_equal(run.descriptors, unbroken.descriptors)
    assert run.table.equals(unbroken.table)


def test_correspondence_resumes_to_the_descriptors_of_an_unbroken_run(
    matching_run, tmp_path, monkeypatch, unscored
):
    monkeypatch.setattr("pipeline.tasks.correspondence.PAIRS_IN_EPOCH", 4)
    dataset = shutil.copytree(matching_run / "dataset", tmp_path / "dataset")
    settings = Settings(recipe="correspondence", epochs=3, points=64)
    unbroken = train_in_process(dataset, tmp_path / "unbroken", settings)

    np.testing.assert_array_equal(
        resumed(dataset, tmp_path / "run", settings).descriptors, unbroken.descriptors
    )


def test_another_split_is_refused(tiny_dataset, tmp_path):
    run, dataset = Location.of(tmp_path / "run"), Dataset.open(tiny_dataset)
    begin(RunSpec.of(run, dataset, Settings()))
    (tmp_path / "split.csv").write_text(f"id,split\n{dataset.catalogue['id'][3]},test\n")
    settings = Settings(split=str(tmp_path / "split.csv"))

    with pytest.raises(UserError, match="another split"):
        RunSpec.of(run, dataset, settings)


def test_another_setting_is_refused_by_name(tiny_dataset, tmp_path):
    run = Location.of(tmp_path)
    begin(RunSpec.of(run, Dataset.open(tiny_dataset), Settings(epochs=2)))

    assert begun_with(run, Settings(epochs=2, workers=3))
    with pytest.raises(UserError, match=r"epochs=2, not unset.*resume"):
        begun_with(run, Settings())


def test_shapes_that_were_left_out_stay_out(tiny_dataset, tmp_path):
    run, dataset = Location.of(tmp_path), Dataset.open(tiny_dataset)
    first, *others = dataset.catalogue["id"].to_pylist()
    begin(RunSpec.of(run, dataset, Settings()).without({first: "the solver crashed"}))
    again = RunSpec.of(run, dataset, Settings())

    assert again.table["id"].to_pylist() == again.dataset.catalogue["id"].to_pylist() == others
    assert again.plan.shapes == len(again.rows) == len(others)


def test_a_begun_run_never_plans_again(parts_dataset, tmp_path, monkeypatch):
    def planned(name):
        return RunSpec.of(Location.of(tmp_path / name), parts_dataset, Settings(encoder="monet"))

    begin(first := planned("begun"))
    monkeypatch.setattr("pipeline.tasks.planning.BATCH", 10)
    monkeypatch.setattr("pipeline.datasets.domains.MACHINED", 2)
    monkeypatch.setitem(RECIPE_DEFAULTS["prototypes"], "temperature", 1)

    assert planned("begun").plan == first.plan
    assert (planned("new").plan.batch, planned("new").plan.temperature) == (10, 1)


def test_a_setting_may_be_given_as_it_was_planned(parts_dataset, tmp_path):
    begin(spec := RunSpec.of(Location.of(tmp_path), parts_dataset, Settings()))

    assert begun_with(spec.run, Settings(epochs=spec.plan.epochs, view_points=128))
    with pytest.raises(UserError, match=r"temperature=0\.3, not 0\.1"):
        begun_with(spec.run, Settings(temperature=0.1))


def test_a_run_on_graphs_resumes_any_number_of_times(tmp_path):
    (tmp_path / "rings").mkdir()
    for size in range(5, 9):
        (tmp_path / f"rings/{size}.edges").write_text("".join(f"{i} {(i + 1) % size}\n" for i in range(size)))
    build_dataset(tmp_path / "rings", tmp_path / "dataset", Settings())
    run, dataset = Location.of(tmp_path / "run"), Dataset.open(tmp_path / "dataset")
    begin(RunSpec.of(run, dataset, Settings()))
    first = RunRecord.read(run)

    for settings in (Settings(), Settings(encoder="monet")):
        assert RunSpec.of(run, dataset, settings).write_record() == first


def test_another_seed_of_a_sweep_takes_the_plan_of_one_that_has_begun(parts_dataset, tmp_path, monkeypatch):
    begin(first := RunSpec.of(Location.of(tmp_path / "0"), parts_dataset, Settings(seed=0)))
    monkeypatch.setattr("pipeline.tasks.planning.LANDMARKS", 0)
    second = RunSpec.of(
        Location.of(tmp_path / "1"), parts_dataset, Settings(seed=1), RunRecord.read(first.run)
    )

    assert second.plan == first.plan.model_copy(update={"seed": 1}) and second.plan.atlas == 96
