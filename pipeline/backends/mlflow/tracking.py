"""Entries in MLflow. Only the driver talks to it, so training never waits for it."""

import json
import logging
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from mlflow import MlflowClient, entities
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from pyarrow.fs import copy_files
from sqlalchemy.exc import SQLAlchemyError

from pipeline.backends.mlflow.model import log_model
from pipeline.backends.mlflow.store import SQLITE, Store
from pipeline.datasets.dataset import Dataset, read_manifest
from pipeline.errors import UserError
from pipeline.runs import layout
from pipeline.runs.run import Run
from pipeline.runs.score_names import CURVE
from pipeline.storage import Location

FAILURES = (MlflowException, SQLAlchemyError, OSError)
ARTIFACTS = (layout.DESCRIPTORS, layout.METRICS, layout.REPORT)
METRICS_AT_ONCE = 1000
NAME_LENGTH = 500  # The most that MLflow takes.
SECONDS_TO_COME_BACK = 30
# Without it, the UI opens an experiment in its view for language models.
TRAINING_EXPERIMENT = {"mlflow.experimentKind": "custom_model_development"}
log = logging.getLogger(__name__)


class Experiment:
    """An MLflow experiment. Opening it proves that the store works."""

    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        try:
            if store.file and not store.file.exists():
                _create_database(store.file)
            self.client = MlflowClient(store.uri)
            self.id = self._find_or_create(name)
        except (*FAILURES, ImportError) as error:
            raise UserError(f"MLflow at {store} cannot be used: {self.cause(error)}") from None

    def cause(self, error: Exception) -> str:
        return self.store.masked(str(error)).partition("\n")[0][:300]

    def _find_or_create(self, name: str) -> str:
        if not (found := self.client.get_experiment_by_name(name)):
            # Beside the database, not in whichever folder the command happens to be run from.
            artifacts = Path(self.store.file.path).with_name("mlruns").as_uri() if self.store.file else None
            try:
                return self.client.create_experiment(name, artifacts, TRAINING_EXPERIMENT)
            except MlflowException:
                if not (found := self.client.get_experiment_by_name(name)):  # Another command was quicker.
                    raise
        if found.lifecycle_stage != "active":
            raise MlflowException(f"the experiment '{name}' was deleted: restore it, or set experiment=")
        return found.experiment_id


def _create_database(file: Location) -> None:
    """Creates the database atomically, because MLflow cannot open one that is half made."""
    with tempfile.TemporaryDirectory() as scratch:
        MlflowClient(f"{SQLITE}{scratch}/new.db")
        with closing(sqlite3.connect(f"{scratch}/new.db")) as database:
            content = database.serialize()
    partial = file.parent / f".{file.name}.{os.getpid()}"
    partial.write_bytes(content)
    if not file.exists():
        os.replace(partial.path, file.path)
    partial.delete()


def _as_input(dataset: Dataset) -> entities.DatasetInput:
    """Describes a data set for the UI's Dataset column, under the name of the folder it was read from."""
    source = dataset.location.uri
    described = entities.Dataset(
        name=Location((read_manifest(dataset.location) or {}).get("source", source)).name[:NAME_LENGTH],
        digest=dataset.fingerprint[:8],
        source_type="local" if dataset.location.is_local else "s3",
        source=json.dumps({"uri": source}),
        profile=json.dumps({"num_rows": len(dataset)}),
    )
    return entities.DatasetInput(described, [entities.InputTag("mlflow.data.context", "training")])


class Entry:
    """One MLflow run. Its id is kept in a JSON file, so that a resumed command goes on with it."""

    def __init__(
        self,
        experiment: Experiment,
        file: Location,
        record: dict[str, Any],
        params: Mapping[str, Any],
        tags: Mapping[str, Any],
        dataset: Dataset | None = None,
    ) -> None:
        self.experiment, self.client = experiment, experiment.client
        self.run_id: str = record.get("mlflow_run", "")
        self.is_open = self.was_finished = False
        self._file, self._record, self._params, self._tags = file, record, params, tags
        self._inputs = [] if dataset is None else [_as_input(dataset)]
        self._turn = threading.Lock()
        file.write_json(record)

    def attempt(self, send: Callable[[], None]) -> str | None:
        """Calls `send`, and returns why it failed or None if it did not."""
        if self.experiment.store.is_down():
            return "it does not answer"
        with self._turn:
            try:
                if not self.is_open:
                    self._open()
                send()
            except FAILURES as error:
                return self.experiment.cause(error)
        return None

    def deliver(self, send: Callable[[], None]) -> None:
        """Sends the final results. They are safe in their folder, so failing to send them fails nothing."""
        deadline = time.monotonic() + SECONDS_TO_COME_BACK
        while (fault := self.attempt(send)) and time.monotonic() < deadline:
            time.sleep(3)
        if fault:
            log.warning(
                f"{self._file.parent} is whole, but MLflow at {self.experiment.store} has not taken it: "
                f"{fault}. The same command sends it, without training again."
            )

    def abandon(self, error: BaseException) -> None:
        def send() -> None:
            self.set_tags({"error": str(error)[:1000]} if isinstance(error, Exception) else {})
            self.client.set_terminated(self.run_id, "FAILED" if isinstance(error, Exception) else "KILLED")

        # On the side, so that Ctrl-C does not wait long for a server that hangs.
        sender = threading.Thread(target=self.attempt, args=[send], daemon=True)
        sender.start()
        sender.join(5)

    def set_tags(self, tags: Mapping[str, Any]) -> None:
        self.client.log_batch(self.run_id, tags=[RunTag(name, str(value)) for name, value in tags.items()])

    def log_metrics(self, points: Iterable[tuple[str, float, int]]) -> None:
        metrics = [Metric(name, value, int(time.time() * 1000), step) for name, value, step in points]
        for start in range(0, len(metrics), METRICS_AT_ONCE):
            self.client.log_batch(self.run_id, metrics[start : start + METRICS_AT_ONCE])

    def log_files(self, names: Iterable[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for file in (self._file.parent / name for name in names):
                local = file.path if file.is_local else f"{folder}/{file.name}"
                if not file.is_local:
                    copy_files(file.path, local, source_filesystem=file.filesystem)
                self.client.log_artifact(self.run_id, local)

    def _open(self) -> None:
        found = self._stored()
        if found is None or found.info.lifecycle_stage != "active":
            found = self.client.create_run(self.experiment.id, run_name=self._file.parent.name)
            self.run_id = found.info.run_id
            self._file.write_json(self._record | {"mlflow_run": self.run_id})
        self.was_finished = found.info.status == "FINISHED"
        params = [
            Param(key, str(value))
            for key, value in self._params.items()
            if value is not None and key not in found.data.params
        ]
        self.client.log_batch(self.run_id, params=params)
        self.client.log_inputs(self.run_id, self._inputs)
        self.set_tags(self._tags)
        if not self.was_finished:
            self.client.update_run(self.run_id, status="RUNNING")
        if "error" in found.data.tags:
            self.client.delete_tag(self.run_id, "error")
        self.is_open = True

    def _stored(self) -> Any:
        try:
            return self.client.get_run(self.run_id) if self.run_id else None
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
        return None


class Tracker(Entry):
    """A training run's entry."""

    _logged: int | None = None  # epochs
    _saving_a_model = threading.Lock()  # MLflow does it through global state.

    def catch_up(self, epochs: list[dict[str, float]]) -> None:
        """Logs the epochs that MLflow lacks. While it is down they wait in the run's folder."""
        if self._logged is None or self._logged < len(epochs):
            self.attempt(lambda: self._log_epochs(epochs))

    def complete(self, run: Run, is_new: bool) -> None:
        self.deliver(lambda: self._log_results(run) if is_new or not self.was_finished else None)

    def _log_results(self, run: Run) -> None:
        metrics = run.metrics
        self._log_epochs(metrics["epochs"])
        final = {f"total_seconds_{phase}": seconds for phase, seconds in metrics["seconds"].items()}
        scores = dict(metrics["scores"])
        self._log_curves(scores.pop(CURVE, {}))
        for name, score in scores.items():
            final |= {_of(scored, metric_name(name)): value for scored, value in score.items()}
        self.log_metrics((name, value, len(metrics["epochs"])) for name, value in final.items())
        tags = {name: metrics["settings"][name] for name in ("workers", "device")}
        tags["kmeans_device"] = metrics["kmeans_device"]
        self.set_tags(tags | ({"warnings": " ".join(metrics["warnings"])} if metrics["warnings"] else {}))
        self.log_files(ARTIFACTS)
        with self._saving_a_model:
            log_model(self.experiment.store.uri, self.run_id, run.location / layout.MODEL)
        self.client.set_terminated(self.run_id)

    def _log_curves(self, curves: dict[str, list[float]]) -> None:
        """Logs the share of matches within each geodesic error. The step is that error in thousandths."""
        self.log_metrics(
            (_of(scored, CURVE), share, round(1000 * error))
            for scored in curves.keys() - {"error"}
            for error, share in zip(curves["error"], curves[scored])
        )

    def _log_epochs(self, epochs: list[dict[str, float]]) -> None:
        if self._logged is None:
            history = self.client.get_metric_history(self.run_id, "loss")
            self._logged = max((point.step for point in history), default=0)
        self.log_metrics(
            (name, value, int(metrics["epoch"]))
            for metrics in epochs[self._logged :]
            for name, value in metrics.items()
            if name != "epoch"
        )
        self._logged = max(self._logged, len(epochs))


def _of(scored: str, name: str) -> str:
    return name if scored == "trained" else f"{scored}_{name}"


def metric_name(score: str) -> str:
    """Returns a score's name in MLflow, where plain `effective_rank` is that of each epoch's features."""
    return "descriptor_rank" if score == "effective_rank" else score
