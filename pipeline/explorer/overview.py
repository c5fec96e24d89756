"""What the report and the app both show of a collection: its groups and its map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.explorer.layout import lay_out
from pipeline.explorer.templates import shortened

MAP_STEPS = 100_000
MAX_LEGEND = 40


@dataclass(frozen=True)
class Group:
    number: int
    rows: np.ndarray  # the most typical first
    label: str | None  # the commonest one
    label_share: float

    def examples(self, count: int) -> np.ndarray:
        """Picks members from the most typical to an unusual one, so that a mixed group looks mixed."""
        count = min(count, len(self.rows))
        return self.rows[np.arange(count) * len(self.rows) // max(count, 1)]


def find_groups(table: pa.Table, descriptors: np.ndarray) -> list[Group]:
    """Returns the groups in the `cluster` column, the largest first."""
    clusters = table["cluster"].to_numpy()
    names, labels = _coded_labels(table)
    order = np.argsort(clusters, kind="stable")
    groups = []
    for rows in np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1):
        members = descriptors[rows]
        typical_first = rows[np.argsort(-(members @ members.mean(0)), kind="stable")]
        counts = np.bincount(labels[rows][labels[rows] >= 0], minlength=1)
        label = names[counts.argmax()] if counts.any() else None
        share = float(counts.max() / max(counts.sum(), 1))
        groups.append(Group(int(clusters[rows[0]]), typical_first, label, share))
    return sorted(groups, key=lambda group: -len(group.rows))


def map_data(table: pa.Table, descriptors: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """Returns what `map.js` draws. Where pictures would overlap, the earlier of `rows` is shown."""
    x, y = np.rint(lay_out(descriptors[rows]) * MAP_STEPS).astype(int).T
    shown = table.take(rows)
    names, labels = _coded_labels(shown)
    return {
        "rows": rows.tolist(),
        "x": x.tolist(),
        "y": y.tolist(),
        "groups": shown["cluster"].to_numpy().tolist(),
        "labels": labels.tolist() if names else None,
        "legend": [shortened(name) for name in names] if len(names) <= MAX_LEGEND else [],
    }


def shuffled_rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def _coded_labels(table: pa.Table) -> tuple[list[str], np.ndarray]:
    """Returns the labels' names, and each row's index among them, which is -1 where it has none."""
    coded = table["label"].cast(pa.string()).combine_chunks().dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.fill_null(-1).to_numpy()
