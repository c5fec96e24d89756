"""The two ways in from Python."""

import os
import tempfile

from pipeline.descriptors.collection import Collection
from pipeline.descriptors.describer import Describer
from pipeline.descriptors.run import RECORD, Run
from pipeline.storage import Location

MLFLOW_SCHEMES = ("models:/", "runs:/")


def load_model(place: str | os.PathLike[str], tracking_uri: str | None = None) -> Describer:
    """From a run, its `model` folder, or an MLflow URI (`models:/...`, `runs:/...`)."""
    from pipeline.descriptors.model import Model

    if os.fspath(place).startswith(MLFLOW_SCHEMES):
        from pipeline.runtime.mlflow_model import download_model

        with tempfile.TemporaryDirectory() as folder:
            return Describer(Model.load(download_model(os.fspath(place), tracking_uri, folder)))
    location = Location.of(place)
    return Describer(Run.open(location).model if (location / RECORD).exists() else Model.load(location))


def open_run(place: str | os.PathLike[str]) -> Collection:
    """A run's shapes, to search, group and compare."""
    return Collection.open(place)
