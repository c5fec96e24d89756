"""Finds how many families a set of descriptors falls into, by Ward's tree and the silhouette."""

import numpy as np

from pipeline.clustering.whitening import unit_rows

MOST_GROUPS = 200
LEAST_SILHOUETTE = 0.02  # What no split separates this well stays whole.
NEARLY = 0.96  # The silhouette is often level over many counts, and the finer ones only split families.
LEAST_MEAN_SIZE = 5
SAMPLE = 4000
ALIKE = 1e-3  # A cosine distance that sampling alone gives two copies.


def first_centroids(
    descriptors: np.ndarray,
    count: int | None = None,
    most: int = MOST_GROUPS,
    least_silhouette: float = LEAST_SILHOUETTE,
) -> np.ndarray:
    """Returns centroids for k-means to start from, which on its own often joins two families.

    Without a `count`, their number is the fewest, up to `most`, with nearly the best silhouette. It may be 1.
    """
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.spatial.distance import squareform

    sample = descriptors[np.random.default_rng(0).permutation(len(descriptors))[:SAMPLE]]
    whole, most = unit_rows(sample.sum(0, keepdims=True)), min(most, len(sample) // LEAST_MEAN_SIZE)
    if (count or most) < 2:
        return whole
    tree = ward(np.sqrt(np.maximum(1 - squareform(sample @ sample.T, checks=False), 0)))
    counts = [count] if count else np.unique(np.geomspace(2, most, 48).round())
    cuts = [fcluster(tree, wanted, "maxclust") - 1 for wanted in counts]
    scores = [silhouette(sample, cut) if cut.any() and not count else 0 for cut in cuts]
    if not count and max(scores) < least_silhouette:
        return whole
    start = unit_rows(_sums(sample, cuts[np.argmax(np.array(scores) >= NEARLY * max(scores))]))
    # A sample of few distinct shapes gives too few centroids; k-means moves the repeated ones.
    return np.resize(start, (count or len(start), start.shape[1]))


def silhouette(descriptors: np.ndarray, labels: np.ndarray) -> float:
    """Computes the mean silhouette by cosine distance, which needs only the sum of each group."""
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    totals = sizes - descriptors @ _sums(descriptors, labels).T
    own = totals[rows, labels] / np.maximum(sizes[labels] - 1, 1)
    totals[rows, labels] = np.inf
    other = (totals / sizes).min(axis=1)
    return float(
        np.mean((sizes[labels] > 1) * (other - own) / np.maximum(np.maximum(own, other), 10 * ALIKE))
    )


def _sums(descriptors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.eye(labels.max() + 1, dtype=descriptors.dtype)[:, labels] @ descriptors
