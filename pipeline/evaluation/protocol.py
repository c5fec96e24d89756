"""Which of a data set's shapes are scored."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pipeline.datasets.dataset import Dataset
from pipeline.datasets.splits import Parts
from pipeline.evaluation.copies import Copies

# Larger sets are scored on a sample. ModelNet40 still fits whole.
MOST_QUERIES = 2500
MOST_EXAMPLES = 10_000
MOST_LABEL_FREE = 400
MOST_CLASSES = 200


@dataclass(frozen=True)
class Protocol:
    rows: np.ndarray  # of the data set, ascending; the others are indices among these
    labels: np.ndarray
    queries: np.ndarray
    examples: np.ndarray  # that classifiers are fitted to
    probes: np.ndarray  # for the scores that need no labels
    has_split: bool  # Whether the queries are held out.
    repeats: int = 0  # Held-out shapes that are not scored, because they repeat a training shape.

    @classmethod
    def of(cls, dataset: Dataset, table: pa.Table) -> Protocol:
        """Chooses the rows to score. `table` holds each row's label and split."""
        parts, labels = Parts.of(dataset, table), _numbered(table["label"])
        known = labels >= 0
        held_out = parts.test if known[parts.test].any() else np.empty(0, np.int64)
        candidates = held_out if len(held_out) else np.arange(len(dataset))
        queries = _sample(candidates[known[candidates]], MOST_QUERIES)
        examples = _sample(parts.train[known[parts.train]], MOST_EXAMPLES if len(held_out) else 0)
        if not _can_be_scored(labels[queries]):
            queries = examples = queries[:0]
        probes = _sample(parts.distinct, MOST_LABEL_FREE)
        rows = np.unique(np.concatenate([queries, examples, probes]))
        queries, examples, probes = (np.searchsorted(rows, some) for some in (queries, examples, probes))
        return cls(rows, labels[rows], queries, examples, probes, has_split=len(held_out) > 0)

    def without_repeats(self, copies: Copies, trained_on: np.ndarray) -> Protocol:
        """Drops the held-out queries that repeat a row that the model or a classifier is fitted to."""
        if not self.has_split:
            return self
        rows = self.rows[self.queries]
        seen = np.setdiff1d(np.union1d(trained_on, self.rows[self.examples]), rows)
        queries = self.queries[~copies.with_a_copy_among(rows, seen)]
        kept = replace(self, queries=queries, repeats=len(self.queries) - len(queries))
        return kept if _can_be_scored(self.labels[queries]) else replace(kept, queries=queries[:0])

    @property
    def warnings(self) -> list[str]:
        warning = f"{self.repeats:,} of the held-out shapes repeat a training shape, and were not scored."
        return [warning] if self.repeats else []


def _can_be_scored(labels: np.ndarray) -> bool:
    counts = np.bincount(labels, minlength=1)
    return bool(np.count_nonzero(counts) >= 2 and counts.max() >= 2)


def _numbered(labels: pa.ChunkedArray) -> np.ndarray:
    """Numbers the labels, with -1 where there is none or the class is not in the sample of classes."""
    coded = labels.combine_chunks().dictionary_encode()
    numbers = np.full(len(coded.dictionary) + 1, -1)
    kept = _sample(np.arange(len(coded.dictionary)), MOST_CLASSES)
    numbers[kept] = np.arange(len(kept))
    return numbers[coded.indices.fill_null(-1).to_numpy()]


def _sample(rows: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
