"""PCA whitening, as DeepCluster applies it before k-means."""

import numpy as np

# Directions with less than this share of the largest variance are rounding noise, or dead features.
NOISE_FLOOR = 1e-6
FIT_ROWS = 50_000


def whiten(features: np.ndarray, width: int = 256) -> np.ndarray:
    """Returns unit rows whose leading principal components have equal variance. Dead directions stay zero."""
    sample = features[:: -(-len(features) // FIT_ROWS)].astype(np.float64)
    mean = sample.mean(0)
    sample -= mean
    variances, directions = np.linalg.eigh(sample.T @ sample / len(sample))
    # Whitening n rows in n - 1 directions would put them all equally far apart.
    keep = min(width, max(2, len(features) // 4))
    variances, directions = variances[-keep:], directions[:, -keep:]
    alive = variances > NOISE_FLOOR * variances[-1]
    transform = directions * alive / np.sqrt(np.where(alive, variances, 1))
    return unit_rows((features - mean.astype(np.float32)) @ transform.astype(np.float32))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)
