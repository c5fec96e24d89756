"""The two ways in from Python."""

import os
import tempfile
from contextlib import closing
from pathlib import Path

from pipeline.descriptors.collection import Collection
from pipeline.descriptors.describer import Describer
from pipeline.descriptors.run import RECORD, Run
from pipeline.errors import UserError
from pipeline.shapes.child import Child, Died
from pipeline.storage import Location

MLFLOW_SCHEMES = ("models:/", "runs:/")


def load_model(place: str | os.PathLike[str], tracking_uri: str | None = None) -> Describer:
    """From a run, its `model` folder, or an MLflow URI (`models:/...`, `runs:/...`)."""
    from pipeline.descriptors.model import Model

    if os.fspath(place).startswith(MLFLOW_SCHEMES):
        with tempfile.TemporaryDirectory() as folder:
            return Describer(Model.load(_fetch(os.fspath(place), tracking_uri, folder)))
    location = Location.of(place)
    return Describer(Run.open(location).model if (location / RECORD).exists() else Model.load(location))


def open_run(place: str | os.PathLike[str]) -> Collection:
    """A run's shapes, to search, group and compare."""
    return Collection.open(place)


def _fetch(uri: str, tracking_uri: str | None, folder: str) -> Path:
    """MLflow runs in a child process, because keeping it offline changes that process's environment."""
    with closing(Child()) as child:
        try:
            return child.call(0, _download, uri, tracking_uri, folder)
        except Died as death:
            raise UserError(f"Cannot fetch {uri}: MLflow's process ended ({death}).") from None


def _download(uri: str, tracking_uri: str | None, folder: str) -> Path:
    from pipeline.runtime.mlflow_model import download_model

    return download_model(uri, tracking_uri, folder)
