"""What is known of each shape beside its geometry, and the shapes that conditions on it choose."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from pipeline.errors import UserError
from pipeline.geometry.box import rounded
from pipeline.retrieval.arrays import taken, to_arrow
from pipeline.retrieval.attributes import Attributes
from pipeline.retrieval.boxes import SIDES, Boxes
from pipeline.retrieval.catalogue import path_of
from pipeline.retrieval.filters import BUILT_IN, Condition, column_name
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.saved_groups import SavedGroups

Record = dict[str, Any]
MASKS_KEPT = 64


class Facts:
    def __init__(self, geometry_store: GeometryStore, boxes: Boxes | None, groups: SavedGroups) -> None:
        """Graphs have no `boxes`."""
        self._geometry_store, self._boxes, self._groups = geometry_store, boxes, groups
        self.attributes = Attributes(geometry_store)
        self._masks: dict[str, np.ndarray] = {}

    def of(self, rows: Sequence[int] | np.ndarray) -> list[Record]:
        """Returns each row's id, path, label, group, extents, attributes and stale."""
        rows = np.asarray(rows, np.int64)
        origins = taken(self._geometry_store.metadata.select(["id", "source", "file", "stale"]), rows)
        labels = self._geometry_store.run.table["label"].take(to_arrow(rows)).to_pylist()
        extents, groups = self.extents(rows), self._groups.numbers[rows].tolist()
        boxes = [rounded(box) if known else None for box, known in zip(extents, np.isfinite(extents[:, 0]))]
        return [
            {
                "id": origin["id"],
                "path": path_of(origin["source"], origin["file"]),
                "label": label,
                "group": group,
                "extents": box,
                "attributes": attributes,
                "stale": origin["stale"],
            }
            for origin, label, group, box, attributes in zip(
                origins.to_pylist(), labels, groups, boxes, self.attributes.of(rows)
            )
        ]

    def extents(self, rows: np.ndarray) -> np.ndarray:
        return self._boxes.extents(rows) if self._boxes else np.full((len(rows), 3), np.nan)

    def where(self, conditions: str | Sequence[str]) -> np.ndarray | None:
        conditions = [conditions] if isinstance(conditions, str) else conditions
        return reduce(np.logical_and, map(self._mask, conditions)).copy() if conditions else None

    def _mask(self, text: str) -> np.ndarray:
        if (mask := self._masks.get(text)) is None:
            if len(self._masks) >= MASKS_KEPT:
                self._masks = {}
            mask = self._masks[text] = self._evaluated(text)
        return mask

    def _evaluated(self, text: str) -> np.ndarray:
        attributes, table = self.attributes.table, self._geometry_store.run.table
        columns = dict(zip(map(column_name, attributes.column_names), attributes.columns))
        condition = Condition.parse(text, [*BUILT_IN, *columns])
        if condition.name in SIDES:
            if self._boxes is None:
                raise UserError(f"{condition}: graphs have no dimensions.")
            condition.on_lengths(np.empty(0))  # A slip is refused before any box is measured.
            return condition.on_lengths(self.extents(np.arange(len(table)))[:, SIDES.index(condition.name)])
        if condition.name == "group":
            return condition.on_texts(to_arrow(self._groups.numbers))
        return condition.on_texts(
            columns[condition.name] if condition.name in columns else table[condition.name]
        )
