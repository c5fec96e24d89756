"""The steps between a network and a usable model: the readout, the atlas and the groups' centroids.

The untrained baseline takes the same steps, so that a score shows what training alone has added.
"""

import numpy as np
from torch import Tensor

from pipeline.clustering.families import first_centroids
from pipeline.clustering.messages import ClusterStep, Request
from pipeline.datasets.splits import evenly
from pipeline.models.model import Model

READOUT_SHAPES = 1024


def fitting_rows(model: Model, rows: np.ndarray, at_least: int = 0) -> np.ndarray:
    """Returns the even sample of the training `rows` that the readout and the atlas are fitted to."""
    return evenly(rows, max(READOUT_SHAPES, model.settings.atlas, at_least))


def fit_descriptor(model: Model, features: Tensor, head_weight: float) -> None:
    """Fits the readout and the atlas to the joined features of the `fitting_rows`."""
    pooled, head, fixed, grids = model.parted(features)
    model.readout.fit(pooled, head, fixed, head_weight)
    if model.atlas:
        chosen = evenly(np.arange(len(features)), model.settings.atlas)
        model.atlas.fit(model.readout(pooled, head, fixed)[chosen], grids[chosen])


def find_centroids(
    descriptors: np.ndarray, count: int | None, seed: int, cluster: ClusterStep, clusterer: str = "kmeans"
) -> np.ndarray:
    """Clusters the descriptors into `count` groups, and returns their centroids, largest group first.

    Without a `count`, the descriptors decide it.
    """
    start = first_centroids(descriptors, count and min(count, len(descriptors)))
    if len(start) == 1:
        return start
    found = cluster(Request(descriptors, (len(start),), seed, clusterer=clusterer, start=start))
    return found.centroids[0][np.argsort(-np.bincount(found.labels[0]), kind="stable")]
