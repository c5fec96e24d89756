"""The nearest descriptors: exact in a small collection, through faiss in a large one."""

import re
from functools import cached_property

import numpy as np
import xxhash

from pipeline.clustering.isolation import call_isolated
from pipeline.retrieval.arrays import positions, to_arrow
from pipeline.storage import Location

FORMAT = 2
LARGE = 150_000  # Exact search of this many takes about 10 ms, little beside comparing geometry.
UNINDEXED_SHARE = 0.05  # Rows that changed since the index was built are searched exactly, up to this share.
SCORES_AT_ONCE = 1 << 23
FEW_ALLOWED = 0.25
SIGNED_VALUES = 16  # Another shape changes all the values of a descriptor, so these many tell it.
ENTRIES = ".entries"
APPROXIMATE = "pipeline.retrieval.approximate"
FILE = re.compile(r"descriptors-v(\d+)-[-0-9a-f]+\.faiss")

Neighbours = tuple[np.ndarray, np.ndarray]  # Rows and dot products, (queries, count) each, best first.


class Index:
    def __init__(self, descriptors: np.ndarray, folder: Location, keys: np.ndarray | None = None) -> None:
        """`keys` tell the rows apart, and stay with them when other rows come and go."""
        self.descriptors, self.folder = descriptors, folder
        self._keys = np.arange(len(descriptors)) if keys is None else keys

    def nearest(self, queries: np.ndarray, count: int) -> Neighbours:
        queries = np.ascontiguousarray(queries, np.float32)
        if len(self.descriptors) < LARGE:
            return exact_nearest(self.descriptors, queries, count)
        stored, rows_of_entries, unindexed = self._stored
        entries = call_isolated(APPROXIMATE, "shortlist", stored, queries, count)
        rows = np.where(entries < 0, -1, rows_of_entries[entries])
        if len(unindexed):
            rows = np.hstack([rows, unindexed[exact_nearest(self.descriptors[unindexed], queries, count)[0]]])
        if (rows >= 0).sum(axis=1).min() < count:
            return exact_nearest(self.descriptors, queries, count)
        return rescored(self.descriptors, queries, rows, count)

    def nearest_among(self, query: np.ndarray, count: int, allowed: np.ndarray | None) -> np.ndarray:
        """Returns the rows nearest to one query. Those that a mask allows are searched exactly."""
        if allowed is None:
            return self.nearest(query[None], count)[0][0]
        rows = np.flatnonzero(allowed)
        # Gathering a row costs several times as much as scoring it where it lies.
        is_few = FEW_ALLOWED * len(allowed) > len(rows)
        scores = self.descriptors[rows] @ query if is_few else (self.descriptors @ query)[rows]
        return rows[highest(scores, count)[0]]

    def build(self) -> None:
        """Does now what the first search would have to."""
        if len(self.descriptors) >= LARGE:
            _ = self._stored

    @cached_property
    def _stored(self) -> tuple[Location | bytes, np.ndarray, np.ndarray]:
        """The faiss index, the row of each of its entries (-1 if that is gone), and the rows it lacks."""
        signatures, everything = self._signatures(), np.arange(len(self.descriptors))
        earlier = [found for name in self.folder.names() if (found := FILE.fullmatch(name))]
        for found in earlier:
            if int(found[1]) == FORMAT and (listing := self.folder / (found[0] + ENTRIES)).exists():
                entries = np.frombuffer(listing.read_bytes(), np.uint64)
                rows = positions(to_arrow(entries), to_arrow(signatures))
                unindexed = np.setdiff1d(everything, rows)
                if max(len(unindexed), int((rows < 0).sum())) <= UNINDEXED_SHARE * len(everything):
                    return self._kept(self.folder / found[0]), rows, unindexed
        data = call_isolated(APPROXIMATE, "build", self.descriptors)
        name = f"descriptors-v{FORMAT}-{xxhash.xxh3_64_hexdigest(signatures.tobytes())}.faiss"
        try:
            (self.folder / name).write_bytes(data)
            (self.folder / (name + ENTRIES)).write_bytes(signatures.tobytes())
            for old in {found[0] for found in earlier} - {name}:
                (self.folder / (old + ENTRIES)).delete()
                (self.folder / old).delete()
        except OSError:  # A run that may only be read can still be searched.
            return data, everything, everything[:0]
        return self._kept(self.folder / name), everything, everything[:0]

    def _kept(self, file: Location) -> Location:
        """Loads the file now, since a later change to the run may delete it."""
        call_isolated(APPROXIMATE, "shortlist", file, self.descriptors[:1], 1)
        return file

    def _signatures(self) -> np.ndarray:
        """Gives each row a number that changes with its key and with its descriptor."""
        bits = self.descriptors[:, :: max(self.descriptors.shape[1] // SIGNED_VALUES, 1)].view(np.uint32)
        factors = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64)
        return bits @ factors + self._keys.astype(np.uint64)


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
