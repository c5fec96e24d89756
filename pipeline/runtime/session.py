"""Joins the cluster that RAY_ADDRESS names, or starts a private Ray on this machine."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray

from pipeline.errors import UserError
from pipeline.runtime.offline import is_embedded

QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
# What workers still need from the real home: S3 and MLflow credentials, and `pip install --user`.
SHARED_WITH_WORKERS = (".aws", ".mlflow", ".local", ".cache")


@contextmanager
def ray_session() -> Iterator[None]:
    """Ray is up inside; whatever this started is gone after. Sessions nest."""
    if ray.is_initialized():
        yield
        return
    with tempfile.TemporaryDirectory(prefix="shapecluster-") as home:
        try:
            if is_embedded():
                _start_embedded(Path(home))
            else:
                _join_cluster()
            yield
        finally:
            ray.shutdown()


def _join_cluster() -> None:
    try:
        ray.init(**QUIET)
    except ConnectionError as error:
        raise UserError(f"No Ray cluster answers at RAY_ADDRESS={os.environ['RAY_ADDRESS']}.") from error


def _start_embedded(home: Path) -> None:
    # Ray asks the cloud metadata addresses unless it finds this file in its home.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    real_home = Path.home()
    for name in SHARED_WITH_WORKERS:
        if (real_home / name).exists():
            (home / name).symlink_to(real_home / name)
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ["HOME"] = str(home)
    try:
        ray.init(address="local", include_dashboard=False, **QUIET)
    finally:
        os.environ["HOME"] = str(real_home)
