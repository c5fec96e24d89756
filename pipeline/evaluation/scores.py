"""A model's scores on a data set, each beside the same encoder's before training."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from pipeline.clustering.messages import ClusterStep
from pipeline.descriptors.codebook import find_words
from pipeline.descriptors.model import Model
from pipeline.descriptors.reranking import smoothed
from pipeline.evaluation import metrics
from pipeline.evaluation.folds import cross_validated
from pipeline.evaluation.label_free import label_free_scores
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.operators import Shapes
from pipeline.shapes.operators.sidecars import read_shapes
from pipeline.shapes.splits import Parts

# Larger sets are scored on a sample. ModelNet40 still fits whole.
MOST_QUERIES = 2500
MOST_EXAMPLES = 10_000
MOST_LABEL_FREE = 400
MOST_CLASSES = 200

Scores = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Protocol:
    """Which shapes are scored."""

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

    def labelled_scores(self, descriptors: np.ndarray, pooled: np.ndarray) -> dict[str, float]:
        queries, labels = self.queries, self.labels
        found = retrieval_and_grouping(descriptors[queries], labels[queries]) if len(queries) else {}
        return found | (_classification(pooled, labels, self.examples, queries) if len(self.examples) else {})


def evaluate(
    model: Model, dataset: Dataset, protocol: Protocol, cluster: ClusterStep, known: Mapping[int, Tensor]
) -> Scores:
    """`known` holds the model's joined features of rows that it has just described."""
    rows, width = protocol.rows, model.network.pooled_width
    probes = Shapes.joined(
        [shapes for _, shapes in read_shapes(dataset, model.operator, rows[protocol.probes])]
    )
    fitted = protocol.examples if len(protocol.examples) else np.arange(len(rows))
    untrained = Model(model.settings, model.preprocessing).to(model.device)
    if untrained.network.bag:
        untrained.network.bag.load_state_dict(find_words(untrained, dataset, rows[fitted], cluster))
    scores: Scores = {}
    for title, scored, features in (("trained", model, known), ("untrained", untrained, {})):
        pooled, head = _features(scored, dataset, rows, features).tensor_split([width], 1)
        if scored is untrained:
            # A random head would only add noise, and flatter the training.
            scored.readout.fit(pooled[fitted], head[fitted], head_weight=0)
        descriptors = scored.readout(pooled, head).cpu().numpy()
        found = protocol.labelled_scores(descriptors, pooled.cpu().numpy())
        if dataset.holds_graphs:
            found |= cross_validated(descriptors[protocol.queries], protocol.labels[protocol.queries])
        for name, value in (found | label_free_scores(scored, probes, descriptors[protocol.probes])).items():
            scores.setdefault(name, {})[title] = value
    return scores


def _features(model: Model, dataset: Dataset, rows: np.ndarray, known: Mapping[int, Tensor]) -> Tensor:
    found = dict(known)
    for part, shapes in read_shapes(dataset, model.operator, [row for row in rows if row not in known]):
        found |= dict(zip(part.tolist(), torch.cat(model.features(shapes), 1)))
    return torch.stack([found[row] for row in rows])


def retrieval_and_grouping(descriptors: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {
        "map": metrics.retrieval_map(descriptors, labels),
        "map_reranked": metrics.retrieval_map(smoothed(descriptors), labels),
    } | dict(zip(("group_accuracy", "group_nmi", "group_ami"), metrics.grouping(descriptors, labels)))


def _classification(
    pooled: np.ndarray, labels: np.ndarray, examples: np.ndarray, queries: np.ndarray
) -> dict[str, float]:
    train, test = metrics.standardised(pooled[examples], pooled[queries])
    classifiers = {"svm": metrics.linear_svm_labels, "nearest_neighbour": metrics.nearest_neighbour_labels}
    return {
        name: float((classify(train, labels[examples], test) == labels[queries]).mean())
        for name, classify in classifiers.items()
    }


def _numbered(labels: pa.ChunkedArray) -> np.ndarray:
    """-1 where there is none, or where the class is not in the sample of classes."""
    coded = labels.combine_chunks().dictionary_encode()
    numbers = np.full(len(coded.dictionary) + 1, -1)
    kept = _sample(np.arange(len(coded.dictionary)), MOST_CLASSES)
    numbers[kept] = np.arange(len(kept))
    return numbers[coded.indices.fill_null(-1).to_numpy()]


def _sample(rows: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
