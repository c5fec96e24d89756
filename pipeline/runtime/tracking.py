"""A run's entry in MLflow. Only the driver talks to MLflow, so training never waits for it."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from pipeline.config import RuntimeSettings
from pipeline.descriptors import run as layout
from pipeline.errors import UserError
from pipeline.runtime.mlflow_model import log_model

SQLITE = "sqlite:///"
FAILURES = (MlflowException, SQLAlchemyError, OSError)
ARTIFACTS = (layout.DESCRIPTORS, layout.METRICS, "report.html")
METRICS_AT_ONCE = 1000
# Without it, the UI opens an experiment in its view for language models.
TRAINING_EXPERIMENT = {"mlflow.experimentKind": "custom_model_development"}


def tracking_uri(settings: RuntimeSettings) -> str:
    uri = settings.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
    return SQLITE + os.path.abspath(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else uri


class Experiment:
    """Opening it proves that the store answers."""

    def __init__(self, settings: RuntimeSettings) -> None:
        self.uri = tracking_uri(settings)
        try:
            with _impatience():
                self.client = MlflowClient(self.uri)
                self.id = self._find_or_create(settings.experiment)
        except (*FAILURES, ImportError) as error:
            cause = str(error).replace(urlsplit(self.uri).password or "\0", "***").splitlines()[0][:300]
            raise UserError(f"MLflow at {self} cannot be used: {cause}") from None

    def __str__(self) -> str:
        password = urlsplit(self.uri).password
        return self.uri.replace(f":{password}@", ":***@") if password else self.uri

    def _find_or_create(self, name: str) -> str:
        if not (found := self.client.get_experiment_by_name(name)):
            # Beside the database, not in whichever folder the command happens to be run from.
            beside = Path(self.uri.removeprefix(SQLITE)).with_name("mlruns")
            artifacts = beside.as_uri() if self.uri.startswith(SQLITE) else None
            return self.client.create_experiment(name, artifacts, TRAINING_EXPERIMENT)
        if found.lifecycle_stage != "active":
            raise MlflowException(f"the experiment '{name}' was deleted: restore it, or set experiment=")
        return found.experiment_id


class Tracker:
    def __init__(
        self,
        experiment: Experiment,
        run_id: str | None,
        name: str,
        params: Mapping[str, Any],
        tags: dict[str, str],
    ) -> None:
        """Goes on with `run_id` if this store has it."""
        self.experiment, self._client = experiment, experiment.client
        entry = None
        with suppress(MlflowException):
            entry = self._client.get_run(run_id) if run_id else None
        if entry is None or entry.info.lifecycle_stage != "active":
            entry = self._client.create_run(experiment.id, run_name=name, tags=tags)
            self._client.log_batch(entry.info.run_id, params=[Param(k, str(v)) for k, v in params.items()])
        self.run_id: str = entry.info.run_id
        self.is_complete = entry.info.status == "FINISHED"
        self._logged = max(
            (point.step for point in self._client.get_metric_history(self.run_id, "loss")), default=0
        )
        if not self.is_complete:
            self._client.update_run(self.run_id, status="RUNNING")

    def catch_up(self, epochs: list[dict[str, float]]) -> None:
        """Log the epochs that MLflow lacks. While it is down they wait in the run's folder."""
        with suppress(*FAILURES), _impatience():
            self._log_epochs(epochs)

    def complete(self, run: layout.Run) -> None:
        metrics = run.metrics
        try:
            self._log_epochs(metrics["epochs"])
            final = {f"total_seconds_{phase}": seconds for phase, seconds in metrics["seconds"].items()}
            for name, score in metrics["scores"].items():
                # The last epoch's effective rank, of the clustered features, has the plain name.
                name = "descriptor_rank" if name == "effective_rank" else name
                final |= {name: score["trained"], f"untrained_{name}": score["untrained"]}
            self._log([(name, value, self._logged) for name, value in final.items()])
            tags = {name: metrics["settings"][name] for name in ("workers", "device")}
            tags |= {"kmeans_device": metrics["kmeans_device"], "warnings": " ".join(metrics["warnings"])}
            for name, value in tags.items():
                self._client.set_tag(self.run_id, name, value)
            self._log_artifacts(run)
            log_model(self.experiment.uri, self.run_id, run.location / layout.MODEL)
            self._client.set_terminated(self.run_id)
        except FAILURES as error:
            raise UserError(
                f"The run in {run.location} is whole, but MLflow at {self.experiment} did not take it "
                f"({type(error).__name__}). The same command sends it again, without training."
            ) from None

    def abandon(self, status: str) -> None:
        with suppress(*FAILURES), _impatience():
            self._client.set_terminated(self.run_id, status)

    def _log_epochs(self, epochs: list[dict[str, float]]) -> None:
        self._log(
            [
                (name, value, int(figures["epoch"]))
                for figures in epochs[self._logged :]
                for name, value in figures.items()
                if name != "epoch"
            ]
        )
        self._logged = max(self._logged, len(epochs))

    def _log(self, points: list[tuple[str, float, int]]) -> None:
        metrics = [Metric(name, value, int(time.time() * 1000), step) for name, value, step in points]
        for start in range(0, len(metrics), METRICS_AT_ONCE):
            self._client.log_batch(self.run_id, metrics[start : start + METRICS_AT_ONCE])

    def _log_artifacts(self, run: layout.Run) -> None:
        from pyarrow.fs import copy_files

        with tempfile.TemporaryDirectory() as folder:
            for file in (run.location / name for name in ARTIFACTS):
                local = file.path if file.is_local else f"{folder}/{file.name}"
                if not file.is_local:
                    copy_files(file.path, local, source_filesystem=file.filesystem)
                self._client.log_artifact(self.run_id, local)


@contextmanager
def _impatience() -> Iterator[None]:
    """By default one call to a server that is down blocks for four minutes."""
    quick = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "5"}
    added = {name: value for name, value in quick.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
