"""What the report and the app both show of a collection: its groups, its outliers and its map."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.explorer.layout import lay_out
from pipeline.explorer.templates import shortened
from pipeline.retrieval import grouping
from pipeline.retrieval.collection import Collection

MAP_STEPS = 100_000
MAX_IN_KEY = 2000


@dataclass(frozen=True)
class Group:
    number: int
    rows: np.ndarray  # the most typical first
    label: str | None  # the commonest one
    label_share: float


class Overview:
    def __init__(self, collection: Collection) -> None:
        self._collection = collection

    @cached_property
    def groups(self) -> list[Group]:
        collection = self._collection
        return find_groups(collection.group_numbers, collection.table["label"], collection.descriptors)

    @cached_property
    def subgroups(self) -> np.ndarray:
        return self._details["subgroup"].to_numpy()

    @cached_property
    def is_outlier(self) -> np.ndarray:
        return self._details["outlier"].to_numpy()

    @cached_property
    def _details(self) -> pa.Table:
        """What `groups` stored, or else the same for the groups from training."""
        collection = self._collection
        if collection.saved_group_table is not None:
            return collection.saved_group_table
        return grouping.group(collection.descriptors, None, None, collection.group_numbers)

    def map_data(self, rows: np.ndarray, positions: np.ndarray) -> dict[str, Any]:
        """Returns what `map.js` draws. Where pictures would overlap, the earlier of `rows` is shown."""
        names, labels = _coded(self._collection.table["label"].take(rows))
        colourings = {"group": {"numbers": self._collection.group_numbers[rows].tolist()}}
        return {
            "keys": self._collection.keys[rows].tolist(),
            "x": positions[:, 0].tolist(),
            "y": positions[:, 1].tolist(),
            "colourings": colourings | ({"label": colouring(names, labels)} if names else {}),
        }


def find_groups(numbers: np.ndarray, labels: pa.ChunkedArray, descriptors: np.ndarray) -> list[Group]:
    """Returns the groups that `numbers` make of the shapes, the largest first."""
    names, codes = _coded(labels)
    order = np.argsort(numbers, kind="stable")
    groups = []
    for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        members = descriptors[rows]
        typical_first = rows[np.argsort(-(members @ members.mean(0)), kind="stable")]
        counts = np.bincount(codes[rows][codes[rows] >= 0], minlength=1)
        label = names[counts.argmax()] if counts.any() else None
        share = float(counts.max() / max(counts.sum(), 1))
        groups.append(Group(int(numbers[rows[0]]), typical_first, label, share))
    return sorted(groups, key=lambda group: -len(group.rows))


def examples(rows: np.ndarray, count: int) -> np.ndarray:
    """Picks evenly from a group's members, typical to unusual, so that a mixed group looks mixed."""
    count = min(count, len(rows))
    return rows[np.arange(count) * len(rows) // max(count, 1)]


def map_positions(descriptors: np.ndarray) -> np.ndarray:
    return np.rint(lay_out(descriptors) * MAP_STEPS).astype(int)


def colouring(names: list[str], codes: np.ndarray) -> dict[str, Any]:
    """Numbers the commonest names in alphabetical order. A shape with none of them gets -1."""
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    kept = sorted(np.argsort(-counts, kind="stable")[:MAX_IN_KEY], key=lambda code: names[code].casefold())
    numbers = np.full(len(names) + 1, -1)
    numbers[kept] = np.arange(len(kept))
    return {"numbers": numbers[codes].tolist(), "names": [shortened(names[code]) for code in kept]}


def shuffled_rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def _coded(labels: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """Returns the labels' names, and each row's index among them, which is -1 where it has none."""
    coded = labels.cast(pa.string()).combine_chunks().dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.fill_null(-1).to_numpy()
