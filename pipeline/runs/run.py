"""A finished run's folder."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.config import PrepareSettings
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.models.record import ModelRecord
from pipeline.runs.layout import DESCRIPTORS, METRICS, MODEL, is_trained
from pipeline.runs.metrics_file import read_metrics
from pipeline.runs.record import RECORD, RunRecord
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.models.model import Model

ROW_GROUP = 16_384


class Run:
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
    def table(self) -> pa.Table:
        return self._read(["id", "cluster", "label", "split"])

    @cached_property
    def descriptors(self) -> np.ndarray:
        with (self.location / DESCRIPTORS).open() as stream:
            file = pq.ParquetFile(stream)
            width = file.schema_arrow.field("descriptor").type.list_size
            descriptors, start = np.empty((file.metadata.num_rows, width), np.float32), 0
            for batch in file.iter_batches(ROW_GROUP, columns=["descriptor"]):
                descriptors[start : start + len(batch)] = np.from_dlpack(batch[0].flatten()).reshape(
                    -1, width
                )
                start += len(batch)
        return descriptors

    def _read(self, columns: list[str]) -> pa.Table:
        with (self.location / DESCRIPTORS).open() as stream:
            return pq.ParquetFile(stream).read(columns)


def _fingerprint_at(location: Location) -> str | None:
    try:
        return Dataset.open(location).fingerprint
    except (UserError, OSError):
        return None


def write_descriptors(location: Location, table: pa.Table, descriptors: np.ndarray) -> None:
    """Writes `descriptors.parquet` into the run at `location`. `table` has id, cluster, label and split."""
    column = pa.FixedSizeListArray.from_arrays(pa.array(descriptors.ravel()), descriptors.shape[1])
    with (location / DESCRIPTORS).writing() as stream:
        pq.write_table(
            table.add_column(1, "descriptor", column),
            stream,
            row_group_size=ROW_GROUP,
            use_dictionary=["label", "split"],
            compression="none",
        )
