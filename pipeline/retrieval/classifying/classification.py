"""The classes of a collection's shapes, given labels for a few of them."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np

from pipeline.errors import UserError
from pipeline.retrieval.classifying.distances import Distances
from pipeline.retrieval.classifying.spreading import Spread, spread
from pipeline.retrieval.classifying.suggesting import suggest

Labels = Mapping[str, str] | str | os.PathLike[str]  # By id, or in a CSV file.
MOST_CLASSES, MOST_SUGGESTED = 2000, 1000
STATUSES = GIVEN, INFERRED, UNLIKE = "given", "inferred", "unlike"


class Classification:
    def __init__(self, descriptors: np.ndarray, labels: Mapping[int, str]) -> None:
        """`labels` are by row. Bolt and BOLT are one class, under the spelling that comes first."""
        spellings: dict[str, str] = {}
        spelled = [spellings.setdefault(_folded(label), label) for label in labels.values()]
        self.names = [spellings[folded] for folded in sorted(spellings)]
        if len(self.names) > MOST_CLASSES:
            raise UserError(
                f"The labels name {len(self.names):,} classes, and the limit is {MOST_CLASSES:,}."
            )
        numbers = {name: number for number, name in enumerate(self.names)}
        order = np.argsort(list(labels))
        self.labelled = np.array(list(labels), np.int64)[order]
        self._classes = np.array([numbers[name] for name in spelled], np.int64)[order]
        self._distances = Distances(descriptors)

    @cached_property
    def result(self) -> Spread:
        if not self.names:
            raise UserError("No shape has a label yet. `shapecluster classify RUN --suggest 40` picks some.")
        return spread(self._distances, self.labelled, self._classes)

    @cached_property
    def statuses(self) -> np.ndarray:
        """Each shape's index in `STATUSES`."""
        statuses = np.where(self.result.is_unlike, STATUSES.index(UNLIKE), STATUSES.index(INFERRED))
        statuses[self.labelled] = STATUSES.index(GIVEN)
        return statuses

    def suggestions(self, count: int) -> np.ndarray:
        """Returns the rows that are most worth labelling next."""
        if not 1 <= count <= MOST_SUGGESTED:
            raise UserError(f"Ask for between 1 and {MOST_SUGGESTED:,} suggestions, not {count:,}.")
        confidence = self.result.confidence if self.names else np.zeros(len(self._distances))
        return suggest(self._distances, count, self.labelled, confidence)

    def columns(self, ids: list[str]) -> dict[str, list[Any]]:
        """Returns the columns of `classes.csv`, with a row for each shape."""
        return {
            "id": ids,
            "label": np.array(self.names, object)[self.result.classes].tolist(),
            "confidence": self.result.confidence.round(3).tolist(),
            "status": np.array(STATUSES, object)[self.statuses].tolist(),
        }


def labels_by_row(labels: Labels, ids: list[str]) -> tuple[dict[int, str], str | None]:
    """Matches labels to shapes, and describes those of a file that match none."""
    rows = {id: row for row, id in enumerate(ids)}
    if isinstance(labels, Mapping):
        if unknown := next((id for id in labels if id not in rows), None):
            raise UserError(f"The run has no shape with the id {unknown!r}.")
        return {rows[id]: str(label) for id, label in labels.items() if label not in (None, "")}, None
    from pipeline.datasets.annotations import Annotations, keys_of  # Imports the readers.

    file, note = Annotations("labels", os.fspath(labels)), None
    # A whole id means that shape alone, and not the files of the same name in other folders.
    found = {rows[key]: label for key, label in file.values.items() if key in rows}
    if len(found) < len(file.values):
        matched = enumerate(keys_of(ids, file.values.keys() - rows.keys()))
        found = {row: file.values[key] for row, key in matched if key} | found
        note = file.note_on_unmatched(ids)
    if not found:
        raise UserError(f"{labels} names none of the shapes, whose ids are such as '{ids[0]}'.")
    # The apostrophe is what guards against formulas in the CSV files written here.
    return {row: re.sub(r"^'(?=[=+@-])", "", label) for row, label in found.items()}, note


def _folded(label: str) -> str:
    return normalize("NFKC", label).casefold()
