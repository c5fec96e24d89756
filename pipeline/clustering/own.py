"""Runs a researcher's own clusterer, which needs to return nothing but labels."""

import numpy as np

from pipeline.clustering.kmeans import centroids_of
from pipeline.errors import UserError
from pipeline.plugins import imported


def fit(
    reference: str, features: np.ndarray, k: int, seed: int, *unused: object
) -> tuple[np.ndarray, np.ndarray]:
    """Calls the function `(features, k, seed) -> labels`, and returns labels from 0 up and unit centroids."""
    features = features.astype(np.float32)
    found = np.asarray(imported(reference)(features, k, seed))
    if found.shape != (len(features),):
        raise UserError(
            f"{reference} must return a label for each of {len(features)} rows, not {found.shape}."
        )
    names, labels = np.unique(found, return_inverse=True)
    if not 2 <= len(names) <= k:
        raise UserError(f"{reference} must find between 2 and k={k} clusters, and it found {len(names)}.")
    return labels, centroids_of(features, labels)
