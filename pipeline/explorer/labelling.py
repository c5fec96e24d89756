"""The app's view of `classify`: the classes so far, and the shapes to look at next."""

from collections.abc import Mapping
from threading import Lock
from typing import Literal

import numpy as np

from pipeline.explorer.browsing import Browser, Json
from pipeline.retrieval.classifying.classification import STATUSES, Classification
from pipeline.retrieval.decisions.journal import Journal
from pipeline.retrieval.decisions.labels import record_labels, recorded_labels, write_classes

Pile = Literal["suggested", "unsure", "unlike", "given", "class"]


class Labeller:
    def __init__(self, browser: Browser, journal: Journal) -> None:
        self._browser, self._collection, self._journal = browser, browser.collection, journal
        self._lock, self._writing = Lock(), Lock()
        self._latest: tuple[int, Classification] | None = None  # With the number of entries behind it.
        self._written: Classification | None = None

    def classification(self) -> Classification:
        with self._lock:
            entries = self._journal.entries()
            if self._latest is None or self._latest[0] != len(entries):
                labels = recorded_labels(self._collection, entries)
                self._latest = len(entries), Classification(self._collection.descriptors, labels)
            return self._latest[1]

    def label(self, by: str, labels: Mapping[str, str]) -> None:
        """Records labels by id, where no text takes one back, and brings `classes.csv` up to date."""
        by_row = {self._collection.require_row(id): label or None for id, label in labels.items()}
        with self._journal.turn():
            record_labels(self._collection, self._journal, by, by_row)
        # Labels that arrive while one round is worked out all go into the next.
        with self._writing:
            if (latest := self.classification()) is not self._written:
                write_classes(self._collection, latest)
                self._written = latest

    def summary(self) -> Json:
        found = self.classification()
        if not found.names:
            return {"classes": [], "given": 0, "unlike": 0, "expected": None}
        result = found.result
        sizes, given = np.bincount(result.classes), np.bincount(result.classes[found.labelled])
        keys = dict(
            zip(result.classes[found.labelled].tolist(), self._collection.keys[found.labelled].tolist())
        )
        guessed = np.delete(result.confidence, found.labelled)
        return {
            "classes": [
                {"name": name, "size": int(sizes[number]), "given": int(given[number]), "key": keys[number]}
                for number, name in enumerate(found.names)
            ],
            "given": len(found.labelled),
            "unlike": int(result.is_unlike.sum()),
            "expected": float(guessed.mean()) if len(guessed) else None,
        }

    def pile(self, pile: Pile, name: str, count: int) -> Json:
        """Returns the first shapes of a pile, each with its class. `name` is that of the pile `class`."""
        found = self.classification()
        if not found.names:
            rows = found.suggestions(count) if pile == "suggested" else np.empty(0, int)
            return {"total": len(rows), "shapes": self._browser.shapes(rows)}
        result = found.result
        if pile == "suggested":
            rows = found.suggestions(count)
        elif pile == "given":
            rows = found.labelled[np.argsort(result.classes[found.labelled], kind="stable")]
        else:
            is_named = np.array([own == name for own in found.names])[result.classes]
            chosen = {"unsure": result.confidence < 1, "unlike": result.is_unlike, "class": is_named}[pile]
            rows = np.flatnonzero(chosen)[np.argsort(result.confidence[chosen], kind="stable")]
        shapes = [
            shape
            | {
                "class": found.names[result.classes[row]],
                "confidence": float(result.confidence[row]),
                "status": STATUSES[found.statuses[row]],
            }
            for row, shape in zip(rows, self._browser.shapes(rows[:count]))
        ]
        return {"total": len(rows), "shapes": shapes}
