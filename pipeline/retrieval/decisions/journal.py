"""A record that only grows. Each entry is a file of its own, so no writer can replace what another wrote."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from threading import RLock
from typing import Any

import numpy as np
from filelock import FileLock

from pipeline.errors import UserError, require_format
from pipeline.retrieval.arrays import to_arrow
from pipeline.retrieval.collection import Collection
from pipeline.storage import Location

FORMAT = 1
FOLDER = "decisions"
Entry = dict[str, Any]  # Has `name`, `by` and `at`, beside what its topic stores.
Reference = tuple[int, str, str]  # A shape's key, and its id and hash when the entry was made.


class Conflict(UserError):
    """What the user was looking at has changed, so nothing was recorded."""


class Journal:
    def __init__(self, run: Location, topic: str) -> None:
        self._folder, self._lock = run / FOLDER / topic, RLock()
        self._read: dict[str, Entry] = {}

    def entries(self) -> list[Entry]:
        """Returns them all, the oldest first. Each file is read only once."""
        with self._lock:
            names = [name for name in self._folder.names() if name[0].isdigit() and name.endswith(".json")]
            for name in set(names) - self._read.keys():
                entry = (self._folder / name).read_record()
                require_format(entry.get("format"), FORMAT, str(self._folder / name))
                self._read[name] = entry | {"name": name.removesuffix(".json")}
            return [self._read[name] for name in names]

    def append(self, by: str, **content: Any) -> None:
        with self._lock:
            # An entry sorts after all that its writer has seen, even if another machine's clock is ahead.
            latest = max((int(entry["name"].partition("-")[0]) for entry in self.entries()), default=0)
            name = f"{max(time.time_ns(), latest + 1):020}-{uuid.uuid4().hex[:8]}.json"
            at = datetime.now(UTC).isoformat(timespec="seconds")
            (self._folder / name).write_json({"format": FORMAT, "by": by, "at": at} | content)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keeps other writers out between a check and the entry that depends on it. S3 has no such lock."""
        if self._folder.is_local:
            os.makedirs(self._folder.path, exist_ok=True)
        with self._lock, FileLock((self._folder / ".lock").path) if self._folder.is_local else nullcontext():
            yield


def references(collection: Collection, rows: Iterable[int]) -> list[Reference]:
    shapes = collection.table.select(["key", "id", "hash"]).take(to_arrow(np.fromiter(rows, np.int64)))
    return list(zip(*shapes.to_pydict().values()))


def current_rows(collection: Collection, entries: Sequence[Entry]) -> list[list[int]]:
    """Returns the row of each of each entry's `shapes`, or -1. A file that has come back counts as itself."""
    shapes = [shape for entry in entries for shape in entry["shapes"]]
    rows = collection.rows_of_keys([key for key, _, _ in shapes]).tolist()
    for index, (_, id, content) in enumerate(shapes):
        if rows[index] < 0 and (row := collection.row_of(id)) is not None:
            rows[index] = row if collection.table["hash"][row].as_py() == content else -1
    ends = np.cumsum([len(entry["shapes"]) for entry in entries], dtype=int)
    return [rows[end - len(entry["shapes"]) : end] for entry, end in zip(entries, ends)]
