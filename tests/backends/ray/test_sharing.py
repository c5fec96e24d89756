"""What is refused without a cluster. test_jobs.py has the rest."""

import pytest

from pipeline.backends.mlflow.store import Store
from pipeline.config import Settings
from pipeline.errors import UserError
from pipeline.storage import Location
from pipeline.workflows.changing import labour_for
from pipeline.workflows.prepare import prepare
from pipeline.workflows.sweep.grid import trials_of
from pipeline.workflows.sweep.running import sweep
from pipeline.workflows.train import run_all, train
from tests.processes import free_port, refused, shapecluster


@pytest.fixture
def job_folder(tmp_path, monkeypatch):
    folder = tmp_path / "session/runtime_resources/working_dir_files/_ray_pkg_0"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


def test_no_command_writes_into_a_jobs_folder(job_folder, few_parts, tiny_dataset):
    for command in (
        lambda: prepare(few_parts, "out", Settings()),
        lambda: run_all(few_parts, "out", Settings(), prepare, print),
        lambda: train(tiny_dataset, "out", Settings(), print),
        lambda: sweep(tiny_dataset, "out", trials_of(None, ["seed=0,1"]), print),
        lambda: labour_for("out", few_parts, print).__enter__(),
    ):
        with pytest.raises(UserError, match="would vanish"):
            command()
    assert not list(job_folder.iterdir())


def test_in_a_job_the_default_store_goes_beside_the_run(job_folder, tmp_path):
    assert (
        Store.of(Settings(), Location.of(tmp_path / "runs/a")).uri == f"sqlite:///{tmp_path}/runs/mlflow.db"
    )


@pytest.mark.parametrize(("uri", "run"), [(None, "s3://bucket/run"), ("sqlite:///mine.db", "/runs/a")])
def test_in_a_job_a_store_with_nowhere_to_last_is_refused(job_folder, uri, run):
    with pytest.raises(UserError, match="vanish"):
        Store.of(Settings(tracking_uri=uri), Location.of(run))


@pytest.mark.parametrize(("scheme", "advice"), [("", "Cannot join"), ("http://", "ray job submit")])
def test_an_address_that_cannot_be_joined_is_an_error(scheme, advice, few_parts, tmp_path):
    env = {"RAY_ADDRESS": f"{scheme}127.0.0.1:{free_port()}"}
    assert advice in refused(shapecluster("prepare", few_parts, "set", cwd=tmp_path, env=env))
