"""The regions of a run's shapes. They are stored by the hash of each shape, so that none can go stale."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from pipeline.datasets import store
from pipeline.geometry.registration.moments import blocks
from pipeline.retrieval.arrays import to_numpy
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.partial.bags import CELLS, Bags
from pipeline.retrieval.partial.regions import SCHEMA, regions_of_rows
from pipeline.retrieval.partial.words import Words
from pipeline.retrieval.workers import Workers
from pipeline.runs.layout import INDEX
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.datasets.progress import Progress

FORMAT = 1
FILE = re.compile(rf"regions-v{FORMAT}-[0-9a-f]+\.parquet")
SHAPES_IN_FILE, SHAPES_IN_JOB, SECONDS_A_SHAPE = 4096, 32, 0.005
# A file is rewritten once this share of it is of shapes that are gone, or once this many files are small.
GONE, SMALL_FILES = 0.25, 16


def silent(phase: str, done: int, total: int) -> None:
    pass


def update_index(geometry_store: GeometryStore, progress: Progress = silent) -> None:
    """Indexes the shapes that are new, and drops those that are gone once they are many."""
    stored = dict(_stored(geometry_store, ["hash"]))
    if not stored and geometry_store.version > 0:
        return  # An older run is indexed by its first partial search, so that adding one file stays quick.
    for _ in _new_regions(geometry_store, list(stored.values()), progress):
        pass
    hashes = geometry_store.metadata["hash"].combine_chunks()
    live = {
        file: pc.sum(pc.is_in(table["hash"], hashes), min_count=0).as_py() for file, table in stored.items()
    }
    small = [file for file in stored if live[file] < SHAPES_IN_FILE / SMALL_FILES]
    worn = [file for file in stored if live[file] < (1 - GONE) * len(stored[file])]
    for files in [small] * (len(small) >= SMALL_FILES) + [[file] for file in worn]:
        # The run may only be read, or the file may have just been merged with others.
        with suppress(OSError, pa.ArrowInvalid):
            table = _distinct([store.read_table(file) for file in files])
            merged = _write(geometry_store, table.filter(pc.is_in(table["hash"], hashes)))
            for file in set(files) - {merged}:
                file.delete()


class RegionIndex:
    """The regions of the shapes that a run holds now, in the order of their diameters."""

    def __init__(self, geometry_store: GeometryStore, progress: Progress = silent) -> None:
        self.geometry_store = geometry_store
        stored = [table for _, table in _stored(geometry_store, SCHEMA.names)]
        table = _distinct([*stored, *_new_regions(geometry_store, stored, progress)])
        rows = _rows_with_surfaces(geometry_store)
        hashes = geometry_store.metadata["hash"].take(rows).combine_chunks().dictionary_encode()
        # Files with the same content share their regions. Each content has a number.
        self.content_of_row = np.full(len(geometry_store.present), -1)
        self.content_of_row[rows] = hashes.indices.to_numpy()
        contents = pc.index_in(table["hash"], hashes.dictionary).fill_null(-1).to_numpy()
        kept = np.flatnonzero((contents >= 0) & (table["area"].to_numpy() > 0))
        kept = kept[np.argsort(table["diameter"].to_numpy()[kept], kind="stable")]
        self.contents = contents[kept]
        self._table = table.drop_columns(["bag", "words"]).take(kept).combine_chunks()
        self.bodies, self.areas, self.diameters = (
            self._table[name].to_numpy() for name in ("body", "area", "diameter")
        )
        self.spreads = pc.list_flatten(self._table["spreads"]).to_numpy().reshape(-1, 3)
        self.bags = Bags(_levels(table["bag"], kept), self.diameters)
        self.words = Words(table["words"].take(kept))

    def __len__(self) -> int:
        return len(self.contents)

    @property
    def searchable(self) -> np.ndarray:
        """Marks the rows that have regions."""
        return np.isin(self.content_of_row, self.contents)

    def region(self, number: int) -> dict[str, Any]:
        return self._table.slice(number, 1).to_pylist()[0]

    def rows_of(self, number: int, allowed: np.ndarray) -> list[int]:
        """Lists the `allowed` rows that have this region."""
        return np.flatnonzero((self.content_of_row == self.contents[number]) & allowed).tolist()

    def within(self, allowed: np.ndarray) -> np.ndarray:
        """Turns a mask of rows into a mask of regions."""
        return np.isin(self.contents, self.content_of_row[allowed])


def _rows_with_surfaces(geometry_store: GeometryStore) -> np.ndarray:
    is_3d = geometry_store.run.plan.domain != "graph"
    return np.flatnonzero(geometry_store.present & to_numpy(geometry_store.metadata["has_surface"]) & is_3d)


def _levels(bags: pa.ChunkedArray, kept: np.ndarray) -> np.ndarray:
    """Gathers the bags as columns, a block at a time, so that no third copy of them is made."""
    levels, rows = np.empty((CELLS, len(kept)), np.uint8), list[np.ndarray]()
    for chunk in filter(len, bags.chunks):
        values = np.frombuffer(chunk.buffers()[1], np.uint8, len(chunk) * CELLS, chunk.offset * CELLS)
        rows += list(values.reshape(-1, CELLS))
    for block in blocks(len(kept), 256):
        levels[:, block] = np.array([rows[index] for index in kept[block]]).T
    return levels


def _stored(geometry_store: GeometryStore, columns: list[str]) -> Iterator[tuple[Location, pa.Table]]:
    folder = geometry_store.run.location / INDEX
    for name in filter(FILE.fullmatch, folder.names()):
        try:
            yield folder / name, store.read_table(folder / name, columns)
        except pa.ArrowInvalid:  # What a damaged file held is worked out again.
            with suppress(OSError):
                (folder / name).delete()
        except OSError:  # Another command has merged it with others, or a page of it does not unpack.
            continue


def _new_regions(
    geometry_store: GeometryStore, stored: list[pa.Table], progress: Progress
) -> Iterator[pa.Table]:
    """Works out and stores the regions of the shapes that have none, a file at a time."""
    known = {hash for table in stored for hash in table["hash"].to_pylist()}
    hashes = geometry_store.metadata["hash"].to_pylist()
    wanted = {hashes[row]: row for row in _rows_with_surfaces(geometry_store) if hashes[row] not in known}
    rows = np.array(sorted(wanted.values()), int)
    workers = Workers(geometry_store, lambda phase, jobs, _: progress(phase, done(jobs), len(rows)))

    def done(jobs: int) -> int:
        return min(block.start + jobs * SHAPES_IN_JOB, len(rows))

    for block in blocks(len(rows), SHAPES_IN_FILE):
        shares = [rows[block][share] for share in blocks(len(rows[block]), SHAPES_IN_JOB)]
        jobs = [(len(share) * SECONDS_A_SHAPE, partial(regions_of_rows, share)) for share in shares]
        table = pa.concat_tables(workers.run("Indexing bodies and surfaces", jobs))
        with suppress(OSError):  # A run that may only be read can still be searched.
            _write(geometry_store, table)
        yield table


def _write(geometry_store: GeometryStore, table: pa.Table) -> Location:
    """Stores the regions, if there are any, under a name that depends on their shapes alone."""
    digest = xxhash.xxh3_64_hexdigest(" ".join(table["hash"].to_pylist()).encode())
    file = geometry_store.run.location / INDEX / f"regions-v{FORMAT}-{digest}.parquet"
    if len(table):
        store.write_table(file, table)
    return file


def _distinct(tables: list[pa.Table]) -> pa.Table:
    """Joins tables, and keeps each shape once. Two commands may have indexed it at the same time."""
    seen: set[str] = set()
    parts = [SCHEMA.empty_table()]
    for table in tables:
        hashes = table["hash"].to_pylist()
        fresh = table if seen.isdisjoint(hashes) else table.filter([hash not in seen for hash in hashes])
        parts.append(fresh.cast(SCHEMA))
        seen.update(hashes)
    return pa.concat_tables(parts)
