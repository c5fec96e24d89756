"""Joins the cluster that RAY_ADDRESS names, or starts a private Ray on this machine."""

import logging
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import ray

from pipeline.backends.offline import is_embedded
from pipeline.backends.ray.internals import init_embedded
from pipeline.errors import UserError

QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
CONNECT_SECONDS = 5
# By its title, or by its script while it is still starting.
AGENT = re.compile(r"^ray::\w+Agent|/agent(/main)?\.py")


@contextmanager
def ray_session() -> Iterator[None]:
    """Keeps Ray up inside the context, and then stops whatever it started. Sessions may be nested."""
    if ray.is_initialized():
        yield
        return
    with _embedded() if is_embedded() else _joined(os.environ["RAY_ADDRESS"]), _terminating_like_ctrl_c():
        yield


@contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    """Handles SIGTERM as Ctrl-C, because Ray's own handler prints a stack and may abort."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    terminated = []

    def interrupt(number: int, frame: object) -> None:
        terminated.append(number)
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        if terminated:
            sys.exit(128 + signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise UserError(
            f"RAY_ADDRESS={address} reaches a cluster from outside: send the command there with "
            "`ray job submit`. On one of its nodes, use RAY_ADDRESS=auto; unset it to run on this machine."
        )
    host, _, port = address.rpartition(":")
    try:
        if port.isdigit():  # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        ray.init(**QUIET)
    except ray.exceptions.AuthenticationError:
        raise UserError(f"The Ray cluster at {address} wants its token: set RAY_AUTH_TOKEN.") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"Cannot join a Ray cluster at RAY_ADDRESS={address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded() -> Iterator[None]:
    me = psutil.Process()
    others, started = set(me.children()), None
    with tempfile.TemporaryDirectory(prefix="shapecluster-") as home:
        try:
            _start(Path(home))
            started = set(me.children()) - others
            with _ending_with_us(_families(started)):
                yield
        finally:
            # Ray's workers and agents would outlive it by some seconds.
            processes = _families(started or set(me.children()) - others)
            try:
                ray.shutdown()
            finally:
                for process in processes:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def _families(parents: set[psutil.Process]) -> list[psutil.Process]:
    processes = [*parents]
    for parent in parents:
        with suppress(psutil.NoSuchProcess):
            processes += parent.children(recursive=True)
    return processes


@contextmanager
def _ending_with_us(processes: list[psutil.Process]) -> Iterator[None]:
    """Ends these processes even if this one is killed. Ray's agents would otherwise outlive it."""
    agents = []
    for process in processes:
        with suppress(psutil.Error):
            if AGENT.search(" ".join(process.cmdline()[:3])):
                agents.append(str(process.pid))
    script = f"read -r _; kill -9 {' '.join(agents)} 2>/dev/null"  # The pipe closes when this process dies.
    with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True) as shell:
        try:
            yield
        finally:
            shell.kill()


def _start(home: Path) -> None:
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.setdefault("RAY_TRAIN_METRICS_ENABLED", "0")
    gpus = 0 if sys.platform == "darwin" else None  # Ray counts Apple's, which has no CUDA.
    init_embedded(home, num_gpus=gpus, **QUIET)
