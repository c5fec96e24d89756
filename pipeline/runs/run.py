"""A finished run's folder."""

from __future__ import annotations

import copy
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.config import PrepareSettings
from pipeline.datasets import store
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError, require_format
from pipeline.models.record import ModelRecord
from pipeline.runs.layout import COLLECTION, DESCRIPTORS, METRICS, MODEL, TRAINED, is_trained
from pipeline.runs.metrics_file import read_metrics
from pipeline.runs.record import RECORD, RunRecord
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.models.model import Model

ROW_GROUP = 16_384
FORMAT = 1  # Of a changed collection: `descriptors.parquet` and its folder of state.
COLUMNS = ["id", "cluster", "label", "split"]


class Run:
    """Its shapes stay as they were when first looked at, whatever changes the folder later."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.record = RunRecord.read(location)
        self.plan = self.record.plan

    @classmethod
    def open(cls, path: str | os.PathLike[str] | Location) -> Run:
        location = Location.of(path)
        if not (location / RECORD).exists():
            raise UserError(f"{location} is not a run. `shapecluster run SOURCE RUN` makes one.")
        if not is_trained(location):
            raise UserError(f"The run in {location} has not finished. The command that began it resumes it.")
        return cls(location)

    @cached_property
    def dataset_location(self) -> Location:
        """The recorded location that holds this run's data. The run or the data set may have moved."""
        locations = self.record.dataset_locations(self.location)
        found = {location: _fingerprint_at(location) for location in locations}
        own = [location for location in reversed(locations) if found[location] == self.record.fingerprint]
        return (own or [location for location in locations if found[location]] or locations[-1:])[0]

    @cached_property
    def dataset(self) -> Dataset:
        dataset = Dataset.open(self.dataset_location)
        if dataset.fingerprint != self.record.fingerprint:
            raise UserError(
                f"The data set in {dataset.location} has changed since {self.location} was trained on it. "
                "Train a new run on it, or prepare it again from the files it had."
            )
        return dataset.without(self.record.left_out)

    @cached_property
    def model(self) -> Model:
        from pipeline.models.model import Model  # Imports torch, which takes seconds.

        return Model.load(self.location / MODEL)

    @cached_property
    def preprocessing(self) -> PrepareSettings:
        """The model's settings for reading files, without the wait for torch."""
        return ModelRecord.read(self.location / MODEL).preprocessing

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return read_metrics(self.location / METRICS)

    @cached_property
    def version(self) -> int:
        """How many times the run's shapes have changed since training."""
        return _version_in(self._stream, self.location)

    @cached_property
    def table(self) -> pa.Table:
        return pq.ParquetFile(self._stream).read(COLUMNS).replace_schema_metadata()

    @cached_property
    def trained_table(self) -> pa.Table:
        """The table as training left it, with a row for each row of `dataset`."""
        if self.version == 0:
            return self.table[: self.metrics["shapes"]]
        return store.read_table(self.location / COLLECTION / TRAINED)

    @cached_property
    def descriptors(self) -> np.ndarray:
        file = pq.ParquetFile(self._stream)
        width = file.schema_arrow.field("descriptor").type.list_size
        descriptors, start = np.empty((file.metadata.num_rows, width), np.float32), 0
        for batch in file.iter_batches(ROW_GROUP, columns=["descriptor"]):
            descriptors[start : start + len(batch)] = np.from_dlpack(batch[0].flatten()).reshape(-1, width)
            start += len(batch)
        return descriptors

    def next_version(self, table: pa.Table, descriptors: np.ndarray) -> Run:
        """Returns this run with other shapes. Nothing is written."""
        changed = copy.copy(self)
        changed.version, changed.table, changed.descriptors = self.version + 1, table, descriptors
        return changed

    @cached_property
    def _stream(self) -> pa.NativeFile:
        """An open local file keeps its content when it is replaced. An object in S3 does not."""
        file = self.location / DESCRIPTORS
        return file.open() if file.is_local else pa.BufferReader(file.read_bytes())


def stored_version(run: Location) -> int:
    with (run / DESCRIPTORS).open() as stream:
        return _version_in(stream, run)


def _version_in(stream: pa.NativeFile, run: Location) -> int:
    about = pq.read_metadata(stream).metadata or {}
    require_format(int(about.get(b"format", FORMAT)), FORMAT, f"The collection in {run}")
    return int(about.get(b"version", 0))


def _fingerprint_at(location: Location) -> str | None:
    try:
        return Dataset.open(location).fingerprint
    except (UserError, OSError):
        return None


def write_descriptors(location: Location, table: pa.Table, descriptors: np.ndarray, version: int = 0) -> None:
    """Writes `descriptors.parquet` into the folder at `location`. `table` has the `COLUMNS`."""
    column = pa.FixedSizeListArray.from_arrays(pa.array(descriptors.ravel()), descriptors.shape[1])
    about = {"format": str(FORMAT), "version": str(version)} if version else None
    with (location / DESCRIPTORS).writing() as stream:
        pq.write_table(
            table.add_column(1, "descriptor", column).replace_schema_metadata(about),
            stream,
            row_group_size=ROW_GROUP,
            use_dictionary=["label", "split"],
            compression="none",
        )
