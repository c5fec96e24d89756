"""The labels that users have given in a run, and the two CSV files of `shapecluster classify`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.errors import UserError
from pipeline.formats.spreadsheet import csv_bytes, write_csv
from pipeline.retrieval.classifying.classification import Classification, labels_by_row
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.decisions.journal import Entry, Journal, current_rows, references
from pipeline.storage import Location

TOPIC = "labels"
CLASSES, TO_LABEL = "classes.csv", "to_label.csv"


def recorded_labels(collection: Collection, entries: Sequence[Entry]) -> dict[int, str]:
    """Returns each row's latest label."""
    entries = entries[max((index for index, entry in enumerate(entries) if entry["fresh"]), default=0) :]
    labels: dict[int, str | None] = {}
    for entry, rows in zip(entries, current_rows(collection, entries)):
        labels |= zip(rows, entry["labels"])
    return {row: label for row, label in labels.items() if label and row >= 0}


def record_labels(
    collection: Collection, journal: Journal, by: str, labels: Mapping[int, str | None], fresh: bool = False
) -> Classification:
    """Adds labels by row, where None takes one back. With `fresh`, the earlier ones no longer count."""
    before = recorded_labels(collection, journal.entries())
    after = {row: label for row, label in {**({} if fresh else before), **labels}.items() if label}
    classification = Classification(collection.descriptors, after)  # What it refuses is not recorded.
    if after != before:
        new = {row: label for row, label in labels.items() if fresh or before.get(row) != label}
        journal.append(by, shapes=references(collection, new), labels=list(new.values()), fresh=fresh)
    return classification


def classes_csv(collection: Collection, classification: Classification) -> bytes:
    columns = classification.columns(collection.table["id"].to_pylist())
    return csv_bytes(list(columns), zip(*columns.values()))


def write_classes(collection: Collection, classification: Classification) -> None:
    file = collection.run.location / CLASSES
    if classification.names:
        file.write_bytes(classes_csv(collection, classification))
    else:
        file.delete()


def restore_classes(collection: Collection) -> None:
    """Writes `classes.csv` if shapes have been labelled and it is missing, as after a change to the run."""
    run = collection.run.location
    if not (run / CLASSES).exists() and (entries := Journal(run, TOPIC).entries()):
        write_classes(
            collection, Classification(collection.descriptors, recorded_labels(collection, entries))
        )


@dataclass(frozen=True)
class Round:
    """What `classify` did."""

    classification: Classification
    taken: dict[Location, int]  # How many labels came from each file.
    suggested: np.ndarray
    notes: list[str]


def run_round(
    collection: Collection, by: str, file: Location | None, suggest: int | None, fresh: bool
) -> Round:
    """Takes the file's labels, classifies every shape, and suggests the next ones to label."""
    run, ids = collection.run.location, collection.table["id"].to_pylist()
    journal, sheet = Journal(run, TOPIC), run / TO_LABEL
    earlier = recorded_labels(collection, entries := journal.entries())
    found: dict[Location, dict[int, str]] = {}
    notes = []
    # New suggestions replace the sheet, so whatever has been written into it is taken first.
    if suggest and sheet != file and not fresh and sheet.exists() and _has_labels(_rows(sheet)):
        filled = labels_by_row(sheet.uri, ids)[0]
        # What was taken before may have been corrected since, and must not come back.
        rows_by_entry = zip(entries, current_rows(collection, entries))
        taken = {pair for entry, own in rows_by_entry for pair in zip(own, entry["labels"])}
        found[sheet] = dict(pair for pair in filled.items() if pair not in taken)
    if file is not None:
        if not _has_labels(rows := _rows(file)):
            raise UserError(f"{file} holds no labels. Write each shape's class into its column `label`.")
        found[file], note = labels_by_row(file.uri, ids)
        notes += [note] if note else []
        if {"confidence", "status"} <= set(rows[0]) and earlier:
            found[file] = _without_guesses(found[file], earlier, collection)
    labels = {row: label for own in found.values() for row, label in own.items()}
    classification = record_labels(collection, journal, by, labels, fresh)
    if not suggest and not fresh:
        _ = classification.result  # It refuses if there are no labels.
    suggested = classification.suggestions(suggest) if suggest else np.empty(0, int)
    write_classes(collection, classification)
    if suggest:
        write_csv(sheet, ["id", "label"], ([ids[row], ""] for row in suggested))
    return Round(classification, {file: len(own) for file, own in found.items() if own}, suggested, notes)


def _rows(file: Location) -> list[list[str]]:
    from pipeline.formats.readers.rows import rows_of  # Imports the readers.

    try:
        if not file.info().is_file:
            raise UserError("there is no such file")
        return rows_of(file.read_bytes())
    except UserError as error:
        raise UserError(f"{file}: {error}.") from None


def _has_labels(rows: list[list[str]]) -> bool:
    titles = [title.lower() for title in rows[0]] if rows else []
    if "label" not in titles:
        return bool(rows)
    return any(any(row[titles.index("label") :][:1]) for row in rows[1:])


def _without_guesses(
    labels: dict[int, str], earlier: dict[int, str], collection: Collection
) -> dict[int, str]:
    """Of an edited `classes.csv`, keeps the given and the corrected labels. The rest are only guesses."""
    before = Classification(collection.descriptors, earlier)
    guesses = [before.names[number] for number in before.result.classes]
    return {row: label for row, label in labels.items() if row in earlier or label != guesses[row]}
