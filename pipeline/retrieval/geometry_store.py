"""Where a run's shapes are stored: its data set, then a small data set for each batch added since."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets import store
from pipeline.datasets.dataset import Dataset, Rows
from pipeline.datasets.operator_cache import read_shapes
from pipeline.errors import UserError, require_format
from pipeline.geometry.operators import Shapes
from pipeline.geometry.registration.moments import INVARIANTS
from pipeline.geometry.types import Geometry
from pipeline.retrieval.recognising import recognised
from pipeline.runs.layout import INDEX
from pipeline.runs.run import Run
from pipeline.storage import Location

FORMAT = 1
ADDED, BATCHES = "added", "batches.json"
METADATA = f"shapes-v{FORMAT}.parquet"
MISSING = -1
UNKNOWN = "unknown-"  # Starts the hash of a shape that was lost before its metadata were worked out.
FAR = 1e3  # Its invariants, so that no query finds it by those.
METADATA_SCHEMA = pa.schema(
    {
        "hash": pa.string(),
        "size": pa.float64(),
        "centre": pa.list_(pa.float64()),
        "radius": pa.float64(),  # root mean square, mm
        "invariants": pa.list_(pa.float32(), INVARIANTS),
    }
)


@dataclass(frozen=True)
class Batch:
    folder: str
    renamed: dict[str, str]  # From an id in the batch's data set, if it was taken, to the id in the run.
    left_out: dict[str, str] = field(default_factory=dict)  # Ids that have no row of their own, and why.


def read_batches(run: Location) -> list[Batch]:
    if not (run / ADDED / BATCHES).exists():
        return []
    record = (run / ADDED / BATCHES).read_json()
    require_format(record.get("format"), FORMAT, f"The record of shapes added to {run}")
    return [Batch(**batch) for batch in record["batches"]]


def write_batches(run: Location, batches: Sequence[Batch]) -> None:
    (run / ADDED / BATCHES).write_json({"format": FORMAT, "batches": [vars(batch) for batch in batches]})


class GeometryStore:
    """The stored geometry of each row of the run's `descriptors.parquet`."""

    def __init__(self, run: Run) -> None:
        self.run, self._count = run, len(run.table)
        self._metadata_file = run.location / INDEX / METADATA

    @cached_property
    def added(self) -> list[tuple[Batch, Dataset]]:
        """Each batch, with those of its shapes that became rows of the run."""
        return [(batch, dataset.without(batch.left_out)) for batch, dataset in self._batches]

    @cached_property
    def metadata(self) -> pa.Table:
        """A row for each shape. It is kept in the run, as working it out reads every cloud."""
        known = self._stored_metadata
        if len(known) >= self._count:
            return known[: self._count]
        rows = np.arange(len(known), self._count)
        lost = rows[~self.present[rows]]
        parts, order = [known, _unknown_metadata(lost)], [np.arange(len(known)), lost]
        datasets, owners, indices = self._addresses
        for owner, dataset in enumerate(datasets):
            own = rows[(owners[rows] == owner) & self.present[rows]]
            order.append(own := own[np.argsort(indices[own])])
            parts += [_metadata_of(dataset, *batch) for batch in dataset.batches(indices[own])]
        metadata = pa.concat_tables(parts).take(np.argsort(np.concatenate(order))).combine_chunks()
        with suppress(OSError):  # A run that may only be read can still be used.
            store.write_table(self._metadata_file, metadata.replace_schema_metadata(self._stamp))
        return metadata

    @cached_property
    def trouble(self) -> str | None:
        """Why some shapes have no geometry, if any has none."""
        if (lost := np.count_nonzero(~self.present)) == 0:
            return None
        return (
            f"{lost:,} of the run's shapes are no longer in the data set it was trained on, "
            f"{self.run.dataset_location}: their geometry cannot be compared. "
            "`shapecluster add` restores it from their files."
        )

    @cached_property
    def present(self) -> np.ndarray:
        return self._addresses[1] != MISSING

    @property
    def datasets(self) -> list[Dataset]:
        return self._addresses[0]

    @property
    def has_surfaces(self) -> bool:
        return all(dataset.has_surfaces for dataset in self.datasets)

    def clouds(self, rows: Rows) -> Iterator[Geometry]:
        """Yields the sampled points and normals in the unit frame. Ascending rows are read quickest."""
        for dataset, own in self._stretches(rows):
            yield from (Geometry(points, normals=normals) for points, normals in zip(*dataset.clouds(own)))

    def surfaces(self, rows: Rows) -> Iterator[Geometry]:
        """Yields each row's geometry in the unit frame, or its sampled cloud if no surface is stored."""
        for dataset, own in self._stretches(rows):
            if dataset.has_surfaces:
                yield from dataset.surfaces(own)
            else:
                yield from (Geometry(dataset.clouds([row])[0][0]) for row in own)

    def shape(self, row: int) -> Shapes:
        """Returns what the run's model reads of this row."""
        dataset, own = next(self._stretches([row]))
        return next(read_shapes(dataset, self.run.model.operator, own))[1]

    def _stretches(self, rows: Rows) -> Iterator[tuple[Dataset, np.ndarray]]:
        datasets, owners, indices = self._addresses
        for owner, stretch in groupby(rows, owners.__getitem__):
            if owner == MISSING:
                raise UserError(self.trouble)
            yield datasets[owner], indices[list(stretch)]

    @cached_property
    def base_count(self) -> int:
        """How many of the first rows came from the data set that the run was trained on."""
        return len(self.run.dataset) if self._is_intact else self.run.metrics["shapes"]

    @cached_property
    def _is_intact(self) -> bool:
        try:
            return self.run.dataset is not None
        except UserError:
            return False

    @cached_property
    def _batches(self) -> list[tuple[Batch, Dataset]]:
        folder = self.run.location / ADDED
        return [(batch, Dataset.open(folder / batch.folder)) for batch in read_batches(self.run.location)]

    @cached_property
    def _sources(self) -> list[Dataset]:
        """Where the first rows are: in the run's data set or, if that has changed, wherever they turn up."""
        if self._is_intact:
            return [self.run.dataset]
        sources = [dataset for _, dataset in self._batches]
        with suppress(UserError):
            sources.insert(0, Dataset.open(self.run.dataset_location))
        return sources

    @cached_property
    def _addresses(self) -> tuple[list[Dataset], np.ndarray, np.ndarray]:
        """The data sets, and for each row which of them holds it, and where."""
        datasets = [*self._sources, *(dataset for _, dataset in self.added)]
        owners, indices = ([part] for part in self._base_addresses())
        for owner in range(len(self._sources), len(datasets)):
            owners.append(np.full(len(datasets[owner]), owner))
            indices.append(np.arange(len(datasets[owner])))
        if sum(map(len, owners)) < self._count:
            raise UserError(
                f"{self.run.location / ADDED} lacks shapes that were added to the run: restore it."
            )
        return datasets, np.concatenate(owners)[: self._count], np.concatenate(indices)[: self._count]

    def _base_addresses(self) -> tuple[np.ndarray, np.ndarray]:
        """Finds the rows that the run began with, by their content if the data set was prepared again."""
        if self._is_intact:
            return np.zeros(self.base_count, int), np.arange(self.base_count)
        owners, indices = np.full((2, self.base_count), MISSING)
        hashes = self._base_hashes()
        for owner, dataset in enumerate(self._sources):
            found = pc.index_in(hashes, dataset.catalogue["hash"]).fill_null(MISSING).to_numpy()
            new = (owners == MISSING) & (found != MISSING)
            owners[new], indices[new] = owner, found[new]
        return owners, indices

    def _base_hashes(self) -> pa.Array | pa.ChunkedArray:
        if len(self._stored_metadata):
            return self._stored_metadata["hash"][: self.base_count]
        if not self._sources:
            raise UserError(
                f"The data set of {self.run.location} is not in {self.run.dataset_location}: restore it, "
                "or prepare it again from the files it had."
            )
        rows, hashes = np.arange(self.base_count), dict[int, str]()
        for dataset in self._sources:
            hashes |= recognised(self.run, np.setdiff1d(rows, list(hashes)).astype(int), dataset)
        return pa.array([hashes.get(row) for row in rows.tolist()], pa.string())

    @property
    def _stamp(self) -> dict[str, str]:
        searched = " ".join(dataset.fingerprint for dataset in self._sources)
        return {"fingerprint": self.run.record.fingerprint, "searched": searched}

    @cached_property
    def _stored_metadata(self) -> pa.Table:
        if self._metadata_file.exists():
            metadata = store.read_table(self._metadata_file)
            stamp = {key.decode(): value.decode() for key, value in metadata.schema.metadata.items()}
            # Shapes that were not found may have come back since.
            may_gain = stamp != self._stamp and pc.any(pc.starts_with(metadata["hash"], UNKNOWN)).as_py()
            if stamp["fingerprint"] == self.run.record.fingerprint and not may_gain:
                return metadata.cast(METADATA_SCHEMA.with_metadata(metadata.schema.metadata)).combine_chunks()
        return METADATA_SCHEMA.empty_table()


def _unknown_metadata(rows: np.ndarray) -> pa.Table:
    metadata = {"size": np.nan, "centre": [np.nan] * 3, "radius": np.nan, "invariants": [FAR] * INVARIANTS}
    return pa.Table.from_pylist([metadata | {"hash": f"{UNKNOWN}{row}"} for row in rows], METADATA_SCHEMA)


def _metadata_of(dataset: Dataset, rows: np.ndarray, points: np.ndarray, normals: np.ndarray) -> pa.Table:
    radii, invariants = zip(*map(dataset.modality.radius_and_invariants, points, normals))
    listed = dataset.catalogue.select(["hash", "size", "centre"]).take(rows)
    invariant_rows = pa.FixedSizeListArray.from_arrays(np.array(invariants, np.float32).ravel(), INVARIANTS)
    columns = [*listed.columns, listed["size"].to_numpy() * radii, invariant_rows]
    return pa.table(columns, schema=METADATA_SCHEMA)
