"""A collection's partial search, which opens its index when it is first needed."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.errors import UserError
from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry
from pipeline.retrieval.facts import Facts
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.partial.contained import Containment, find_contained
from pipeline.retrieval.partial.index import RegionIndex, silent, update_index
from pipeline.retrieval.partial.regions import StoredShape
from pipeline.retrieval.partial.results import PartialResult
from pipeline.retrieval.partial.search import PartialSearch

if TYPE_CHECKING:
    from pipeline.datasets.progress import Progress


class PartialSearcher:
    def __init__(self, geometry_store: GeometryStore) -> None:
        self.geometry_store, self._opening = geometry_store, threading.Lock()
        self._index: RegionIndex | None = None

    def update_index(self, progress: Progress) -> None:
        update_index(self.geometry_store, progress)

    def index(self, progress: Progress = silent) -> RegionIndex:
        """Opens the index, after adding the shapes that it lacks, as all those of an older run are."""
        with self._opening:
            if self._index is None:
                self._index = RegionIndex(self.geometry_store, progress)
        if len(self._index) == 0:
            raise UserError(
                self.geometry_store.trouble
                or "Partial search needs triangles, and this run stores none: its shapes are point clouds or "
                "graphs, or were prepared with meshes=false."
            )
        return self._index

    def search(
        self, name: str, query: Geometry | int, count: int, allowed: np.ndarray | None, facts: Facts
    ) -> PartialResult:
        """Searches for a shape whose `unit_mm` is known, or for a row, among the `allowed` rows."""
        index, allowed = self.index(), self._rows(allowed)
        if isinstance(query, int):
            allowed[query], query = False, StoredShape(self.geometry_store, query).in_mm()
        if query.graph is not None:
            raise UserError(f"{name} is a graph, and partial search is for 3D shapes.")
        assert query.unit_mm is not None
        try:
            search = PartialSearch(index, Geometry(query.vertices * query.unit_mm, query.faces), allowed)
        except UnreadableShape as fault:
            raise UserError(f"{name}: {fault}.") from None
        result = search.run(name, count)
        known = facts.of([match.row for match in result.matches])
        return replace(result, matches=[replace(match, **own) for match, own in zip(result.matches, known)])

    def contained(
        self, tolerance: Tolerance, mirrored: bool, allowed: np.ndarray | None, progress: Progress
    ) -> list[Containment]:
        return find_contained(self.index(progress), tolerance, mirrored, self._rows(allowed), progress)

    def _rows(self, allowed: np.ndarray | None) -> np.ndarray:
        return self.geometry_store.present & (True if allowed is None else allowed)
