"""A model's scores on a data set, each beside the same encoder's before training."""

import numpy as np
import pyarrow as pa
import torch

from pipeline.descriptors.model import Model
from pipeline.descriptors.reranking import smoothed
from pipeline.evaluation import metrics
from pipeline.evaluation.label_free import label_free_scores
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.splits import Parts

# Larger sets are scored on a sample. ModelNet40 still fits whole.
MOST_QUERIES = 2500
MOST_EXAMPLES = 10_000
MOST_LABEL_FREE = 400
MOST_CLASSES = 200

Scores = dict[str, dict[str, float]]


def evaluate(model: Model, dataset: Dataset, table: pa.Table) -> Scores:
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
    queries, examples, labels = np.searchsorted(rows, queries), np.searchsorted(rows, examples), labels[rows]
    clouds = dataset.clouds(probes)

    scores: Scores = {}
    untrained = Model(model.settings, model.preprocessing).to(model.device)
    for title, scored in (("trained", model), ("untrained", untrained)):
        pooled, head = map(torch.cat, zip(*(scored.features(*cloud) for _, *cloud in dataset.batches(rows))))
        if scored is untrained:
            # A random head would only add noise, and flatter the training.
            fitted = examples if len(examples) else slice(None)
            scored.readout.fit(pooled[fitted], head[fitted], head_weight=0)
        descriptors = scored.readout(pooled, head).cpu().numpy()
        found = _retrieval_and_grouping(descriptors[queries], labels[queries]) if len(queries) else {}
        if len(examples):
            found |= _classification(pooled.cpu().numpy(), labels, examples, queries)
        found |= label_free_scores(scored, *clouds, descriptors[np.searchsorted(rows, probes)])
        for name, value in found.items():
            scores.setdefault(name, {})[title] = value
    return scores


def _retrieval_and_grouping(descriptors: np.ndarray, labels: np.ndarray) -> dict[str, float]:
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
