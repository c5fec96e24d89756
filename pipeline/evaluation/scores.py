"""A model's scores on a data set, each beside the same encoder's before training."""

import numpy as np

from pipeline.clustering.messages import ClusterStep
from pipeline.descriptors.codebook import find_words
from pipeline.descriptors.features import Known, features_of
from pipeline.descriptors.model import Features, Model
from pipeline.descriptors.readout import WIDTH
from pipeline.descriptors.reranking import smoothed
from pipeline.descriptors.score_names import Scores
from pipeline.evaluation import metrics
from pipeline.evaluation.folds import cross_validated
from pipeline.evaluation.label_free import label_free_scores
from pipeline.evaluation.protocol import Protocol
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.operators import Shapes
from pipeline.shapes.operators.sidecars import read_shapes


def evaluate(
    model: Model, dataset: Dataset, protocol: Protocol, cluster: ClusterStep, known: Known
) -> Scores:
    """`known` holds the model's features of rows that it has just described."""
    rows, queries = protocol.rows, protocol.queries
    probes = Shapes.joined(
        [shapes for _, shapes in read_shapes(dataset, model.operator, rows[protocol.probes])]
    )
    fitted = protocol.examples if len(protocol.examples) else np.arange(len(rows))
    untrained = Model(model.settings, model.preprocessing).to(model.device)
    if untrained.network.bag:
        untrained.network.bag.load_state_dict(find_words(untrained, dataset, rows[fitted], cluster))
    scores: Scores = {}
    ranked = np.union1d(queries, protocol.probes)  # The classifiers' examples need no descriptor.
    for title, scored, at_hand in (("trained", model, known), ("untrained", untrained, {})):
        features = scored.parted(features_of(scored, dataset, rows, at_hand))
        pooled, head, _ = features
        if scored is untrained:
            # A random head would only add noise, and flatter the training.
            scored.readout.fit(pooled[fitted], head[fitted], head_weight=0)
        descriptors = np.zeros((len(rows), WIDTH), np.float32)
        descriptors[ranked] = scored.descriptors(Features(*(part[ranked] for part in features)))
        found = _labelled_scores(protocol, descriptors, pooled.cpu().numpy())
        if model.atlas and len(queries):
            alone = scored.readout(pooled[queries], head[queries]).cpu().numpy()
            found["map_encoder"] = metrics.retrieval_map(alone, protocol.labels[queries])
        if dataset.holds_graphs:
            found |= cross_validated(descriptors[queries], protocol.labels[queries])
        for name, value in (found | label_free_scores(scored, probes, descriptors[protocol.probes])).items():
            scores.setdefault(name, {})[title] = value
    return scores


def retrieval_and_grouping(descriptors: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {
        "map": metrics.retrieval_map(descriptors, labels),
        "map_reranked": metrics.retrieval_map(smoothed(descriptors), labels),
    } | dict(zip(("group_accuracy", "group_nmi", "group_ami"), metrics.grouping(descriptors, labels)))


def _labelled_scores(protocol: Protocol, descriptors: np.ndarray, pooled: np.ndarray) -> dict[str, float]:
    queries, examples, labels = protocol.queries, protocol.examples, protocol.labels
    found = retrieval_and_grouping(descriptors[queries], labels[queries]) if len(queries) else {}
    return found | (_classification(pooled, labels, examples, queries) if len(examples) else {})


def _classification(
    pooled: np.ndarray, labels: np.ndarray, examples: np.ndarray, queries: np.ndarray
) -> dict[str, float]:
    train, test = metrics.standardised(pooled[examples], pooled[queries])
    classifiers = {"svm": metrics.linear_svm_labels, "nearest_neighbour": metrics.nearest_neighbour_labels}
    return {
        name: float((classify(train, labels[examples], test) == labels[queries]).mean())
        for name, classify in classifiers.items()
    }
