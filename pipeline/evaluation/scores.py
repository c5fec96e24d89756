"""A model's scores on a data set, each beside those of the same model without training."""

from collections.abc import Mapping

import numpy as np
import torch

from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import read_shapes
from pipeline.evaluation import metrics
from pipeline.evaluation.copies import Copies
from pipeline.evaluation.folds import cross_validated
from pipeline.evaluation.label_free import Probes, label_free_scores
from pipeline.evaluation.protocol import Protocol
from pipeline.geometry.operators import Shapes
from pipeline.models.features import Known, features_of
from pipeline.models.image_model import PICTURE_WIDTH
from pipeline.models.model import Features, Model
from pipeline.models.settings import Resolved
from pipeline.retrieval.reranking import query_expansion
from pipeline.runs.score_names import Scores


def evaluate(
    models: Mapping[str, tuple[Model, Known]], dataset: Dataset, protocol: Protocol, copies: Copies
) -> Scores:
    """Scores each model. `models` holds, by title, a model and those of its features that are known."""
    scores: Scores = {}
    probes: Probes | None = None
    for title, (model, known) in models.items():
        if probes is None or _reading(probes.settings) != _reading(model.settings):
            parts = read_shapes(dataset, model.operators, protocol.rows[protocol.probes])
            probes = Probes(Shapes.joined([part for _, part in parts]), model.settings)
        features = model.parted(features_of(model, dataset, protocol.rows, known))
        found = _labelled_scores(model, features, protocol, dataset) if len(protocol.queries) else {}
        for name, value in (found | _probed_scores(model, features, protocol, probes, copies)).items():
            scores.setdefault(name, {})[title] = value
    return scores


def _reading(settings: Resolved) -> object:
    """Models that agree in this can share their probes, as a model and its untrained baseline do."""
    return settings.operators, settings.pose, settings.up


def retrieval_and_grouping(
    descriptors: np.ndarray, groups: np.ndarray | None, labels: np.ndarray
) -> dict[str, float]:
    scores = {
        "map": metrics.retrieval_map(descriptors, labels),
        "map_reranked": metrics.retrieval_map(query_expansion(descriptors), labels),
    }
    groupings = {} if groups is None else {"group": groups}
    for prefix, found in (groupings | {"kmeans": metrics.kmeans_at_classes(descriptors, labels)}).items():
        for name, value in zip(("accuracy", "nmi", "ami"), metrics.grouping(found, labels)):
            scores[f"{prefix}_{name}"] = value
    return scores


def _labelled_scores(
    model: Model, features: Features, protocol: Protocol, dataset: Dataset
) -> dict[str, float]:
    queried = Features(*(part[protocol.queries] for part in features))
    descriptors, labels = model.descriptors(queried), protocol.labels[protocol.queries]
    scores = retrieval_and_grouping(descriptors, model.groups_of(descriptors), labels)
    if len(protocol.examples):
        pictures = features.fixed[:, : PICTURE_WIDTH * bool(model.settings.pictures)]
        pooled = torch.cat([features.pooled, pictures], 1).cpu().numpy()
        scores |= classification(pooled, protocol.labels, protocol.examples, protocol.queries)
    if model.atlas:
        alone = model.readout(queried.pooled, queried.head).cpu().numpy()
        scores["map_encoder"] = metrics.retrieval_map(alone, labels)
    return scores | (cross_validated(descriptors, labels) if dataset.modality.is_cross_validated else {})


def _probed_scores(
    model: Model, features: Features, protocol: Protocol, probes: Probes, copies: Copies
) -> dict[str, float]:
    rows = protocol.rows[protocol.probes]
    descriptors = model.descriptors(Features(*(part[protocol.probes] for part in features)))
    return label_free_scores(model, probes, descriptors, lambda a, b: copies.are_copies(rows[a], rows[b]))


def classification(
    pooled: np.ndarray, labels: np.ndarray, examples: np.ndarray, queries: np.ndarray
) -> dict[str, float]:
    train, test = metrics.standardised(pooled[examples], pooled[queries])
    classifiers = {"svm": metrics.linear_svm_labels, "nearest_neighbour": metrics.nearest_neighbour_labels}
    return {
        name: float((classify(train, labels[examples], test) == labels[queries]).mean())
        for name, classify in classifiers.items()
    }
