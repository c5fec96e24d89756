"""Which of a data set's shapes are scored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline.shapes.dataset import Dataset
from pipeline.shapes.splits import Parts

# Larger sets are scored on a sample. ModelNet40 still fits whole.
MOST_QUERIES = 2500
MOST_EXAMPLES = 10_000
MOST_LABEL_FREE = 400
MOST_CLASSES = 200


@dataclass(frozen=True)
class Protocol:
    rows: np.ndarray  # of the data set, ascending; the others are places among these
    labels: np.ndarray
    queries: np.ndarray
    examples: np.ndarray  # that classifiers are fitted to
    probes: np.ndarray  # for the scores that need no labels

    @classmethod
    def of(cls, dataset: Dataset, table: pa.Table) -> Protocol:
        """`table` holds each row's label and split."""
        parts, labels = Parts.of(dataset, table), _numbered(table["label"])
        known = labels >= 0
        held_out = parts.test if known[parts.test].any() else np.empty(0, np.int64)
        candidates = held_out if len(held_out) else np.arange(len(dataset))
        queries = _sample(candidates[known[candidates]], MOST_QUERIES)
        examples = _sample(parts.train[known[parts.train]], MOST_EXAMPLES if len(held_out) else 0)
        counts = np.bincount(labels[queries], minlength=1)
        if np.count_nonzero(counts) < 2 or counts.max() < 2:
            queries = examples = queries[:0]
        probes = _sample(parts.distinct, MOST_LABEL_FREE)
        rows = np.unique(np.concatenate([queries, examples, probes]))
        return cls(rows, labels[rows], *(np.searchsorted(rows, some) for some in (queries, examples, probes)))


def _numbered(labels: pa.ChunkedArray) -> np.ndarray:
    """-1 where there is none, or where the class is not in the sample of classes."""
    coded = labels.combine_chunks().dictionary_encode()
    numbers = np.full(len(coded.dictionary) + 1, -1)
    kept = _sample(np.arange(len(coded.dictionary)), MOST_CLASSES)
    numbers[kept] = np.arange(len(kept))
    return numbers[coded.indices.fill_null(-1).to_numpy()]


def _sample(rows: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
