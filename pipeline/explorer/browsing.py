"""Lists of a collection's shapes for the app: all its groups, one group's members, or those found by name."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline.errors import UserError
from pipeline.explorer.finding import Finder
from pipeline.explorer.overview import Overview, examples
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.filters import column_name

Json = dict[str, Any]

PAGE = 60
EXAMPLES = 6
MOST_CHOICES = 30  # An attribute with more distinct values than this is offered without them.


def telling_part(ids: list[str]) -> int | None:
    """Finds which part of these paths, counted from the end, tells them apart."""
    for part in range(1, 4):
        if 4 * len({id.split("/")[-part:][0] for id in ids}) > len(ids) + 3:
            return part
    return None


class Browser:
    def __init__(self, collection: Collection) -> None:
        self.collection, self.overview = collection, Overview(collection)
        self.finder = Finder(collection.table["id"], collection.attributes.table)
        self._telling = telling_part(collection.table["id"][:: len(collection) // 1000 + 1].to_pylist())

    def shapes(self, rows: Sequence[int] | np.ndarray) -> list[Json]:
        """Returns each row's facts, its key, by which the map and the pictures know it, and a short name."""
        keys = self.collection.keys[np.asarray(rows, int)].tolist()
        return [
            facts | {"key": key, "name": self._name(facts["id"])}
            for facts, key in zip(self.collection.facts(rows), keys)
        ]

    def allowed(self, where: Sequence[str]) -> np.ndarray:
        found = self.collection.where(where)
        return np.ones(len(self.collection), bool) if found is None else found

    def groups(self, where: Sequence[str]) -> Json:
        overview, allowed = self.overview, self.allowed(where)
        groups = [
            self._strip(rows)
            | {
                "number": group.number,
                "label": group.label,
                "share": group.label_share,
                "subgroups": len(np.unique(overview.subgroups[rows])),
                "outliers": int(overview.is_outlier[rows].sum()),
            }
            for group in overview.groups
            if len(rows := group.rows[allowed[group.rows]])
        ]
        return {
            "groups": sorted(groups, key=lambda group: -group["size"]),
            "outliers": self._strip(np.flatnonzero(overview.is_outlier & allowed)),
        }

    def members(self, group: int | None, part: str | None, where: Sequence[str], start: int) -> Json:
        """Returns a page of a group or of all shapes. `part` is a subgroup's number, or "outliers"."""
        overview, rows = self.overview, np.arange(len(self.collection))
        if group is not None:
            if (found := next((own for own in overview.groups if own.number == group), None)) is None:
                raise UserError(f"The run has no group {group}.")
            rows = found.rows
        rows = rows[self.allowed(where)[rows]]
        numbers = np.unique(overview.subgroups[rows[:0] if group is None else rows])
        parts = {str(number): rows[overview.subgroups[rows] == number] for number in numbers}
        parts["outliers"] = rows[overview.is_outlier[rows]]
        listed = [{"part": name} | self._strip(own) for name, own in parts.items() if len(own)]
        chosen = rows if part is None else parts.get(part, rows[:0])
        return self._page(chosen, start) | {"size": len(rows), "parts": listed}

    def named(self, text: str, where: Sequence[str], start: int) -> Json:
        rows = self.finder.rows(text)
        return self._page(rows[self.allowed(where)[rows]], start)

    @cached_property
    def conditions(self) -> list[str]:
        """The filters to offer while the user types one."""
        attributes, offered = self.collection.attributes.table, ["length<", "width<", "height<"]
        columns = dict(zip(map(column_name, attributes.column_names), attributes.columns))
        for name, column in (columns | {"label": self.collection.table["label"]}).items():
            values = pc.unique(column.drop_null())
            if len(values) > MOST_CHOICES:
                offered.append(f"{name}=")
            else:
                offered += sorted(f"{name}={value}" for value in values.to_pylist())
        return offered

    def _page(self, rows: np.ndarray, start: int) -> Json:
        return {"total": len(rows), "shapes": self.shapes(rows[start : start + PAGE])}

    def _strip(self, rows: np.ndarray) -> Json:
        return {"size": len(rows), "examples": self.collection.keys[examples(rows, EXAMPLES)].tolist()}

    def _name(self, id: str) -> str:
        return id if self._telling is None else id.split("/")[-self._telling :][0]
