"""The files that `labels=` and `split=` name."""

import json
import re
from collections import defaultdict
from collections.abc import Collection
from itertools import chain
from typing import Literal
from unicodedata import normalize

from pipeline.errors import UserError
from pipeline.formats.readers.rows import rows_of
from pipeline.storage import Location

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SHOWN = 5
_KEY_TITLES = ("modelid", "id", "path", "file", "filename", "name")
_VALUE_TITLES = {"labels": ("label", "class", "category"), "split": ("split", "set", "subset")}


def taxonomy(content: bytes) -> dict[str, str]:
    """Returns the first name of each synset in ShapeNet's taxonomy.json."""
    try:
        return {synset["synsetId"]: synset["name"].split(",")[0] for synset in json.loads(content)}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UserError("it is not ShapeNet's taxonomy") from None


class Annotations:
    """A value for each shape that the file names: by id, by the id's last parts, or without the suffix."""

    def __init__(self, setting: Literal["labels", "split"], path: str):
        self._what = f"{setting}={path}"
        self.values: dict[str, str] = {}
        spellings: dict[str, str] = {}  # Bolt and BOLT are one class.
        try:
            file = Location.of(path)
            if not file.info().is_file:
                raise UserError("give auto, none, folders, or a CSV file that exists")
            content, is_json = file.read_bytes(), file.name.lower().endswith(".json")
            pairs = taxonomy(content).items() if is_json else _pairs(rows_of(content), _VALUE_TITLES[setting])
            for key, value in pairs:
                spelling = spellings.setdefault(normalize("NFKC", value).casefold(), value)
                self._add(key, spelling if setting == "labels" else _split(key, value))
        except UserError as error:
            raise UserError(f"{self._what}: {error}.") from None

    def _add(self, key: str, value: str) -> None:
        key = tidy_key(key)
        if self.values.setdefault(key, value) != value:
            raise UserError(f"{key} is both '{self.values[key]}' and '{value}'")

    def of(self, ids: list[str]) -> list[str | None]:
        keys = keys_of(ids, self.values)
        if not any(keys):
            raise UserError(f"{self._what} names none of the shapes, whose ids are such as '{ids[0]}'.")
        return [self.values[key] if key else None for key in keys]

    def note_on_unmatched(self, ids: list[str]) -> str | None:
        """Describes the keys that match no shape."""
        if not (keys := unmatched_keys(ids, self.values, keys_of(ids, self.values))):
            return None
        some = ", ".join(map(repr, keys[:SHOWN])) + (", ..." if len(keys) > SHOWN else "")
        return f"{self._what}: {len(keys):,} of its {len(self.values):,} keys match no shape ({some})."


def tidy_key(key: str) -> str:
    # The apostrophe is what guards against formulas in the CSV files written here.
    return re.sub(r"^'(?=[=+@-])|^\./", "", key.replace("\\", "/"))


def keys_of(ids: list[str], keys: Collection[str]) -> list[str | None]:
    """Returns the key that names each shape most closely, if any does."""
    found = [next((name for name in _names_of(id) if name in keys), None) for id in ids]
    if len(set(found) - {None}) == len(keys):
        return found
    known = _retyped_keys(ids, keys) | {key: key for key in keys}
    return [next((known[name] for name in _names_of(id) if name in known), None) for id in ids]


def unmatched_keys(ids: list[str], keys: Collection[str], found: list[str | None]) -> list[str]:
    """Lists the keys that match no shape. One that a closer key overrides counts as matched."""
    if unused := set(keys).difference(found):
        unused.difference_update(chain.from_iterable(map(_names_of, ids)))
    return [key for key in keys if key in unused]


def _retyped_keys(ids: list[str], keys: Collection[str]) -> dict[str, str]:
    """Finds the key of each name that lost leading zeros or changed case, where that is unambiguous."""
    loose_keys, names = defaultdict(list), defaultdict(set)
    for key in keys:
        loose_keys[_loosely(key)].append(key)
    for name in chain.from_iterable(map(_names_of, ids)):
        if (loose := _loosely(name)) in loose_keys:
            names[loose].add(name)
    return {
        found.pop(): loose_keys[loose][0]
        for loose, found in names.items()
        if len(found) == len(loose_keys[loose]) == 1
    }


def _names_of(id: str) -> tuple[str, ...]:
    """Returns the keys that could mean this shape, from the closest to the widest."""
    parts = normalize("NFC", id).split("/")
    tails = ["/".join(parts[first:]) for first in range(len(parts))]
    # A folder's name is the key where each shape has its own, as in ShapeNet and ABC.
    return *tails, *(tail.rpartition(".")[0] for tail in tails), *reversed(parts[:-1])


def _loosely(key: str) -> str:
    """Reduces a key to what is left of it whatever a spreadsheet has done to it."""
    return (key.lstrip("0") or "0") if key.isdecimal() else key.casefold()


def _pairs(rows: list[list[str]], value_titles: tuple[str, ...]) -> list[tuple[str, str]]:
    """Reads keys and values from the columns that a header names, or else from the first two."""
    key, value = 0, 1
    for index, row in enumerate(rows[:20]):
        titles = [cell.lower() for cell in row]
        keys, values = (
            [titles.index(t) for t in known if t in titles] for known in (_KEY_TITLES, value_titles)
        )
        if keys and values:
            key, value, rows = keys[0], values[0], rows[index + 1 :]
            break
    else:
        if not rows or max(len([cell for cell in row if cell]) for row in rows) != 2:
            raise UserError(f"it needs the columns id and {value_titles[0]}")
    return [(row[key], row[value]) for row in rows if len(row) > max(key, value) and row[key] and row[value]]


def _split(key: str, value: str) -> str:
    if value.lower() not in SPLITS:
        raise UserError(f"{key} has the split '{value}', which is not train, val or test")
    return SPLITS[value.lower()]
