"""The extents of a run's shapes. They are measured as shapes arrive, or else when first asked for."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from pipeline.datasets import store
from pipeline.datasets.progress import Progress, no_progress
from pipeline.geometry.box import Box
from pipeline.geometry.registration.moments import blocks
from pipeline.retrieval.arrays import ABSENT, positions, to_numpy
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.remembering import memory_file, remember
from pipeline.retrieval.workers import Workers

SIDES = ("length", "width", "height")
MEASURING_SECONDS, MEASURED_AT_ONCE = 0.003, 128
# The file is rewritten once the new boxes are this many, and this share of those known.
WORTH_SAVING, SHARE_WORTH_SAVING = 20, 0.01


class Boxes:
    def __init__(self, geometry_store: GeometryStore) -> None:
        self._geometry_store, self._unsaved = geometry_store, 0

    def extents(self, rows: np.ndarray, progress: Progress = no_progress) -> np.ndarray:
        """(rows, 3): the box of least volume in mm, longest side first. NaN where the geometry is lost."""
        geometry_store, known = self._geometry_store, self._known
        wanted = np.unique(rows[np.isnan(known[rows, 0]) & geometry_store.present[rows]])
        if len(wanted):
            shares = [wanted[block] for block in blocks(len(wanted), MEASURED_AT_ONCE)]
            jobs = [(len(share) * MEASURING_SECONDS, partial(_measure, share)) for share in shares]
            known[wanted] = np.concatenate(Workers(geometry_store, progress).run("Measuring boxes", jobs))
            self._unsaved += len(wanted)
            worth_saving = max(WORTH_SAVING, SHARE_WORTH_SAVING * np.isfinite(known[:, 0]).sum())
            if self._unsaved >= worth_saving or len(rows) == len(known):
                self._save()
        return known[rows]

    @cached_property
    def _known(self) -> np.ndarray:
        hashes, file = self._geometry_store.metadata["hash"], memory_file(self._geometry_store, "boxes")
        known = np.full((len(hashes), 3), np.nan)
        if file.exists():
            stored = store.read_table(file)
            indices = positions(hashes, stored["hash"])
            sides = np.column_stack([to_numpy(stored[side]) for side in SIDES])
            known[indices != ABSENT] = sides[indices[indices != ABSENT]]
        return known

    def _save(self) -> None:
        rows, self._unsaved = np.flatnonzero(~np.isnan(self._known[:, 0])), 0
        columns = {"hash": self._geometry_store.metadata["hash"].take(rows)}
        columns |= dict(zip(SIDES, self._known[rows].T))
        remember(memory_file(self._geometry_store, "boxes"), pa.table(columns))


def _measure(rows: np.ndarray, geometry_store: GeometryStore) -> np.ndarray:
    extents = np.array([Box.of(surface).extents for surface in geometry_store.surfaces(rows)])
    return extents * to_numpy(geometry_store.metadata["size"])[rows, None]
