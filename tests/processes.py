"""Real commands and servers for tests, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from pipeline.backends.mlflow.store import Store
from pipeline.backends.mlflow.ui import ONLY_THE_UI

ROOT = Path(__file__).parents[1]
TINY = ("samples=128", "points=32", "batch=8", "device=cpu")
WORKER, ACTOR = "ray::RayTrainWorker", "ray::Clusterer"


def until(condition, seconds=240, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Program:
    """A process, in a group of its own as in a shell. It and all it started end with the `with`."""

    def __init__(self, *command, cwd=None, env=None):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = psutil.Popen(
            [str(word) for word in command],
            cwd=cwd,
            env=os.environ | (env or {}),
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._family = {psutil.Process(self.process.pid)}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        print(self.output[-3000:])  # pytest shows it if the test failed
        self._log.close()

    @property
    def output(self):
        return Path(self._log.name).read_text()

    def family(self):
        """Those still alive of every process seen below it so far."""
        with suppress(psutil.NoSuchProcess):
            self._family |= set(self.process.children(recursive=True))
        return [process for process in self._family if is_alive(process)]

    def named(self, title):
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                found += [process] * " ".join(process.cmdline()).startswith(title)
        return found

    def reach(self, condition, pause=0.1):
        """Waits for something that must happen before the process ends."""
        until(lambda: self.process.poll() is not None or condition(), pause=pause)
        assert self.process.poll() is None, self.output

    def wait(self, seconds=400):
        until(lambda: not self.family() or self.process.poll() is not None, seconds, pause=0.5)
        return self.process.wait()

    def kill(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


def shapecluster(*arguments, cwd, env=None):
    return Program(sys.executable, "-m", "pipeline", *arguments, cwd=cwd, env=env)


def completed(program):
    """Its exit status and what it printed."""
    with program:
        return program.wait(), program.output


def succeeded(program):
    status, output = completed(program)
    assert status == 0, output
    return output


def refused(program):
    status, output = completed(program)
    assert status == 1 and "Error: " in output and "Traceback" not in output, output
    return output


def mlflow_server(port, folder, *arguments, env=None):
    defaults = "--backend-store-uri", f"sqlite:///{folder}/server.db", "--workers", 1
    command = sys.executable, "-m", "mlflow", "server", *defaults, *arguments
    server = Program(
        *command, "--host", "127.0.0.1", "--port", port, cwd=folder, env=ONLY_THE_UI | (env or {})
    )
    server.reach(lambda: not Store(f"http://127.0.0.1:{port}").is_down(), pause=0.3)
    return server


def epochs_done(run):
    """`run` is a Path or a Location."""
    with suppress(OSError):
        return len(json.loads((run / "progress.json").read_bytes())["epochs"])
    return 0


def tracked_runs(uri, experiment="shapecluster"):
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    return client, client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def logged_epochs(client, entry):
    return sorted(point.step for point in client.get_metric_history(entry.info.run_id, "loss"))
