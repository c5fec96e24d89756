"""Tables in RUN/index that remember what was computed from geometry.

Their rows are keyed by the hash of a shape's content and unit, so no change to the run makes one wrong.
"""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from pipeline.datasets import store
from pipeline.geometry.registration.congruence import Overlay
from pipeline.retrieval.arrays import ABSENT, positions, to_numpy
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.linking import Rules, Verdicts
from pipeline.runs.layout import INDEX
from pipeline.storage import Location

FORMAT = 1  # Raise it when a measure or the pair test changes.
OVERLAY = pa.struct(
    {"hausdorff_distance": pa.float64(), "transform": pa.list_(pa.float64())}
    | dict.fromkeys(("mirrored", "scaled", "exported", "exact"), pa.bool_())
)
VERDICTS = pa.schema({"a": pa.string(), "b": pa.string(), "overlay": OVERLAY})


def memory_file(geometry_store: GeometryStore, name: str) -> Location:
    # Without its mesh a shape is measured by its sampled points, which give other answers.
    prefix = "" if geometry_store.has_surfaces else "sample-"
    return geometry_store.run.location / INDEX / f"{prefix}{name}-v{FORMAT}.parquet"


def remember(file: Location, table: pa.Table) -> None:
    with suppress(OSError):  # A run that may only be read can still be used.
        store.write_table(file, table)


class KnownMeasures:
    """A record of one NumPy type for each row. `known` marks those that have been measured."""

    def __init__(self, geometry_store: GeometryStore, name: str, dtype: np.dtype) -> None:
        self._file, self._hashes = memory_file(geometry_store, name), geometry_store.metadata["hash"]
        self.values, self.known = np.zeros(len(self._hashes), dtype), np.zeros(len(self._hashes), bool)
        if self._file.exists():
            stored = store.read_table(self._file)
            indices = positions(self._hashes, stored["hash"])
            self.known = indices != ABSENT
            records = np.frombuffer(b"".join(stored["record"].to_pylist()), dtype)
            self.values[self.known] = records[indices[self.known]]

    def add(self, rows: np.ndarray, values: np.ndarray) -> None:
        self.values[rows], self.known[rows] = values, True
        records = pa.array([record.tobytes() for record in self.values[self.known]], pa.large_binary())
        remember(self._file, pa.table({"hash": self._hashes.filter(self.known), "record": records}))


class KnownVerdicts:
    """The pairs that have been compared under one set of rules, refusals included."""

    def __init__(self, geometry_store: GeometryStore, rules: Rules, rows: np.ndarray) -> None:
        """`rows` are the ascending rows that will be compared. No two have the same content."""
        self._file = memory_file(geometry_store, f"verdicts-{rules.name}")
        self._hashes = geometry_store.metadata["hash"]
        stored = store.read_table(self._file) if self._file.exists() else VERDICTS.empty_table()
        is_current = [positions(stored[side], self._hashes) != ABSENT for side in "ab"]
        self._stored = stored = stored.filter(is_current[0] & is_current[1])
        a, b = (positions(stored[side], self._hashes.take(rows)) for side in "ab")
        useful = (a != ABSENT) & (a < b)
        pairs = list(zip(rows[a[useful]].tolist(), rows[b[useful]].tolist()))
        overlays = stored["overlay"].filter(useful)
        self.verdicts: Verdicts = dict.fromkeys(pairs)
        for index, found in zip(
            np.flatnonzero(to_numpy(overlays.is_valid())), overlays.drop_null().to_pylist()
        ):
            transform = np.reshape(found.pop("transform"), (4, 4))
            self.verdicts[pairs[index]] = Overlay(transform=transform, **found)

    def add(self, verdicts: Verdicts) -> None:
        if new := {pair: found for pair, found in verdicts.items() if pair not in self.verdicts}:
            self.verdicts |= new
            overlays = [
                found and vars(found) | {"transform": found.transform.ravel()} for found in new.values()
            ]
            columns = [
                *(self._hashes.take(rows) for rows in np.transpose(list(new))),
                pa.array(overlays, OVERLAY),
            ]
            self._stored = pa.concat_tables([self._stored.cast(VERDICTS), pa.table(columns, schema=VERDICTS)])
            remember(self._file, self._stored)
