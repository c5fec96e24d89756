"""The Python functions that the package exports."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from pipeline.child import Child, Died
from pipeline.config import Settings
from pipeline.describer import Describer
from pipeline.errors import UserError
from pipeline.plugins import reference_to
from pipeline.retrieval.collection import Collection
from pipeline.runs.record import RECORD
from pipeline.runs.run import Run
from pipeline.storage import Location, PathLike

MLFLOW_SCHEMES = ("models:/", "runs:/")


def load_model(place: str | os.PathLike[str], tracking_uri: str | None = None) -> Describer:
    """Loads a model from a run, its `model` folder, or an MLflow URI (`models:/...`, `runs:/...`)."""
    from pipeline.models.model import Model

    if os.fspath(place).startswith(MLFLOW_SCHEMES):
        with tempfile.TemporaryDirectory() as folder:
            return Describer(Model.load(_fetch(os.fspath(place), tracking_uri, folder)))
    location = Location.of(place)
    return Describer(Run.open(location).model if (location / RECORD).exists() else Model.load(location))


def open_run(place: str | os.PathLike[str]) -> Collection:
    """Opens a run's shapes, to search, group and compare them."""
    return Collection.open(place)


def prepare(source: PathLike, dataset: PathLike, settings: Mapping[str, Any] | None = None) -> None:
    """Turns a folder of shapes into a data set, in this process. `settings` are those of the command."""
    from pipeline.datasets.building import build_dataset

    build_dataset(source, dataset, _checked(settings))


def train(
    dataset: PathLike,
    run: PathLike,
    settings: Mapping[str, Any] | None = None,
    *,
    ray: bool = False,
    track: bool = True,
) -> Collection:
    """Does what the command `train` does, and returns the finished run.

    It runs in this process, unless `ray` is set. Your own encoder, loss, augmentation or clusterer may be
    given in `settings` as the class or function itself. With `track=False` nothing is sent to MLflow.
    """
    checked = _checked(settings)
    if not ray:
        from pipeline.workflows.in_process import train_in_process

        return Collection(train_in_process(dataset, run, checked, track))
    if any(str(value).startswith("__main__:") for _, value in checked):
        raise UserError(
            "Ray's workers cannot import what a notebook defines: put it in a file, or leave ray unset."
        )
    from pipeline.workflows.train import train

    return Collection(train(dataset, run, checked, None, track=track).run)


def _checked(settings: Mapping[str, Any] | None) -> Settings:
    def as_text(value: Any) -> Any:
        if callable(value):
            return reference_to(value)
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return Settings.checked({key: as_text(value) for key, value in (settings or {}).items()})


def _fetch(uri: str, tracking_uri: str | None, folder: str) -> Path:
    """Downloads a model in a child process, because keeping MLflow offline changes the environment."""
    with closing(Child()) as child:
        try:
            return child.call(0, _download, uri, tracking_uri, folder)
        except Died as death:
            raise UserError(f"Cannot fetch {uri}: MLflow's process ended ({death}).") from None


def _download(uri: str, tracking_uri: str | None, folder: str) -> Path:
    from pipeline.backends.mlflow.model import download_model

    return download_model(uri, tracking_uri, folder)
