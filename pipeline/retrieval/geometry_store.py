"""Where a run's shapes are stored: in its data set, or in the small one of a later `add` or `sync`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa

from pipeline.datasets.dataset import Dataset, Rows
from pipeline.datasets.operator_cache import read_shapes
from pipeline.errors import UserError
from pipeline.geometry.operators import Shapes
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.types import Geometry
from pipeline.retrieval.arrays import ABSENT, positions, to_arrow, to_numpy
from pipeline.retrieval.catalogue import TRAINING_SET, read_catalogue
from pipeline.retrieval.first_catalogue import first_catalogue, training_set
from pipeline.runs.layout import ADDED
from pipeline.runs.run import Run


class GeometryStore:
    """The stored geometry of each row of one version of a run. Each is found by its content's hash."""

    def __init__(self, run: Run, version: int | None = None) -> None:
        self.run, self.version = run, run.version if version is None else version
        self._opened: dict[int, tuple[Dataset | None, np.ndarray, np.ndarray]] = {}

    @cached_property
    def metadata(self) -> pa.Table:
        """The catalogue, which has a row for each shape."""
        if self.version == self.run.version == 0:
            return first_catalogue(self.run, self.training_set)
        return read_catalogue(self.run.location, self.version)

    @cached_property
    def training_set(self) -> Dataset | None:
        return training_set(self.run)

    @cached_property
    def trouble(self) -> str | None:
        """Why some shapes have no geometry, if any has none."""
        if (lost := np.count_nonzero(~self.present)) == 0:
            return None
        return (
            f"{lost:,} of the run's shapes are no longer in {self.run.dataset_location} or "
            f"{self.run.location / ADDED}: their geometry cannot be compared. "
            "`shapecluster sync` or `shapecluster add` restores it from their files."
        )

    @cached_property
    def present(self) -> np.ndarray:
        """Marks the rows that have their geometry. A batch is opened only when a shape is read from it."""
        (batches, owners), folders = self._batches, set((self.run.location / ADDED).names())
        present = np.array([batch in folders for batch in batches])[owners]
        if TRAINING_SET in batches:
            _, rows, indices = self._holder(batches.index(TRAINING_SET))
            present[rows] = indices != ABSENT
        return present

    @cached_property
    def has_surfaces(self) -> bool:
        return bool(to_numpy(self.metadata["has_surface"]).all())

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
        return next(read_shapes(dataset, self.run.model.operators, own))[1]

    def _stretches(self, rows: Rows) -> Iterator[tuple[Dataset, np.ndarray]]:
        for owner, stretch in groupby(rows, self._batches[1].__getitem__):
            dataset, held, indices = self._holder(owner)
            own = indices[held.searchsorted(list(stretch))]
            if dataset is None or (own == ABSENT).any():
                raise UserError(self.trouble or f"{self.run.location} has changed since it was opened.")
            yield dataset, own

    @cached_property
    def _batches(self) -> tuple[list[str], np.ndarray]:
        """The names of the batches, and each row's index among them."""
        encoded = self.metadata["batch"].combine_chunks().dictionary_encode()
        return encoded.dictionary.to_pylist(), to_numpy(encoded.indices)

    def _holder(self, owner: int) -> tuple[Dataset | None, np.ndarray, np.ndarray]:
        """Returns a batch's data set, the run's rows that it should hold, and where it holds each."""
        if owner not in self._opened:
            batches, owners = self._batches
            rows, folder = np.flatnonzero(owners == owner), self.run.location / ADDED / batches[owner]
            if batches[owner] == TRAINING_SET:
                dataset = self.training_set
            else:
                dataset = Dataset.open(folder) if folder.exists() else None
            hashes = self.metadata["hash"].take(to_arrow(rows))
            indices = positions(hashes, dataset.catalogue["hash"] if dataset else hashes[:0])
            self._opened[owner] = dataset, rows, indices
        return self._opened[owner]


def read_surfaces(geometry_store: GeometryStore, rows: Rows) -> Iterator[Surface]:
    """Reads the shapes in these rows and prepares each for registration, with its size and position in mm."""
    sizes, centres = geometry_store.metadata["size"], geometry_store.metadata["centre"]
    for row, geometry in zip(rows, geometry_store.surfaces(rows)):
        yield Surface(geometry, sizes[row].as_py(), np.array(centres[row].as_py()))
