"""The main job by the command line: embedded Ray, two workers, the actor and MLflow."""

import ipaddress
import json
import shutil
import socket
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from pipeline.retrieval.changing.reading import describe_here
from pipeline.runs.run import Run
from tests.processes import (
    ACTOR,
    TINY,
    WORKER,
    free_port,
    logged_epochs,
    refused,
    shapecluster,
    succeeded,
    tracked_runs,
    until,
)

EPOCHS = 3
COMMAND = ("run", "parts", "run", *TINY, f"epochs={EPOCHS}", "workers=2", "device=cpu")
PER_EPOCH = ("loss", "entropy", "repaired", "effective_rank", "shapes_per_second", "seconds_cluster")


@pytest.fixture(scope="module")
def job(few_parts, tmp_path_factory):
    """One run, and what was seen of it from outside."""
    folder = tmp_path_factory.mktemp("job")
    shutil.copytree(few_parts, folder / "parts")
    (folder / "parts/bolt/broken.stl").write_text("solid nothing")
    seen = SimpleNamespace(folder=folder, run=folder / "run", addresses=set(), workers=set(), actors=set())

    def look():
        seen.workers |= set(command.named(WORKER))
        seen.actors |= set(command.named(ACTOR))
        ours = {process.pid for process in command.family()}
        for link in psutil.net_connections():
            if link.pid in ours:
                seen.addresses |= {end.ip.removeprefix("::ffff:") for end in (link.laddr, link.raddr) if end}
        return command.process.poll() is not None

    with shapecluster(*COMMAND, cwd=folder) as command:
        command.reach((seen.run / "run.json").exists)
        seen.second = refused(shapecluster(*COMMAND, cwd=folder))
        until(look, pause=1)
        assert command.wait() == 0
        seen.left, seen.output = command.family(), command.output
    return seen


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_it_writes_descriptors_groups_a_model_and_a_report(job):
    run = Run.open(job.run)
    assert run.descriptors.shape == (36, 256)
    np.testing.assert_allclose(np.linalg.norm(run.descriptors, axis=1), 1, atol=1e-4)
    assert len(set(run.table["cluster"].to_pylist())) > 1
    np.testing.assert_allclose(describe_here(run, run.dataset), run.descriptors, atol=0.02)
    assert "broken.stl" in (job.run / "report.html").read_text()
    left = {file.name for file in job.run.iterdir()} - {".lock", "dataset", "index"}
    assert left == {"descriptors.parquet", "metrics.json", "model", "report.html", "run.json"}


def test_two_workers_and_one_actor_did_the_work(job):
    assert (len(job.workers), len(job.actors)) == (2, 1)


def test_mlflow_holds_the_settings_each_epoch_and_the_artifacts(job):
    client, [entry] = tracked_runs(f"sqlite:///{job.folder}/mlflow.db")
    run, id = Run.open(job.run), entry.info.run_id
    assert entry.info.status == "FINISHED"
    assert entry.data.params["fingerprint"] == run.dataset.fingerprint
    assert (entry.data.params["epochs"], entry.data.params["encoder"]) == (str(EPOCHS), "pointnet")
    assert (entry.data.tags["workers"], entry.data.tags["kmeans_device"]) == (
        "2",
        run.metrics["kmeans_device"],
    )
    for name in (*PER_EPOCH, "nmi", "ami"):
        logged = sorted((point.step, point.value) for point in client.get_metric_history(id, name))
        assert logged == [(each["epoch"], each[name]) for each in run.metrics["epochs"] if name in each]
        assert len(logged) == EPOCHS - (name not in PER_EPOCH)
    assert entry.data.metrics["untrained_map"] == run.metrics["scores"]["map"]["untrained"]
    assert {"descriptors.parquet", "metrics.json", "report.html"} <= {
        a.path for a in client.list_artifacts(id)
    }
    assert len(entry.outputs.model_outputs) == 1


def test_it_stays_on_loopback_and_leaves_no_process(job):
    assert job.addresses
    assert all(ipaddress.ip_address(address).is_loopback for address in job.addresses), job.addresses
    assert not job.left


def test_the_terminal_shows_a_summary_and_no_logs(job):
    assert "Retrieval mAP" in job.output
    assert not [noise for noise in ("INFO", "WARNING", "Warning", "pid=", "raylet") if noise in job.output]


def test_a_second_writer_is_refused(job):
    assert "Another command is writing" in job.second


def test_the_same_command_again_trains_nothing_and_logs_nothing_twice(job):
    before = snapshot(job.run)
    assert "trained already" in succeeded(shapecluster(*COMMAND, cwd=job.folder))
    assert snapshot(job.run) == before
    client, [entry] = tracked_runs(f"sqlite:///{job.folder}/mlflow.db")
    assert logged_epochs(client, entry) == [1, 2, 3] and len(entry.outputs.model_outputs) == 1


def test_other_settings_or_data_are_refused_by_name_and_nothing_changes(job, tiny_dataset, tmp_path):
    before = snapshot(job.run)
    assert "seed=0, not 7" in refused(shapecluster(*COMMAND, "seed=7", cwd=job.folder))
    assert "samples" in refused(shapecluster(*COMMAND, "samples=256", cwd=job.folder))
    fewer = shutil.copytree(job.folder / "parts", tmp_path / "parts")
    (gone := next(fewer.glob("gear/*.stl"))).unlink()
    assert gone.name in refused(shapecluster("run", fewer, *COMMAND[2:], cwd=job.folder))
    assert snapshot(job.run) == before


def test_another_data_set_is_refused(job, parts_dataset):
    error = refused(
        shapecluster("train", parts_dataset.location, *COMMAND[2:], "samples=2048", cwd=job.folder)
    )
    assert "other data" in error and json.loads((job.run / "run.json").read_text())["fingerprint"] in error


@pytest.mark.parametrize("how", ["closed", "silent"])
def test_mlflow_down_at_the_start_is_a_prompt_error(how, tiny_dataset, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if how == "silent" else free_port()
        uri, began = f"tracking_uri=http://me:secret@127.0.0.1:{port}", time.monotonic()
        error = refused(shapecluster("train", tiny_dataset, "run", uri, cwd=tmp_path))
    assert time.monotonic() - began < 10
    assert "does not answer" in error and "secret" not in error
    assert not list(tmp_path.iterdir())


def test_more_workers_than_cores_is_refused_before_any_file_is_read(job, tmp_path):
    error = refused(shapecluster("run", "parts", tmp_path, "workers=4096", cwd=job.folder))
    assert "workers=4096 cannot be placed" in error and not (tmp_path / "dataset").exists()
