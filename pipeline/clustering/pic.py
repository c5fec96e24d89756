"""Power iteration clustering (Lin and Cohen 2010), which needs no k.

Every row climbs its neighbour graph to a peak of density.
"""

import faiss
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from pipeline.clustering import kmeans

ITERATIONS = 3  # Run to the end, the iteration would leave one peak in each connected part.
NEIGHBOURS_PER_DOUBLING = 0.6  # of the rows: 6 for a thousand, 12 for a million
EXACT_ROWS = 10_000  # Beyond them, neighbours are sought in the nearest few of many cells.
CELLS_SEARCHED = 8
TRAINING_ROWS_PER_CELL = 40


def fit(
    features: np.ndarray,
    most: int,
    seed: int,
    start: np.ndarray | None = None,
    device: str = "cpu",
) -> tuple[np.ndarray, np.ndarray]:
    """Returns labels and unit centroids for unit rows, (rows, width), with one cluster for each peak.

    If there are more than `most` peaks, k-means merges them.
    """
    features = np.ascontiguousarray(features, np.float32)
    labels = _peaks(*_neighbours(features, seed, device))
    centroids = kmeans.centroids_of(features, labels)
    if len(centroids) > most:
        joined, means = kmeans.fit(centroids, most, seed, None, device)
        kmeans.repair_empty(centroids, joined, means)
        labels = joined[labels]
        centroids = kmeans.centroids_of(features, labels)
    # One cluster would teach nothing. An empty second one is given half of it, and counted as repaired.
    return labels, np.resize(centroids, (max(len(centroids), min(most, 2)), features.shape[1]))


def _neighbours(features: np.ndarray, seed: int, device: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's nearest rows, itself included, and the edges' weights, each (rows, neighbours)."""
    rows, width = features.shape
    index: faiss.Index = faiss.IndexFlatIP(width)
    cells = round(2 * rows**0.5)
    if rows > EXACT_ROWS:
        index = faiss.IndexIVFFlat(index, width, cells, faiss.METRIC_INNER_PRODUCT)
        index.nprobe, index.cp.niter = CELLS_SEARCHED, 5
    index = kmeans.on_device(index, device)
    index.train(features[np.random.default_rng(seed).permutation(rows)[: TRAINING_ROWS_PER_CELL * cells]])
    index.add(features)
    similarity, near = index.search(features, min(rows, 1 + round(NEIGHBOURS_PER_DOUBLING * np.log2(rows))))
    found = near >= 0
    distances = np.where(found, 1 - similarity, 0).clip(min=0).astype(np.float64)
    # In units of the usual distance, as features draw closer together while the network learns.
    weights = np.exp(-np.minimum(distances / (distances.mean() + 1e-6), 50))
    return np.where(found, near, np.arange(rows)[:, None]), weights * found


def _peaks(near: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Labels each row with the peak of density that it reaches along the steepest edges."""
    rows = np.arange(len(near))
    graph = csr_array((weights.ravel(), (rows.repeat(near.shape[1]), near.ravel())), (len(rows),) * 2)
    density = np.ones(len(rows))
    for _ in range(ITERATIONS):
        density = graph @ density + density @ graph
        density /= density.mean()
    density *= 1 + 1e-12 * rows / len(rows)  # Copies have the same density, and must still find one peak.
    slopes = weights * (density[near] - density[:, None])
    uphill = np.where(slopes.max(1) > 0, near[rows, slopes.argmax(1)], rows)
    paths = csr_array((np.ones(len(rows), bool), (rows, uphill)), graph.shape)
    return connected_components(paths, directed=False)[1].astype(np.int64)
