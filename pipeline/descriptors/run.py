"""A finished run's folder."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.config import PrepareSettings
from pipeline.descriptors.metrics_file import read_metrics
from pipeline.descriptors.model_record import read_model_record
from pipeline.errors import UserError, require_format
from pipeline.shapes.dataset import Dataset
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.descriptors.model import Model

FORMAT = 1
RECORD = "run.json"
DESCRIPTORS = "descriptors.parquet"
METRICS = "metrics.json"
MODEL = "model"
REPORT = "report.html"
ROW_GROUP = 16_384


def is_trained(run: Location) -> bool:
    return (run / METRICS).exists()


class Run:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.record: dict[str, Any] = (location / RECORD).read_json()
        require_format(self.record.get("format"), FORMAT, f"The run in {location}")

    @classmethod
    def open(cls, place: str | os.PathLike[str] | Location) -> Run:
        location = Location.of(place)
        if not (location / RECORD).exists():
            raise UserError(f"{location} is not a run. `shapecluster run SOURCE RUN` makes one.")
        run = cls(location)
        if not is_trained(location):
            raise UserError(f"The run in {location} has not finished. The command that began it resumes it.")
        return run

    @cached_property
    def dataset_location(self) -> Location:
        """A data set inside the run is recorded by its name alone, so that the two move together."""
        if self.record["dataset_inside"]:
            return self.location / self.record["dataset"]
        recorded, way = Location(self.record["dataset"]), self.record.get("way_to_dataset")
        if not way or not self.location.is_local:
            return recorded
        # Either the run has moved alone, or a folder with both in it has. Other data may be at either path.
        beside = Location.of(os.path.join(self.location.path, way))
        found = {place: _fingerprint_at(place) for place in (recorded, beside)}
        own = [place for place in found if found[place] == self.record["fingerprint"]]
        return own[0] if own else beside if found[beside] else recorded

    @cached_property
    def dataset(self) -> Dataset:
        dataset = Dataset.open(self.dataset_location)
        if dataset.fingerprint != self.record["fingerprint"]:
            raise UserError(
                f"The data set in {dataset.location} has changed since {self.location} was trained on it. "
                "Train a new run on it, or prepare it again from the files it had."
            )
        return dataset.without(self.record.get("left_out", {}))

    @cached_property
    def model(self) -> Model:
        from pipeline.descriptors.model import Model  # Imports torch, which takes seconds.

        return Model.load(self.location / MODEL)

    @cached_property
    def preprocessing(self) -> PrepareSettings:
        """The model's settings for reading files, without the wait for torch."""
        return PrepareSettings.checked(read_model_record(self.location / MODEL)["preprocessing"])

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
    """Write `descriptors.parquet` into the run at `location`; `table` has id, cluster, label and split."""
    column = pa.FixedSizeListArray.from_arrays(pa.array(descriptors.ravel()), descriptors.shape[1])
    with (location / DESCRIPTORS).writing() as stream:
        pq.write_table(
            table.add_column(1, "descriptor", column),
            stream,
            row_group_size=ROW_GROUP,
            use_dictionary=["label", "split"],
            compression="none",
        )
