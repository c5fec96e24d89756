"""Finds shapes by what users type or paste: a few words, or a file's path on their own machine."""

from functools import cached_property, reduce
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Finder:
    def __init__(self, ids: pa.ChunkedArray, attributes: pa.Table) -> None:
        self._given, self._attributes = ids, attributes

    def rows(self, text: str) -> np.ndarray:
        """Returns the rows whose id or attributes hold every word, or else the file that a path ends in."""
        text = text.strip().strip("\"'“”")
        text = _folded(pa.array([unquote(text) if text.startswith("file:") else text]))[0].as_py()
        words = (pc.match_substring(self._texts, word) for word in set(text.split()))
        rows = np.flatnonzero(reduce(pc.and_, words, pc.is_valid(self._texts)))
        if len(rows) == 0:
            return self._rows_of_path(text)
        ids = self._ids.take(rows)
        is_whole, is_phrase = pc.ends_with(ids, f"/{text}"), pc.match_substring(ids, text)
        return rows[np.lexsort([~found.to_numpy() for found in (is_phrase, is_whole)])]

    def _rows_of_path(self, path: str) -> np.ndarray:
        """Drops folders from the front until an id ends so, and then tries any format of that file."""
        parts = path.split("/")
        for first in range(len(parts)):
            tail = "/" + "/".join(parts[first:])
            found = np.flatnonzero(pc.ends_with(self._ids, tail))
            if len(found) == 0 and "." in parts[-1][1:]:
                found = np.flatnonzero(pc.match_substring(self._ids, tail[: tail.rindex(".") + 1]))
            if len(found):
                return found
        return np.empty(0, int)

    @cached_property
    def _ids(self) -> pa.ChunkedArray:
        return _folded(pc.binary_join_element_wise("", self._given, "/"))

    @cached_property
    def _texts(self) -> pa.ChunkedArray:
        values = (_folded(column.fill_null("")) for column in self._attributes.columns)
        return pc.binary_join_element_wise(self._ids, *values, "\n")


def _folded(texts: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray:
    return pc.replace_substring(pc.utf8_lower(pc.utf8_normalize(texts, "NFKD")), "\\", "/")
