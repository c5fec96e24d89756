"""The baseline of a run: its model with the initial weights, taken through every step but training."""

import numpy as np
import torch

from pipeline.clustering.messages import ClusterStep
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import read_shapes
from pipeline.datasets.splits import evenly
from pipeline.evaluation.label_free import seeded, views_of
from pipeline.geometry.operators import Shapes
from pipeline.models.codebook import find_words
from pipeline.models.features import Known, features_of
from pipeline.models.fitting import find_centroids, fit_descriptor, fitting_rows
from pipeline.models.model import Model
from pipeline.models.settings import landmark_count

NORM_SHAPES, NORM_BATCHES, BATCH = 256, 8, 64
MOST_GROUPED = 8192  # As many as an atlas usually has landmarks, whose features are then at hand.


def untrained_like(
    trained: Model, dataset: Dataset, rows: np.ndarray, cluster: ClusterStep, with_groups: bool
) -> tuple[Model, Known]:
    """Returns an untrained baseline for a model trained on `rows`, and the features found on the way."""
    # An atlas that came with `init` may have more landmarks than these rows can give.
    settings = trained.settings.model_copy(
        update={"atlas": landmark_count(trained.settings.atlas, len(rows))}
    )
    model = Model(settings, trained.preprocessing).to(trained.device)
    fit_norms(model, dataset, rows)
    if model.network.bag:
        model.network.bag.load_state_dict(find_words(model, dataset, rows, cluster))
    fitted = fitting_rows(model, rows)
    features = features_of(model, dataset, fitted, {})
    fit_descriptor(model, features, float(trained.readout.head_weight))
    known = dict(zip(fitted.tolist(), features))
    if with_groups:
        # A run groups all its shapes. In a large set, a sample gives nearly the same centroids.
        everything = len(dataset) <= MOST_GROUPED
        grouped = np.arange(len(dataset)) if everything else fitting_rows(model, rows, MOST_GROUPED)
        features = features_of(model, dataset, grouped, known)
        descriptors = model.descriptors(model.parted(features))
        model.centroids = find_centroids(descriptors, settings.clusters, settings.seed, cluster)
        known |= dict(zip(grouped.tolist(), features))
    return model, known


@torch.no_grad()
def fit_norms(model: Model, dataset: Dataset, rows: np.ndarray) -> None:
    """Fits batch norm's statistics, which come from the data and so belong to the baseline too."""
    parts = read_shapes(dataset, model.operators, evenly(rows, NORM_SHAPES))
    shapes = model.batch(Shapes.joined([part for _, part in parts]))
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm1d)]
    model.train()
    with seeded(model.device):
        for count in range(1, NORM_BATCHES + 1):
            for norm in norms:
                norm.momentum = 1 / count  # The mean over the batches.
            model.network(views_of(shapes[torch.randperm(len(shapes), device=model.device)[:BATCH]]))
    model.eval()
