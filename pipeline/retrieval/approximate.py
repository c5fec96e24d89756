"""The faiss index of a large collection: inverted lists of 4-bit codes. Call it through `call_isolated`."""

from functools import lru_cache
from typing import cast

import faiss
import numpy as np

from pipeline.retrieval.index import exact_nearest, rescored
from pipeline.storage import Location

TRAINING_ROWS_PER_LIST = 48
SHORTLIST_PER_PROBE = 16
TRIAL_QUERIES, TRIAL_COUNT, WANTED_RECALL = 256, 10, 0.98


def build(descriptors: np.ndarray) -> bytes:
    """An index that probes as many lists as these descriptors turn out to need."""
    count, width = descriptors.shape
    lists, random = round(count**0.5), np.random.default_rng(0)
    layout = f"IVF{lists},PQ{width // 2}x4fsr"
    index = cast(faiss.IndexIVF, faiss.index_factory(width, layout, faiss.METRIC_INNER_PRODUCT))
    index.cp.niter, index.cp.min_points_per_centroid = 10, 1
    index.train(descriptors[random.permutation(count)[: TRAINING_ROWS_PER_LIST * lists]])
    index.add(descriptors)
    trials = descriptors[random.permutation(count)[:TRIAL_QUERIES]]
    # Each trial finds itself first, which says nothing about a new query.
    least = exact_nearest(descriptors, trials, TRIAL_COUNT + 1)[1][:, -1:] - 1e-6
    index.nprobe = 4
    while index.nprobe < lists:
        scores = rescored(descriptors, trials, _shortlist(index, trials, TRIAL_COUNT), TRIAL_COUNT + 1)[1]
        if np.mean(scores[:, 1:] >= least) >= WANTED_RECALL:
            break
        index.nprobe = min(lists, round(1.5 * index.nprobe))
    return faiss.serialize_index(index).tobytes()


def shortlist(stored: Location | bytes, queries: np.ndarray, count: int) -> np.ndarray:
    """Rows among which the `count` nearest very likely are; -1 where there are too few."""
    return _shortlist(_load(stored), queries, count)


def _shortlist(index: faiss.IndexIVF, queries: np.ndarray, count: int) -> np.ndarray:
    return index.search(queries, SHORTLIST_PER_PROBE * index.nprobe + 2 * count)[1]


@lru_cache(maxsize=2)
def _load(stored: Location | bytes) -> faiss.IndexIVF:
    data = stored if isinstance(stored, bytes) else stored.read_bytes()
    return cast(faiss.IndexIVF, faiss.deserialize_index(np.frombuffer(data, np.uint8)))
