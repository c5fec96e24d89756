"""Reads a prepared data set."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config import PrepareSettings
from pipeline.datasets import store
from pipeline.errors import UserError, require_format
from pipeline.formats import dataset_files
from pipeline.geometry.modality import GRAPHS, SHAPES
from pipeline.geometry.types import Geometry
from pipeline.storage import Location, PathLike

Rows = Sequence[int] | np.ndarray
CATALOGUE_COLUMNS = ["id", "hash", "label", "split", "size", "area", "centre"]
BATCH_ROWS = 256


def read_manifest(location: Location) -> dict[str, Any] | None:
    if not (location / dataset_files.MANIFEST).exists():
        return None
    manifest = (location / dataset_files.MANIFEST).read_json()
    require_format(manifest.get("format"), store.FORMAT, f"The data set {location}")
    return manifest


class Dataset:
    """Rows are in the order of their ids."""

    def __init__(self, location: Location, manifest: dict[str, Any]):
        self.location = location
        self.fingerprint: str = manifest["fingerprint"]
        self.source: str = manifest["source"]
        self.settings = PrepareSettings.checked(manifest["settings"])
        self.modality = GRAPHS if manifest.get("graphs") else SHAPES
        self._length: int = manifest["shapes"]
        self.left_out: dict[str, str] = {}  # Ids that this view of it hides, and why.

    @classmethod
    def open(cls, path: PathLike) -> Dataset:
        location = Location.of(path)
        if (manifest := read_manifest(location)) is None:
            if (location / "dataset" / dataset_files.MANIFEST).exists():
                raise UserError(f"{location} is not a data set, but {location / 'dataset'} is.")
            raise UserError(f"{location} is not a data set: make one with `shapecluster prepare`.")
        if not manifest["complete"]:
            raise UserError(f"The data set {location} is not complete: run `shapecluster prepare` again.")
        return cls(location, manifest)

    def __len__(self) -> int:
        return self._length

    @property
    def has_surfaces(self) -> bool:
        return self.settings.meshes or not self.modality.has_points

    @property
    def samples(self) -> int:
        """The number of points in each row, which is 0 for graphs."""
        return self.settings.samples if self.modality.has_points else 0

    @cached_property
    def catalogue(self) -> pa.Table:
        return self._shapes.select(CATALOGUE_COLUMNS)

    def subset(self, rows: Rows) -> Dataset:
        """Returns a view of these rows alone, which is small enough to send to a task."""
        view = copy.copy(self)
        for cached in ("catalogue", "_addresses"):
            vars(view).pop(cached, None)
        view._shapes, view._length = self._shapes.take(np.asarray(rows, np.int64)), len(rows)
        return view

    def without(self, reasons: dict[str, str]) -> Dataset:
        """Returns a view that also rejects these ids, for the reasons given."""
        if not reasons:
            return self
        hidden = pc.is_in(self.catalogue["id"], pa.array(list(reasons)))
        view = self.subset(np.flatnonzero(pc.invert(hidden)))
        view.left_out = self.left_out | reasons
        return view

    def rejected(self) -> list[tuple[str, str]]:
        table = self._with_status("rejected", ["id", "reason"])
        return list(zip(table["id"].to_pylist(), table["reason"].to_pylist())) + list(self.left_out.items())

    def sidecars(self) -> dict[str, bytes]:
        """Returns the content of the files that annotate the shapes, such as taxonomies, by id."""
        table = self._with_status("ignored", ["id", "sidecar"]).select(["id", "sidecar"]).drop_null()
        return dict(zip(table["id"].to_pylist(), table["sidecar"].to_pylist()))

    def batches(self, rows: Rows | None = None) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields the rows in ascending batches, each with its (n, samples, 3) points and normals."""
        wanted = np.arange(len(self)) if rows is None else np.sort(np.asarray(rows, np.int64))
        if self.samples == 0:
            for start in range(0, len(wanted), BATCH_ROWS):
                part = wanted[start : start + BATCH_ROWS]
                no_points = np.empty((len(part), 0, 3), np.float32)
                yield part, no_points, no_points
            return
        for part, table in self._read("cloud", wanted, ["points", "normals"], BATCH_ROWS):
            yield part, store.cloud_array(table["points"]), store.cloud_array(table["normals"])

    def clouds(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Returns the (rows, samples, 3) points and normals of these rows, in the order given."""
        points, normals = (np.empty((len(rows), self.samples, 3), np.float32) for _ in range(2))
        order = np.argsort(rows)
        for _, some_points, some_normals in self.batches(rows):
            indices, order = order[: len(some_points)], order[len(some_points) :]
            points[indices], normals[indices] = some_points, some_normals
        return points, normals

    def surfaces(self, rows: Rows) -> Iterator[Geometry]:
        """Yields each row's geometry in the frame of its points: mm = vertices * size + centre."""
        if not self.has_surfaces:
            raise UserError(f"{self.location} was prepared with meshes=false, so it holds no surfaces.")
        for _, table in self._read("surface", np.asarray(rows, np.int64), store.SURFACE_SCHEMA.names, 16):
            yield from store.surfaces_of(table)

    @cached_property
    def _shapes(self) -> pa.Table:
        columns = ["cloud_file", "cloud_row", "surface_file", "surface_row"]
        return self._with_status("ok", CATALOGUE_COLUMNS + columns)

    @cached_property
    def _addresses(self) -> dict[str, tuple[list[str], np.ndarray, np.ndarray]]:
        """For clouds and for surfaces: the files, each row's file, and its row there."""
        addresses = {}
        for kind in ("cloud", "surface") if self.has_surfaces else ("cloud",):
            files = self._shapes[f"{kind}_file"].combine_chunks().dictionary_encode()
            rows = np.from_dlpack(self._shapes[f"{kind}_row"].combine_chunks())
            addresses[kind] = files.dictionary.to_pylist(), np.from_dlpack(files.indices), rows
        return addresses

    def _with_status(self, status: str, columns: list[str]) -> pa.Table:
        ledger = store.read_table(self.location / dataset_files.LEDGER, [*columns, "status"])
        if ledger.schema.metadata[b"fingerprint"].decode() != self.fingerprint:
            raise self._changed()

        # Unlike `equal`, this makes no scalar, which would import pandas.
        return (
            ledger.filter(pc.starts_with(ledger["status"], status)).replace_schema_metadata().combine_chunks()
        )

    def _read(
        self, kind: str, rows: np.ndarray, columns: list[str], at_once: int
    ) -> Iterator[tuple[np.ndarray, pa.Table]]:
        names, files, indices = self._addresses[kind]
        for run in store.runs(files[rows], at_once):
            file = self.location / names[files[rows[run.start]]]
            try:
                table = store.read_rows(file, indices[rows[run]], columns)
            except (FileNotFoundError, pa.ArrowInvalid):
                raise self._changed() from None
            yield rows[run], table

    def _changed(self) -> UserError:
        return UserError(
            f"The data set {self.location} has changed or lost a file since it was opened: "
            "run `shapecluster prepare` on it, then this command again."
        )
