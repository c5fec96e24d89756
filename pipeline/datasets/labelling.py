"""Each shape's label and split: what the layout says, unless the settings say otherwise."""

from collections import Counter

from pipeline.config import PrepareSettings
from pipeline.datasets import layouts
from pipeline.datasets.annotations import Annotations
from pipeline.datasets.layouts import Column, Tree
from pipeline.errors import UserError

KEYWORDS = ("auto", "none", "folders")


class Labeller:
    def __init__(self, settings: PrepareSettings):
        """Reads the CSV files now, so that a fault in one shows before the shapes are read."""
        self._choices = {"labels": settings.labels, "split": settings.split}
        self._files = {
            name: Annotations(name, choice)
            for name in ("labels", "split")
            if (choice := self._choices[name]) not in KEYWORDS
        }

    def __call__(self, tree: Tree) -> tuple[Column, Column, list[str]]:
        """Returns the labels, the splits, and a few lines that say where they came from."""
        layout = layouts.infer(tree) if "auto" in self._choices.values() else layouts.Layout("")
        unknown: Column = [None] * len(tree.ids)
        labels = self.chosen("labels", tree.ids) or layout.labels or unknown
        splits = self.chosen("split", tree.ids) or layout.splits or unknown
        origins = {"auto": layout.name, "folders": "the folders"}
        labels_from, splits_from = (origins.get(choice, choice) for choice in self._choices.values())
        notes = [_describe_labels(labels, labels_from), _describe_splits(splits, splits_from)]
        if self._choices["labels"] == "auto" and not any(labels) and _have_shared_folders(tree.ids):
            notes[0] += " If the folders are classes, give labels=folders."
        notes += [note for file in self._files.values() if (note := file.note_on_unmatched(tree.ids))]
        return labels, splits, notes + tree.warnings

    def chosen(self, name: str, ids: list[str]) -> Column | None:
        """Returns what `labels=` or `split=` gives these shapes, unless it is `auto`."""
        choice = self._choices[name]
        if name in self._files:
            return self._files[name].of(ids)
        if choice == "folders":
            column = (layouts.forced_labels if name == "labels" else layouts.forced_splits)(ids)
            if not any(column):
                raise UserError(f"{name}=folders: no shape lies in such a folder. One id is '{ids[0]}'.")
            return column
        return None if choice == "auto" else [None] * len(ids)


def _have_shared_folders(ids: list[str]) -> bool:
    return 1 < len(set(layouts.forced_labels(ids)) - {None}) <= len(ids) // 2


def _describe_labels(labels: Column, origin: str) -> str:
    classes = sorted({label for label in labels if label})
    if not classes:
        return "Labels: none."
    some = ", ".join(classes[:4]) + (", ..." if len(classes) > 4 else "")
    rest = f"; {missing:,} without one" if (missing := labels.count(None)) else ""
    noun = "class" if len(classes) == 1 else "classes"
    return f"Labels: {len(classes):,} {noun} from {origin} ({some}){rest}."


def _describe_splits(splits: Column, origin: str) -> str:
    counts = Counter(splits)
    if not any(counts):
        return "Split: none."
    shares = (
        f"{counts[name]:,} {name or 'in none'}" for name in ("train", "val", "test", None) if counts[name]
    )
    return f"Split: {', '.join(shares)}, from {origin}."
