"""Turns staged rows into the shards. Their bounds and names follow from the rows alone, not from history."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets import ledger, store
from pipeline.datasets.dataset import CATALOGUE_COLUMNS
from pipeline.formats import dataset_files
from pipeline.geometry.modality import modality_of_hash
from pipeline.storage import Location

SHARD_POINTS = 1 << 20  # On average: 512 shapes of 2,048 points, or 25 MB.
Task = Callable[[], list[str]]


@dataclass(frozen=True)
class ShardTask:
    dataset: Location
    name: str
    samples: int
    rows: bytes

    def __call__(self) -> list[str]:
        rows = pa.ipc.open_stream(self.rows).read_all()
        schema = store.shard_schema(self.samples)
        if modality_of_hash(rows["hash"][0].as_py()).has_points:
            files, indices = rows["cloud_file"].to_numpy(), rows["cloud_row"].to_numpy()
            clouds = pa.concat_tables(
                store.read_rows(self.dataset / files[run.start], indices[run], ["points", "normals"])
                for run in store.runs(files, len(files))
            )
            rows = rows.append_column("points", clouds["points"]).append_column("normals", clouds["normals"])
        schema = pa.schema(field for field in schema if field.name in rows.column_names)
        with store.writing(self.dataset / self.name, schema) as writer:
            writer.write_table(rows.select(schema.names).cast(schema), store.GROUP_ROWS)
        return [self.name]


@dataclass(frozen=True)
class PruneTask:
    """Copies a file of surfaces without those that are gone."""

    dataset: Location
    old: str
    new: str
    rows: np.ndarray

    def __call__(self) -> list[str]:
        store.write_surfaces(self.dataset / self.new, store.read_rows(self.dataset / self.old, self.rows))
        return [self.new]


def plan_shards(dataset: Location, shapes: pa.Table, samples: int) -> tuple[pa.Table, list[Task], str]:
    """Returns the shapes with their new files and rows, the tasks that write those, and the fingerprint."""
    present = store.own_files(dataset)
    tasks: list[Task] = []
    files: list[str] = []
    indices = [np.empty(0, np.int32)]
    fingerprint = hashlib.sha256()
    for rows in _cut(shapes, SHARD_POINTS // samples):
        content = [rows[name].to_pylist() for name in ("id", "hash", "label", "split")]
        digest = hashlib.sha256(ascii((store.SHARD_FORMAT, samples, content)).encode()).hexdigest()
        name = store.file_name(dataset_files.SHARDS, "clouds", digest)
        if name not in present:
            needed = rows.select([*CATALOGUE_COLUMNS, "cloud_file", "cloud_row"])
            tasks.append(ShardTask(dataset, name, samples, _serialised(needed)))
        files += [name] * len(rows)
        indices.append(np.arange(len(rows), dtype=np.int32))
        fingerprint.update(digest.encode())
    shapes = ledger.with_columns(shapes, cloud_file=files, cloud_row=np.concatenate(indices))
    return shapes, tasks, fingerprint.hexdigest()[:32]


def _cut(shapes: pa.Table, average: int) -> Iterator[pa.Table]:
    """Cuts the rows into shards by their ids' hashes, so that a new file changes only one shard."""
    first = 0
    for end, id in enumerate(shapes["id"], 1):
        length, half = end - first, average // 2
        if (
            end == len(shapes)
            or length >= 3 * average
            or (length >= half and zlib.crc32(id.as_buffer()) % half == 0)
        ):
            yield shapes.slice(first, length)
            first = end


def _serialised(table: pa.Table) -> bytes:
    """Serialises a table, since pickling a slice would carry its whole parent along."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def plan_pruning(dataset: Location, shapes: pa.Table) -> tuple[pa.Table, list[Task]]:
    """Returns the shapes with their surfaces' new files and rows, and the tasks that copy those files."""
    files = pc.dictionary_encode(shapes["surface_file"].combine_chunks())
    names, file_of_row = files.dictionary.to_pylist(), files.indices.to_numpy()
    indices = shapes["surface_row"].to_numpy().copy()
    tasks: list[Task] = []
    for file, live in enumerate(np.bincount(file_of_row)):
        if live < store.row_count(dataset / names[file]):
            rows = np.flatnonzero(file_of_row == file)
            tasks.append(
                PruneTask(
                    dataset,
                    names[file],
                    new := store.file_name(dataset_files.MESHES, "surfaces"),
                    indices[rows],
                )
            )
            names[file], indices[rows] = new, np.arange(live)
    return ledger.with_columns(
        shapes, surface_file=np.array(names, object)[file_of_row], surface_row=indices
    ), tasks
