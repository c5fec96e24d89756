"""MLflow's UI, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import requests

from pipeline.backends.mlflow.store import ANSWER_SECONDS, Store
from pipeline.errors import UserError

HOST = "127.0.0.1"
START_SECONDS = 180
ONLY_THE_UI = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # Else some twenty more processes.
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "PATH": "",  # Where it finds `docker`, the server connects to it.
}


@contextmanager
def serving(store: Store, port: int) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Yields the address of the server's runs once it answers, and its process."""
    if store.file and not store.file.exists():
        raise UserError(
            f"There is no {store.file}. Run this in the folder you trained from, "
            "or give the tracking_uri= that the run printed."
        )
    port = _free(port)
    command = f"-m mlflow server --host {HOST} --port {port} --workers 1 --no-serve-artifacts".split()
    # Not as an argument, where other users could read its password.
    environment = os.environ | ONLY_THE_UI | {"MLFLOW_BACKEND_STORE_URI": store.uri}
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen([sys.executable, *command], env=environment, stdout=log, stderr=log)
        try:
            served, deadline = Store(f"http://{HOST}:{port}"), time.monotonic() + START_SECONDS
            while served.is_down():
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    cause = store.masked(log.read()).strip().rpartition("\n")[2]
                    raise UserError(f"MLflow's server did not start on {store}: {cause}")
                time.sleep(0.2)
            yield runs_page(served), server
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in psutil.Process(server.pid).children(recursive=True):
                    process.kill()
            server.kill()
            server.wait()


def runs_page(server: Store) -> str:
    """Returns the address of the latest run's experiment. MLflow's own home page is about tracing."""

    def search(what: str, **query: Any) -> list[dict[str, Any]]:
        address = f"{server.uri.rstrip('/')}/api/2.0/mlflow/{what}/search"
        return requests.post(address, json=query, timeout=5 * ANSWER_SECONDS).json()[what]

    try:
        ids = [experiment["experiment_id"] for experiment in search("experiments", max_results=500)]
        page = f"/{search('runs', experiment_ids=ids, max_results=1)[0]['info']['experiment_id']}/runs"
    except (requests.RequestException, LookupError):  # It has no runs yet, or it wants a login first.
        page = ""
    return f"{str(server).rstrip('/')}/#/experiments{page}?workflowType=machine_learning"


def _free(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as listener:
            return listener.getsockname()[1]
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port} ({os.strerror(error.errno or 0)}): use --port."
        ) from None
