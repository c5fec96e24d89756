"""Faults dealt to real processes of an embedded run. A lost node is in test_jobs.py."""

import json
import os
import signal
import time

import psutil
import pytest

from pipeline.runs.layout import CHECKPOINT
from tests.processes import (
    ACTOR,
    TINY,
    WORKER,
    epochs_done,
    free_port,
    logged_epochs,
    mlflow_server,
    shapecluster,
    succeeded,
    tracked_runs,
    until,
)

pytestmark = pytest.mark.cluster
EPOCHS = 12
SETTINGS = (*TINY, f"epochs={EPOCHS}", "checkpoint_seconds=0", "workers=2", "device=cpu")


def read_json(file):
    return json.loads(file.read_text())


def weights(run):
    [file] = (run / "model").glob("*.safetensors")
    return file.read_bytes()


def only_entry_is_whole(uri):
    client, [entry] = tracked_runs(uri)
    assert entry.info.status == "FINISHED"
    assert logged_epochs(client, entry) == list(range(1, EPOCHS + 1))
    return entry


@pytest.fixture(scope="module")
def unbroken(tiny_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    succeeded(shapecluster("train", tiny_dataset, "run", *SETTINGS, cwd=folder))
    return weights(folder / "run")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/mlflow.db"


@pytest.fixture
def train(tiny_dataset, run):
    return lambda *more: shapecluster("train", tiny_dataset, run, *SETTINGS, *more, cwd=run.parent)


def test_a_killed_actor_costs_no_restart_and_a_killed_worker_one(train, run, store, unbroken):
    with train() as command:
        command.reach(lambda: epochs_done(run) >= 1)
        workers, [actor] = command.named(WORKER), command.named(ACTOR)
        actor.kill()
        then = epochs_done(run)
        command.reach(lambda: command.named(ACTOR) and epochs_done(run) > then)
        assert set(command.named(WORKER)) == set(workers)
        workers[-1].kill()
        assert command.wait() == 0
        assert command.output.count("A worker was lost") == 1
        assert "Traceback" not in command.output and "raylet" not in command.output
    assert weights(run) == unbroken
    only_entry_is_whole(store)


def test_a_killed_driver_resumes_to_the_weights_of_an_unbroken_run(train, run, store, unbroken):
    with train() as command:
        command.reach(lambda: epochs_done(run) >= 3)
        seen = command.family()
        command.process.kill()
        until(lambda: not command.family(), 60)
    assert len(seen) > 5 and not (run / "metrics.json").exists()
    first_epoch = read_json(run / "progress.json")["epochs"][0]
    succeeded(train())
    assert (
        read_json(run / "metrics.json")["epochs"][0] == first_epoch
    )  # its timings too: it was not run again
    assert weights(run) == unbroken
    only_entry_is_whole(store)


def test_a_kill_while_checkpointing_or_a_full_disk_spares_the_last_checkpoint(train, run, store):
    """And in the end the run resumes with another number of workers."""

    def is_writing():
        return any(name.startswith(f".{CHECKPOINT}") for name in os.listdir(run))

    def frozen_while_writing():
        if not is_writing():
            return False
        for worker in workers:
            worker.suspend()
        until(lambda: all(worker.status() == psutil.STATUS_STOPPED for worker in workers), pause=0.001)
        if not (caught := is_writing()):
            for worker in workers:
                worker.resume()
        return caught

    with train("restarts=0") as command:
        command.reach(lambda: epochs_done(run) >= 2)
        workers = command.named(WORKER)
        command.reach(frozen_while_writing, pause=0.0005)
        good, first_epoch = (run / CHECKPOINT).read_bytes(), read_json(run / "progress.json")["epochs"][0]
        for worker in workers:
            worker.kill()
        assert command.wait() == 1 and "The same command resumes" in command.output
    assert is_writing() and (run / CHECKPOINT).read_bytes() == good

    with train("workers=1") as command:
        command.reach(lambda: command.named(WORKER))
        # The kernel fails the write part of the way through, as on a full disk, and it needs no root.
        command.named(WORKER)[0].rlimit(psutil.RLIMIT_FSIZE, (len(good) // 2,) * 2)
        assert command.wait() == 1
        assert "Error: Cannot write the checkpoint" in command.output and "restart" not in command.output
    assert not is_writing() and (run / CHECKPOINT).read_bytes() == good
    assert tracked_runs(store)[1][0].info.status == "FAILED"

    succeeded(train("workers=1", "threads=1"))
    assert read_json(run / "metrics.json")["epochs"][0] == first_epoch
    assert only_entry_is_whole(store).data.tags["workers"] == "1"


def test_kmeans_may_outlast_the_collectives_time_out(train, run):
    with train("collective_seconds=8", "restarts=0") as command:
        command.reach(lambda: epochs_done(run) >= 1)
        [actor] = command.named(ACTOR)
        actor.suspend()
        time.sleep(16)
        actor.resume()
        assert command.wait() == 0
    assert max(epoch["seconds_cluster"] for epoch in read_json(run / "metrics.json")["epochs"]) > 8


def test_training_does_not_wait_for_mlflow_and_its_metrics_arrive_later(train, run, tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    settings = f"tracking_uri={uri}", "workers=1", "threads=1"
    with mlflow_server(port, tmp_path) as server, train(*settings) as command:
        command.reach(lambda: epochs_done(run) >= 1)
        server.kill()
        assert epochs_done(run) < EPOCHS
        assert command.wait() == 0
        assert "has not taken it" in command.output and (run / "report.html").exists()
    with mlflow_server(port, tmp_path):
        assert "trained already" in succeeded(train(*settings))
        only_entry_is_whole(uri)


def test_mlflow_that_comes_back_in_time_gets_everything_unasked(train, run, tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    with mlflow_server(port, tmp_path) as server, train(f"tracking_uri={uri}", "workers=1") as command:
        command.reach(lambda: epochs_done(run) >= 1)
        for process in server.family():  # It accepts connections, and never answers.
            process.suspend()
        command.reach((run / "metrics.json").exists)
        for process in server.family():
            process.resume()
        assert command.wait() == 0
        only_entry_is_whole(uri)


@pytest.mark.parametrize(
    ("number", "early"), [(signal.SIGINT, True), (signal.SIGINT, False), (signal.SIGTERM, False)]
)
def test_a_signal_ends_every_process_quietly(train, run, store, number, early):
    """While Ray starts, or in training. Ctrl-C goes to the whole group; `kill` to the driver alone."""
    with train("workers=1", "threads=1", "epochs=1000") as command:
        command.reach(lambda: len(command.family()) > 3 if early else epochs_done(run) >= 1)
        command.family()
        (os.killpg if number == signal.SIGINT else os.kill)(command.process.pid, number)
        assert command.wait(60) == 128 + number
        assert not command.family()
        assert "Traceback" not in command.output and "ray" not in command.output.lower()
    if not early:
        assert tracked_runs(store)[1][0].info.status == "KILLED"
