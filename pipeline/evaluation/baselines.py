"""Descriptors that need no training, scored as a model is."""

from contextlib import suppress

import numpy as np
import torch
from scipy.spatial.distance import pdist

from pipeline.clustering.whitening import unit_rows
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.domains import mostly
from pipeline.datasets.operator_cache import OperatorCache, on_this_machine, read_shapes
from pipeline.datasets.progress import Progress
from pipeline.errors import UserError
from pipeline.evaluation.protocol import Protocol
from pipeline.evaluation.scores import retrieval_and_grouping
from pipeline.geometry.operators import CLOUD_SPECTRUM, FACES, SPECTRUM, Operator
from pipeline.models.codebook import bag_of, cluster_here
from pipeline.models.encoders.batch import stacked
from pipeline.models.encoders.heat import heat_signatures
from pipeline.models.fitting import find_centroids
from pipeline.models.fixed_features import Faces, FixedFeatures, Pictures
from pipeline.models.model import Model
from pipeline.runs.score_names import Scores

D2_POINTS, D2_BINS, D2_REACH = 512, 64, 3.0
EIGENVALUES = 30


def baseline_scores(dataset: Dataset, protocol: Protocol, model: Model, progress: Progress) -> Scores:
    """Scores each baseline on the shapes that `model` is scored on, with as many groups as it has."""
    own = model.settings.spec.operator
    rows, labels = protocol.rows[protocol.queries], protocol.labels[protocol.queries]
    if len(rows) == 0 or not dataset.modality.has_points:
        return {}
    found = {
        "d2": (np.array([d2(cloud) for _, clouds, _ in dataset.batches(rows) for cloud in clouds]), labels)
    }
    fixed: dict[str, tuple[FixedFeatures, Operator]] = (
        {"faces": (Faces(), FACES)} if dataset.has_surfaces else {}
    )
    if model.settings.needs_image_model:
        fixed["pictures"] = Pictures(), model.settings.picture_operator
    for title, (kind, operator) in fixed.items():
        solved = _solved(OperatorCache(dataset, (operator,)), rows, progress)
        parts = [kind.features(shapes) for _, shapes in read_shapes(dataset, (operator,), rows[solved])]
        if any(part.any() for part in parts):
            kind.fit(torch.cat(parts))
            found[title] = kind(torch.cat(parts)).numpy(), labels[solved]
    spectrum = (
        own if own in (SPECTRUM, CLOUD_SPECTRUM) else SPECTRUM if mostly(dataset, rows, "mesh") else None
    )
    if spectrum and (solved := _solved(OperatorCache(dataset, (spectrum,)), rows, progress)).any():
        values, signatures = [], []
        for _, shapes in read_shapes(dataset, (spectrum,), rows[solved]):
            values.append(stacked(shapes, "values"))
            signatures.append(heat_signatures(values[-1], stacked(shapes, "vectors")))
        found["shape_dna"] = shape_dna(np.concatenate(values)), labels[solved]
        found["hks_bag"] = bag_of_signatures(signatures), labels[solved]
    scores: Scores = {}
    for title, (features, classes) in found.items():
        descriptors = _by_distance(features)
        centroids = find_centroids(descriptors, len(model.centroids), model.settings.seed, cluster_here)
        groups = (descriptors @ centroids.T).argmax(1)
        for name, value in retrieval_and_grouping(descriptors, groups, classes).items():
            scores.setdefault(name, {})[title] = value
    return scores


def _solved(operator_cache: OperatorCache, rows: np.ndarray, progress: Progress) -> np.ndarray:
    failed: list[str] = []
    with suppress(UserError):  # Where nothing can be stored, reading solves.
        failed += operator_cache.complete(on_this_machine, progress, rows).left_out
    return ~np.isin(operator_cache.dataset.catalogue["id"].take(rows).to_numpy(), failed)


def d2(cloud: np.ndarray) -> np.ndarray:
    """Returns the histogram of distances within an (n, 3) cloud, in mean distances (Osada et al. 2002)."""
    distances = pdist(cloud[:D2_POINTS])
    bins = np.minimum(distances * (D2_BINS / D2_REACH / distances.mean()), D2_BINS - 1).astype(int)
    return np.sqrt(np.bincount(bins, minlength=D2_BINS) / len(bins))


def shape_dna(values: np.ndarray) -> np.ndarray:
    """Returns the first eigenvalues, each divided by its number to undo its growth (Reuter et al. 2006)."""
    return values[:, 1 : EIGENVALUES + 1] / np.arange(1, EIGENVALUES + 1)


def bag_of_signatures(parts: list[torch.Tensor]) -> np.ndarray:
    """Pools (shapes, points, times) heat kernel signatures into bags of words (Bronstein et al. 2011)."""
    bag = bag_of(((part, len(part)) for part in parts), cluster_here)
    return torch.cat([bag.votes(part).mean(1).sqrt() for part in parts]).numpy()


def _by_distance(features: np.ndarray) -> np.ndarray:
    """Maps features to a small cap of a sphere, where dot products rank as Euclidean distances do."""
    centred = features - features.mean(0)
    height = 3 * np.linalg.norm(centred, axis=1).max() + 1e-12
    return unit_rows(np.pad(centred, ((0, 0), (0, 1)), constant_values=height)).astype(np.float32)
