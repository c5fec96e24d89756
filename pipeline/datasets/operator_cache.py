"""Operators' arrays for a data set's shapes, in DATASET/operators. They are outside its fingerprint.

Rows are keyed by content, so a data set that gains files keeps what it has. Files are written whole and
never changed, so several runs may add to them at once.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from operator import or_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy
from pyarrow import fs

from pipeline.datasets import store
from pipeline.datasets.dataset import Dataset, Rows
from pipeline.datasets.progress import Progress, no_progress
from pipeline.errors import UserError
from pipeline.formats import dataset_files
from pipeline.geometry.faults import MissingPiece, UnreadableShape
from pipeline.geometry.operators import Arrays, Operator, Operators, Shapes
from pipeline.geometry.operators.solving import solve_apart
from pipeline.geometry.types import Geometry
from pipeline.storage import Location

SCHEMA = pa.schema({"hash": pa.string(), "reason": pa.string(), "arrays": pa.large_binary()})
TASKS, SMALLEST_TASK, LARGEST_TASK = 64, 16, 256
Execute = Callable[[Sequence[Callable[[], Any]]], Iterable[tuple[int, Any]]]


def on_this_machine(tasks: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
    """Runs the tasks in threads, which is enough since each hands its solves to a child process."""
    from joblib import Parallel, cpu_count, delayed

    threads = Parallel(min(cpu_count(), len(tasks)), backend="threading", return_as="generator")
    return enumerate(threads(delayed(task)() for task in tasks))


class OperatorCache:
    """The arrays of all the operators that a model reads."""

    def __init__(self, dataset: Dataset, operators: Operators) -> None:
        self.dataset, self.stores = dataset, [OperatorStore(dataset, operator) for operator in operators]

    def lacking(self, rows: Rows | None = None) -> np.ndarray:
        """Returns one row for each content that some operator has not been solved for."""
        return reduce(np.union1d, (each.lacking(rows) for each in self.stores), np.empty(0, np.int64))

    def complete(
        self,
        execute: Execute = on_this_machine,
        progress: Progress = no_progress,
        rows: Rows | None = None,
        seconds: float | None = None,
    ) -> Dataset:
        """Solves for what is lacking. Returns the data set without the shapes whose solve fails."""
        reasons: dict[str, str] = {}
        for each in self.stores:
            reasons |= each.complete(execute, progress, rows, seconds)
        shapes = zip(*(self.dataset.catalogue[column].to_pylist() for column in ("id", "hash")))
        return self.dataset.without({id: reasons[content] for id, content in shapes if content in reasons})

    def read(self, rows: np.ndarray) -> list[Arrays]:
        """Returns each row's arrays, or an empty list if there are no operators."""
        return [reduce(or_, parts) for parts in zip(*(each.read(rows) for each in self.stores))]


class OperatorStore:
    """One operator's arrays, as they were when first looked at."""

    def __init__(self, dataset: Dataset, operator: Operator) -> None:
        self.dataset, self.operator = dataset, operator
        source = "meshes" if operator.needs_surface and dataset.has_surfaces else "clouds"
        name = f"{operator.name}-{source}-{dataset.settings.samples}"
        self.folder = dataset.location / dataset_files.OPERATORS / name

    def lacking(self, rows: Rows | None = None) -> np.ndarray:
        """Returns one row for each content that has not been solved for."""
        wanted = np.arange(len(self.dataset)) if rows is None else np.sort(np.asarray(rows, np.int64))
        wanted = wanted[self._index_rows[wanted] < 0]
        contents = self.dataset.catalogue["hash"].take(wanted).to_numpy()
        return np.sort(wanted[np.unique(contents, return_index=True)[1]])

    def complete(
        self, execute: Execute, progress: Progress, rows: Rows | None, seconds: float | None
    ) -> dict[str, str]:
        """Solves for what is lacking, and returns the failures by hash."""
        lacking = self.lacking(rows)
        known = self._index.filter(self._index["reason"].is_valid())
        reasons = dict(zip(known["hash"].to_pylist(), known["reason"].to_pylist()))
        if len(lacking):
            size, done = int(np.clip(len(lacking) // TASKS, SMALLEST_TASK, LARGEST_TASK)), 0
            parts = np.split(lacking, range(size, len(lacking), size))
            limit = seconds or self.dataset.settings.read_seconds
            tasks = [_Task(self.dataset.subset(part), self.operator, self.folder, limit) for part in parts]
            progress(phase := f"Solving for the {self.operator.title}", 0, len(lacking))
            for index, failed in execute(tasks):
                reasons |= failed
                progress(phase, done := done + len(parts[index]), len(lacking))
        return reasons

    def read(self, rows: np.ndarray) -> list[Arrays]:
        """Returns each row's arrays, and solves for any that were never stored or have been deleted."""
        found: dict[int, Arrays] = {}
        stored = rows[self._index_rows[rows] >= 0]
        addresses = self._index.select(["file", "row"]).take(self._index_rows[stored])
        files, inside = addresses["file"].to_numpy(), addresses["row"].to_numpy()
        for run in store.runs(files, len(rows)):
            column = store.read_rows(self.folder / files[run.start], inside[run], ["arrays"])["arrays"]
            found |= {
                row: safetensors.numpy.load(value.as_py())
                for row, value in zip(stored[run], column)
                if value.is_valid
            }
        if others := [row for row in rows if row not in found]:
            for row, geometries in zip(others, _geometries(self.dataset.subset(others), self.operator)):
                found[row] = self.operator.solve(*geometries)
        return [found[row] for row in rows]

    @cached_property
    def _index(self) -> pa.Table:
        files = self.folder.filesystem.get_file_info(fs.FileSelector(self.folder.path, allow_not_found=True))
        return _index_of(self.folder, tuple(sorted((file.base_name, file.size) for file in files)))

    @cached_property
    def _index_rows(self) -> np.ndarray:
        """Each row's position in the index, or -1."""
        return pc.index_in(self.dataset.catalogue["hash"], self._index["hash"]).fill_null(-1).to_numpy()


@lru_cache(maxsize=8)
def _index_of(folder: Location, files: tuple[tuple[str, int], ...]) -> pa.Table:
    """Lists the rows of these files. The result is cached, since a large data set has hundreds to open."""
    tables = [pa.schema([*list(SCHEMA)[:2], ("file", pa.string()), ("row", pa.int64())]).empty_table()]
    for name, _ in files:
        if not name.startswith(".") and store.is_whole(folder / name):
            table = store.read_table(folder / name, ["hash", "reason"])
            table = table.append_column("file", pa.repeat(name, len(table)))
            tables.append(table.append_column("row", pa.array(np.arange(len(table)))))
    return pa.concat_tables(tables).combine_chunks()


def read_shapes(
    dataset: Dataset, operators: Operators, rows: Rows | None = None
) -> Iterator[tuple[np.ndarray, Shapes]]:
    """Yields the rows in ascending batches, each with what a model reads of them."""
    operator_cache = OperatorCache(dataset, operators)
    for part, points, normals in dataset.batches(rows):
        graphs = [] if dataset.modality.has_points else list(dataset.surfaces(part))
        yield part, Shapes(points, normals, operator_cache.read(part), graphs)


@dataclass(frozen=True)
class _Task:
    dataset: Dataset
    operator: Operator
    folder: Location
    seconds: float

    @property
    def uses_gpu(self) -> bool:
        return self.operator.uses_gpu

    def __call__(self) -> dict[str, str]:
        """Solves and stores, and returns the failures by hash. A crash or a time-out is tried again later."""
        rows, failed = [], {}
        hashes = self.dataset.catalogue["hash"].to_pylist()
        for content, geometries in zip(hashes, _geometries(self.dataset, self.operator)):
            try:
                arrays = solve_apart(self.operator, *geometries, self.seconds)
                rows.append({"hash": content, "arrays": safetensors.numpy.save(arrays)})
            except UnreadableShape as error:
                failed[content] = str(error)
                if not isinstance(error, MissingPiece):
                    rows.append({"hash": content, "reason": str(error)})
        if rows:
            self._write(rows)
        return failed

    def _write(self, rows: list[dict[str, Any]]) -> None:
        file = self.folder / f"{uuid.uuid4().hex[:24]}.parquet"
        try:
            with store.writing(file, SCHEMA) as writer:
                writer.write_table(pa.Table.from_pylist(rows, SCHEMA), store.GROUP_ROWS)
        except OSError as error:
            if not self.operator.may_crash:  # No failures need remembering, and reading solves again.
                return
            raise UserError(
                f"Cannot store the {self.operator.title} in {self.folder}: {error}. "
                "This encoder needs a data set that can be written to."
            ) from None


def _geometries(dataset: Dataset, operator: Operator) -> Iterator[tuple[Geometry, Geometry]]:
    """Gives each shape's surface and sampled cloud, as the operator's solver takes them."""
    rows = np.arange(len(dataset))
    clouds = [Geometry(points, normals=normals) for points, normals in zip(*dataset.clouds(rows))]
    return zip(dataset.surfaces(rows) if operator.needs_surface and dataset.has_surfaces else clouds, clouds)
