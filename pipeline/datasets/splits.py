"""Which shapes are trained on and which are scored."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config import PrepareSettings
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.labelling import Labeller


def annotated(
    dataset: Dataset,
    settings: PrepareSettings,
    usual_splits: Callable[[list[str]], Sequence[str | None]] | None = None,
) -> pa.Table:
    """Returns each row's id, label and split: the stored ones, unless `labels=` or `split=` is set.

    `usual_splits` gives them from the ids, for a data set that has none.
    """
    table = dataset.catalogue.select(["id", "label", "split"])
    if usual_splits and table["split"].null_count == len(table):
        table = table.set_column(2, "split", pa.array(usual_splits(table["id"].to_pylist()), pa.string()))
    labeller, ids = Labeller(settings), table["id"].to_pylist()
    for index, setting in ((1, "labels"), (2, "split")):
        if values := labeller.chosen(setting, ids):
            table = table.set_column(index, table.column_names[index], pa.array(values, pa.string()))
    return table


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """Picks at most `most` of the rows, evenly from the first to the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]


@dataclass(frozen=True)
class Parts:
    """Ascending rows."""

    train: np.ndarray  # all that are neither held out nor identical to a shape that is
    test: np.ndarray  # the test shapes, or else the validation shapes
    distinct: np.ndarray  # the first of each set of identical shapes
    trained_on: np.ndarray  # the same, within `train`

    @classmethod
    def of(cls, dataset: Dataset, table: pa.Table, digest: str | None = None) -> Parts:
        """`digest` is that of the rows that a run was trained on, if it has begun."""
        split = table["split"].fill_null("train")
        train, val, test = (np.flatnonzero(pc.equal(split, name)) for name in ("train", "val", "test"))
        content = dataset.catalogue["hash"].combine_chunks().dictionary_encode().indices.to_numpy()

        def firsts(rows: np.ndarray) -> np.ndarray:
            return np.sort(rows[np.unique(content[rows], return_index=True)[1]])

        # Releases up to 0.3.0 trained on the held-out shapes' twins too, and their runs go on as they began.
        if digest != digest_of(firsts(train)):
            train = train[~np.isin(content[train], content[np.concatenate([val, test])])]
        return cls(train, test if len(test) else val, firsts(np.arange(len(content))), firsts(train))


def digest_of(rows: np.ndarray) -> str:
    return hashlib.sha256(rows.tobytes()).hexdigest()[:16]
