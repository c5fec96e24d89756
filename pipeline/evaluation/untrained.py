"""The baseline of a run: its model with the initial weights, taken through every step but training."""

import numpy as np

from pipeline.clustering.messages import ClusterStep
from pipeline.descriptors.codebook import find_words
from pipeline.descriptors.features import Known, features_of
from pipeline.descriptors.fitting import find_centroids, fit_descriptor, fitting_rows
from pipeline.descriptors.model import Model
from pipeline.shapes.dataset import Dataset

MOST_GROUPED = 8192  # As many as an atlas usually has landmarks, whose features are then at hand.


def untrained_like(
    trained: Model, dataset: Dataset, rows: np.ndarray, cluster: ClusterStep, with_groups: bool
) -> tuple[Model, Known]:
    """The baseline of a model that was trained on these `rows`, and the features found on the way."""
    model = Model(trained.settings, trained.preprocessing, trained.landmarks).to(trained.device)
    if model.network.bag:
        model.network.bag.load_state_dict(find_words(model, dataset, rows, cluster))
    fitted = fitting_rows(model, rows)
    features = features_of(model, dataset, fitted, {})
    # A random head would only add noise, and so flatter the training.
    fit_descriptor(model, features, head_weight=0)
    known = dict(zip(fitted.tolist(), features))
    if with_groups:
        # A run groups all its shapes. In a large set, a sample gives nearly the same centroids.
        everything = len(dataset) <= MOST_GROUPED
        grouped = np.arange(len(dataset)) if everything else fitting_rows(model, rows, MOST_GROUPED)
        features = features_of(model, dataset, grouped, known)
        descriptors = model.descriptors(model.parted(features))
        model.centroids = find_centroids(descriptors, len(trained.centroids), model.settings.seed, cluster)
        known |= dict(zip(grouped.tolist(), features))
    return model, known
