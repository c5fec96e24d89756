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

from pipeline.descriptors.comparison.moments import INVARIANTS, Moments
from pipeline.descriptors.run import Run
from pipeline.errors import UserError, require_format
from pipeline.shapes import store
from pipeline.shapes.dataset import Dataset, Rows
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.operators import Shapes
from pipeline.shapes.operators.sidecars import read_shapes
from pipeline.storage import Location

FORMAT = 1
ADDED, BATCHES = "added", "batches.json"
INDEX, FACTS = "index", f"shapes-v{FORMAT}.parquet"
MISSING = -1
FACTS_SCHEMA = pa.schema(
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
    left_out: dict[str, str] = field(default_factory=dict)  # Ids that the encoder cannot read, and why.


def read_batches(run: Location) -> list[Batch]:
    if not (run / ADDED / BATCHES).exists():
        return []
    record = (run / ADDED / BATCHES).read_json()
    require_format(record.get("format"), FORMAT, f"The record of shapes added to {run}")
    return [Batch(**batch) for batch in record["batches"]]


def write_batches(run: Location, batches: Sequence[Batch]) -> None:
    (run / ADDED / BATCHES).write_json({"format": FORMAT, "batches": [vars(batch) for batch in batches]})


class Holdings:
    """The stored geometry of each row of the run's `descriptors.parquet`."""

    def __init__(self, run: Run) -> None:
        self.run, self._count = run, len(run.table)
        self._facts_file = run.location / INDEX / FACTS

    @cached_property
    def added(self) -> list[tuple[Batch, Dataset]]:
        folder = self.run.location / ADDED
        batches = read_batches(self.run.location)
        return [(batch, Dataset.open(folder / batch.folder).without(batch.left_out)) for batch in batches]

    @cached_property
    def facts(self) -> pa.Table:
        """A row for each shape. It is kept in the run, as working it out reads every cloud."""
        known = self._stored_facts
        if len(known) >= self._count:
            return known[: self._count]
        parts, start = [known], len(known)
        for dataset, rows in self._stretches(np.arange(start, self._count)):
            parts += [_facts_of(dataset, *batch) for batch in dataset.batches(rows)]
        facts = pa.concat_tables(parts).combine_chunks()
        with suppress(OSError):  # A run that may only be read can still be used.
            store.write_table(self._facts_file, facts.replace_schema_metadata(self._stamp))
        return facts

    @cached_property
    def trouble(self) -> str | None:
        """Why some shapes have no geometry, if any has none."""
        if (lost := np.count_nonzero(~self.present)) == 0:
            return None
        return (
            f"{lost:,} of the run's shapes are no longer in the data set it was trained on, "
            f"{self.run.dataset_location}: their geometry cannot be compared."
        )

    @cached_property
    def present(self) -> np.ndarray:
        return self._places[2] != MISSING

    @property
    def has_surfaces(self) -> bool:
        return all(dataset.has_surfaces for dataset in self._places[0] if dataset is not None)

    def clouds(self, rows: Rows) -> Iterator[Geometry]:
        """The sampled points and their normals, in the unit frame. Ascending rows are read quickest."""
        for dataset, own in self._stretches(rows):
            yield from (Geometry(points, normals=normals) for points, normals in zip(*dataset.clouds(own)))

    def surfaces(self, rows: Rows) -> Iterator[Geometry]:
        """In the unit frame. Where no surface is stored, the sampled cloud stands in."""
        for dataset, own in self._stretches(rows):
            if dataset.has_surfaces:
                yield from dataset.surfaces(own)
            else:
                yield from (Geometry(dataset.clouds([row])[0][0]) for row in own)

    def shape(self, row: int) -> Shapes:
        """As the run's model reads it."""
        dataset, own = next(self._stretches([row]))
        return next(read_shapes(dataset, self.run.model.operator, own))[1]

    def _stretches(self, rows: Rows) -> Iterator[tuple[Dataset, np.ndarray]]:
        datasets, owners, places = self._places
        for owner, stretch in groupby(rows, owners.__getitem__):
            own, dataset = places[list(stretch)], datasets[owner]
            if dataset is None or (own == MISSING).any():
                raise UserError(self.trouble)
            yield dataset, own

    @cached_property
    def _places(self) -> tuple[list[Dataset | None], np.ndarray, np.ndarray]:
        """The data sets, and for each row which of them holds it, and where."""
        base, base_rows = self._base()
        rows = [base_rows, *(np.arange(len(dataset)) for _, dataset in self.added)]
        owners = np.repeat(np.arange(len(rows)), [len(part) for part in rows])
        if len(owners) < self._count:
            raise UserError(
                f"{self.run.location / ADDED} lacks shapes that were added to the run: restore it."
            )
        datasets = [base, *(dataset for _, dataset in self.added)]
        return datasets, owners[: self._count], np.concatenate(rows)[: self._count]

    def _base(self) -> tuple[Dataset | None, np.ndarray]:
        """If the data set was prepared again, the shapes that it still has are found by their content."""
        try:
            return self.run.dataset, np.arange(len(self.run.dataset))
        except UserError:
            if len(self._stored_facts) == 0:
                raise
        hashes = self._stored_facts["hash"][: int(self._stored_facts.schema.metadata[b"trained_with"])]
        try:
            dataset = Dataset.open(self.run.dataset_location)
        except UserError:
            return None, np.full(len(hashes), MISSING)
        return dataset, pc.index_in(hashes, dataset.catalogue["hash"]).fill_null(MISSING).to_numpy()

    @property
    def base_count(self) -> int:
        """How many of the first rows are the data set's."""
        return int(np.count_nonzero(self._places[1] == 0))

    @property
    def _stamp(self) -> dict[str, str]:
        return {"fingerprint": self.run.record["fingerprint"], "trained_with": str(self.base_count)}

    @cached_property
    def _stored_facts(self) -> pa.Table:
        if self._facts_file.exists():
            facts = store.read_table(self._facts_file)
            if facts.schema.metadata[b"fingerprint"].decode() == self.run.record["fingerprint"]:
                return facts.cast(FACTS_SCHEMA.with_metadata(facts.schema.metadata)).combine_chunks()
        return FACTS_SCHEMA.empty_table()


def _facts_of(dataset: Dataset, rows: np.ndarray, points: np.ndarray, normals: np.ndarray) -> pa.Table:
    moments = [Moments.of(cloud) for cloud in points]
    invariants = np.array([own.invariants(facing) for own, facing in zip(moments, normals)], np.float32)
    listed = dataset.catalogue.select(["hash", "size", "centre"]).take(rows)
    radii = listed["size"].to_numpy() * [own.radius for own in moments]
    columns = [*listed.columns, radii, pa.FixedSizeListArray.from_arrays(invariants.ravel(), INVARIANTS)]
    return pa.table(columns, schema=FACTS_SCHEMA)
