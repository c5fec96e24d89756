"""The nearest descriptors: exact in a small collection, through faiss in a large one."""

import hashlib
import re
from functools import cached_property

import numpy as np

from pipeline.clustering.isolation import call_isolated
from pipeline.storage import Location

FORMAT = 1
LARGE = 150_000  # Exact search of this many takes about 10 ms, little beside comparing geometry.
UNINDEXED_SHARE = 0.05  # Rows added since the index was built are searched exactly, up to this share.
SCORES_AT_ONCE = 1 << 25
APPROXIMATE = "pipeline.retrieval.approximate"
FILE = re.compile(rf"descriptors-v{FORMAT}-(\d+)-([0-9a-f]+)\.faiss")

Neighbours = tuple[np.ndarray, np.ndarray]  # Rows and dot products, (queries, count) each, best first.


class Index:
    def __init__(self, descriptors: np.ndarray, folder: Location) -> None:
        self.descriptors, self.folder = descriptors, folder

    def nearest(self, queries: np.ndarray, count: int) -> Neighbours:
        queries = np.ascontiguousarray(queries, np.float32)
        if len(self.descriptors) < LARGE:
            return exact_nearest(self.descriptors, queries, count)
        stored, covered = self._stored
        rows = call_isolated(APPROXIMATE, "shortlist", stored, queries, count)
        if covered < len(self.descriptors):
            rows = np.hstack([rows, covered + exact_nearest(self.descriptors[covered:], queries, count)[0]])
        if (rows >= 0).sum(axis=1).min() < count:
            return exact_nearest(self.descriptors, queries, count)
        return rescored(self.descriptors, queries, rows, count)

    def build(self) -> None:
        """Do now what the first search would have to."""
        if len(self.descriptors) >= LARGE:
            _ = self._stored

    @cached_property
    def _stored(self) -> tuple[Location | bytes, int]:
        """The faiss index, and how many of the first rows it holds."""
        total = len(self.descriptors)
        earlier = [found for name in self.folder.names() if (found := FILE.fullmatch(name))]
        for found in earlier:
            covered = int(found[1])
            if (1 - UNINDEXED_SHARE) * total <= covered <= total and found[2] == self._digest(covered):
                return self.folder / found[0], covered
        data = call_isolated(APPROXIMATE, "build", self.descriptors)
        file = self.folder / f"descriptors-v{FORMAT}-{total}-{self._digest(total)}.faiss"
        try:
            file.write_bytes(data)
            for found in earlier:
                (self.folder / found[0]).delete()
        except OSError:  # A run that may only be read can still be searched.
            return data, total
        return file, total

    def _digest(self, count: int) -> str:
        return hashlib.sha256(self.descriptors[: count : count // 1024 + 1].tobytes()).hexdigest()[:16]


def exact_nearest(descriptors: np.ndarray, queries: np.ndarray, count: int) -> Neighbours:
    blocks = np.array_split(queries, min(len(queries), len(queries) * len(descriptors) // SCORES_AT_ONCE + 1))
    rows, scores = zip(*(highest(block @ descriptors.T, count) for block in blocks))
    return np.concatenate(rows), np.concatenate(scores)


def rescored(descriptors: np.ndarray, queries: np.ndarray, rows: np.ndarray, count: int) -> Neighbours:
    """Returns the best of each query's `rows` by exact dot product."""
    scores = np.stack([descriptors[own] @ query for own, query in zip(rows, queries)])
    indices, scores = highest(np.where(rows < 0, -np.inf, scores), count)
    return np.take_along_axis(rows, indices, axis=1), scores


def highest(scores: np.ndarray, count: int) -> Neighbours:
    """Returns the indices and values of the highest scores along the last axis."""
    count = min(count, scores.shape[-1])
    indices = np.sort(np.argpartition(scores, -count)[..., -count:]) if count else scores[..., :0].astype(int)
    indices = np.take_along_axis(
        indices, np.argsort(-np.take_along_axis(scores, indices, -1), kind="stable"), -1
    )
    return indices, np.take_along_axis(scores, indices, -1)
