"""An inverted index from the words of triangles to the regions that have them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.geometry.polygons import spans
from pipeline.retrieval.partial.regions import WORDS

LAST = np.iinfo(np.uint32).max


class Words:
    def __init__(self, lists: pa.ChunkedArray) -> None:
        """Each region's list is ascending, and holds all of its words up to the last."""
        words, counts = pc.list_flatten(lists).to_numpy(), pc.list_value_length(lists).to_numpy()
        self._highest = np.where(counts < WORDS, LAST, words[np.cumsum(counts) - 1])
        self._entries = words.astype(np.uint64) << 32 | np.arange(len(counts), dtype=np.uint64).repeat(counts)
        self._entries.sort()

    def shared(self, words: np.ndarray) -> np.ndarray:
        """Estimates what share of these distinct, ascending words each region has (Broder 1997)."""
        keys = words.astype(np.uint64) << 32
        starts, stops = self._entries.searchsorted(keys), self._entries.searchsorted(keys | LAST)
        regions = (self._entries[spans(starts, stops - starts)] & LAST).astype(int)
        hits = np.bincount(regions, minlength=len(self._highest))
        # A single word may be shared by chance.
        return np.maximum(hits - 1, 0) / (words.searchsorted(self._highest, side="right") + 1)
