"""The extents of a run's shapes. Each is measured when it is first asked for, and then kept in the run."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets import store
from pipeline.geometry.box import Box
from pipeline.retrieval.geometry_store import INDEX, GeometryStore
from pipeline.storage import Location

FORMAT = 1
SIDES = ("length", "width", "height")
# The file is rewritten once the new boxes are this many, and this share of those known.
WORTH_SAVING, SHARE_WORTH_SAVING = 20, 0.01


class Boxes:
    """Stored boxes are keyed by the hash of a shape's content and unit, so none can go stale."""

    def __init__(self, geometry_store: GeometryStore) -> None:
        self._geometry_store, self._unsaved = geometry_store, 0

    def extents(self, rows: np.ndarray) -> np.ndarray:
        """(rows, 3): the box of least volume in mm, longest side first. NaN where the geometry is lost."""
        geometry_store, known = self._geometry_store, self._known
        wanted = np.unique(rows[np.isnan(known[rows, 0]) & geometry_store.present[rows]])
        for row, surface in zip(wanted, geometry_store.surfaces(wanted)):
            known[row] = Box.of(surface).extents * geometry_store.metadata["size"][row].as_py()
        self._unsaved += len(wanted)
        if self._unsaved >= max(WORTH_SAVING, SHARE_WORTH_SAVING * np.isfinite(known[:, 0]).sum()):
            self._save()
        return known[rows]

    @cached_property
    def _file(self) -> Location:
        # Without its mesh a shape is measured by its sampled points, which give a slightly smaller box.
        kind = "boxes" if self._geometry_store.has_surfaces else "sample-boxes"
        return self._geometry_store.run.location / INDEX / f"{kind}-v{FORMAT}.parquet"

    @cached_property
    def _known(self) -> np.ndarray:
        hashes = self._geometry_store.metadata["hash"]
        known = np.full((len(hashes), 3), np.nan)
        if self._file.exists():
            stored = store.read_table(self._file)
            positions = pc.index_in(hashes, stored["hash"]).combine_chunks()
            rows, found = np.from_dlpack(positions.is_valid().cast(pa.int8())) > 0, positions.drop_null()
            for column, side in enumerate(SIDES):
                known[rows, column] = np.from_dlpack(stored[side].take(found).combine_chunks())
        return known

    def _save(self) -> None:
        rows, self._unsaved = np.flatnonzero(~np.isnan(self._known[:, 0])), 0
        columns = {"hash": self._geometry_store.metadata["hash"].take(rows)} | dict(
            zip(SIDES, self._known[rows].T)
        )
        with suppress(OSError):  # A run that may only be read can still be searched.
            store.write_table(self._file, pa.table(columns))
