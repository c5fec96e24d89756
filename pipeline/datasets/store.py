"""The files of a data set: where they lie, their columns, and reading and writing rows."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from pipeline.formats.dataset_files import (
    MESHES,
    OWN_FILE,
    SHARDS,
    STAGING,
)
from pipeline.geometry.types import Body, Geometry, Graph
from pipeline.storage import Location

FORMAT = 2  # Format 1 has fewer columns in the ledger and beside the surfaces.
SHARD_FORMAT = 1  # It enters the fingerprint, which must outlast changes to the other files.
GROUP_ROWS = 16  # Reading one row decodes its whole group.
GROUP_BYTES = 1 << 19

CENTRE = pa.list_(pa.float64(), 3)
SURFACE_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "vertices": pa.large_binary(),
        "face_steps": pa.large_binary(),
        "graph": pa.large_binary(),
        "bodies": pa.list_(
            pa.struct(
                {
                    "name": pa.string(),
                    "placement": pa.list_(pa.float64()),
                    "first_vertex": pa.int64(),
                    "vertex_count": pa.int64(),
                }
            )
        ),
    }
)


def shard_schema(samples: int) -> pa.Schema:
    cloud = pa.list_(pa.field("element", pa.float32(), nullable=False), 3 * samples)
    return pa.schema(
        [
            *((name, pa.string()) for name in ("id", "hash", "label", "split")),
            pa.field("points", cloud, nullable=False),
            pa.field("normals", cloud, nullable=False),
            ("size", pa.float64()),
            ("area", pa.float64()),
            ("centre", CENTRE),
        ]
    )


def file_name(folder: str, kind: str, digest: str | None = None) -> str:
    """Names a new file, at random or by its content's digest, since files are never rewritten."""
    return f"{folder}/{kind}-{(digest or uuid.uuid4().hex)[:24]}.parquet"


def own_files(dataset: Location) -> set[str]:
    """Lists the files of rows that the data set wrote, and those that a crash left half written."""
    paths = [
        f"{folder}/{name}" for folder in (SHARDS, MESHES, STAGING) for name in (dataset / folder).names()
    ]
    return {path for path in paths + dataset.names() if OWN_FILE.fullmatch(path)}


def is_whole(file: Location) -> bool:
    """Says whether the file ends as Parquet does. An interrupted copy does not."""
    try:
        with file.open() as stream:
            return stream.size() > 8 and stream.read_at(4, stream.size() - 4) == b"PAR1"
    except FileNotFoundError:
        return False


def pack_faces(faces: np.ndarray) -> bytes:
    """Encodes faces as differences of vertex numbers, which compress far better than the numbers."""
    return np.diff(faces.ravel(), prepend=np.int32(0)).astype("<i4", copy=False).tobytes()


def unpack_faces(steps: bytes) -> np.ndarray:
    return np.cumsum(np.frombuffer(steps, "<i4"), dtype=np.int32).reshape(-1, 3)


def pack_graph(graph: Graph) -> bytes:
    return safetensors.numpy.save(vars(graph))


def pack_body(body: Body) -> dict[str, object]:
    return {
        "name": body.name,
        "placement": body.placement.ravel().tolist(),
        "first_vertex": body.vertices.start,
        "vertex_count": len(body.vertices),
    }


def _unpack_body(name: str, placement: list[float], first_vertex: int, vertex_count: int) -> Body:
    return Body(name, np.reshape(placement, (4, 4)), range(first_vertex, first_vertex + vertex_count))


def surfaces_of(table: pa.Table) -> Iterator[Geometry]:
    """Decodes each row's geometry. Earlier versions wrote no columns for graphs and bodies."""
    for row in table.to_pylist():
        vertices = np.frombuffer(row["vertices"], "<f4").reshape(-1, 3).copy()
        graph = Graph(**safetensors.numpy.load(row["graph"])) if row.get("graph") else None
        bodies = tuple(_unpack_body(**body) for body in row.get("bodies") or ())
        yield Geometry(vertices, unpack_faces(row["face_steps"]), graph=graph, bodies=bodies)


def cloud_array(column: pa.ChunkedArray) -> np.ndarray:
    """Converts a column of points or normals to a (rows, samples, 3) array."""
    return np.concatenate([np.from_dlpack(chunk.flatten()) for chunk in column.chunks]).reshape(
        len(column), -1, 3
    )


@contextmanager
def writing(file: Location, schema: pa.Schema, compression: str = "none") -> Iterator[pq.ParquetWriter]:
    options = {"use_dictionary": False, "write_statistics": False, "write_batch_size": 1 << 16}
    with (
        file.writing() as stream,
        pq.ParquetWriter(stream, schema, compression=compression, **options) as writer,
    ):
        yield writer


def write_table(file: Location, table: pa.Table) -> None:
    with writing(file, table.schema, "zstd") as writer:
        writer.write_table(table)


def write_surfaces(file: Location, surfaces: pa.Table) -> None:
    with writing(file, surfaces.schema, "zstd") as writer:
        first = 0
        for last in range(1, len(surfaces) + 1):
            group = surfaces.slice(first, last - first)
            if last == len(surfaces) or len(group) == GROUP_ROWS or group.nbytes >= GROUP_BYTES:
                writer.write_table(group)
                first = last


def read_table(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    with file.open() as stream:
        return pq.ParquetFile(stream).read(columns, use_threads=False)


@lru_cache(maxsize=512)
def _footer(file: Location) -> tuple[pq.FileMetaData, np.ndarray]:
    with file.open() as stream:
        footer = pq.read_metadata(stream)
    return footer, np.cumsum([0, *(footer.row_group(g).num_rows for g in range(footer.num_row_groups))])


def row_count(file: Location) -> int:
    return _footer(file)[0].num_rows


def read_rows(file: Location, rows: np.ndarray, columns: Sequence[str] | None = None) -> pa.Table:
    """Reads these rows in this order, from only the row groups that hold them."""
    footer, bounds = _footer(file)
    groups, group_of_row = np.unique(np.searchsorted(bounds, rows, side="right") - 1, return_inverse=True)
    with file.open() as stream:
        parquet = pq.ParquetFile(stream, metadata=footer, pre_buffer=not file.is_local)
        table = parquet.read_row_groups(groups.tolist(), columns, use_threads=False)
    lengths = np.diff(bounds)[groups]
    indices = rows - (bounds[groups] - (np.cumsum(lengths) - lengths))[group_of_row]
    stretches = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
    return pa.concat_tables(table.slice(stretch[0], len(stretch)) for stretch in stretches)


def runs(files: np.ndarray, longest: int) -> Iterator[slice]:
    """Yields stretches of at most `longest` neighbouring rows that lie in one file."""
    bounds = [0, *(np.flatnonzero(files[1:] != files[:-1]) + 1), len(files)]
    for start, stop in pairwise(bounds):
        for first in range(start, stop, longest):
            yield slice(first, min(first + longest, stop))
