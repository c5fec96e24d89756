"""Clusters of equal size, by k-means that assigns rows with the Sinkhorn algorithm (Cuturi 2013)."""

import faiss
import numpy as np
from scipy.sparse import csr_array

from pipeline.clustering import kmeans

CHOICES = 16  # A row is shared out among its nearest centroids only, so memory does not grow with k.
SCALINGS = 30
SOFTNESS = 0.1  # The transport's temperature, as a share of the usual distance to the nearest centroid
ROUNDS = 6
WARM_ROUNDS = 3


def fit(
    features: np.ndarray,
    k: int,
    seed: int,
    start: np.ndarray | None = None,
    device: str = "cpu",
) -> tuple[np.ndarray, np.ndarray]:
    """Returns labels and unit centroids for unit rows, (rows, width). Cluster sizes differ by at most one."""
    features, random = np.ascontiguousarray(features, np.float32), np.random.default_rng(seed)
    centroids = kmeans.fit(features, k, seed, None, device)[1] if start is None else start
    for _ in range(ROUNDS if start is None else WARM_ROUNDS):
        labels = _balanced_labels(features, centroids, device, random)
        centroids = kmeans.centroids_of(features, labels)
    return labels, centroids


def _balanced_labels(
    features: np.ndarray, centroids: np.ndarray, device: str, random: np.random.Generator
) -> np.ndarray:
    """Rounds the transport plan to labels.

    Each cluster takes the rows that are surest of it, and the rest try again among the clusters with room.
    """
    room = np.bincount(np.arange(len(features)) % len(centroids))
    labels = np.full(len(features), -1)
    while len(waiting := np.flatnonzero(labels < 0)):
        vacant = np.flatnonzero(room)
        index = kmeans.on_device(faiss.IndexFlatIP(features.shape[1]), device)
        index.add(centroids[vacant])
        similarity, choices = index.search(features[waiting], min(CHOICES, len(vacant)))
        shares = _transport(similarity, choices, room[vacant])
        shares *= random.uniform(0.99, 1, shares.shape)  # Or copies would all ask for the same cluster.
        wanted = vacant[choices[np.arange(len(waiting)), shares.argmax(1)]]
        order = np.lexsort((-shares.max(1), wanted))
        waiting, wanted = waiting[order], wanted[order]
        taken = np.arange(len(wanted)) - np.searchsorted(wanted, wanted) < room[wanted]
        labels[waiting[taken]] = wanted[taken]
        room -= np.bincount(wanted[taken], minlength=len(room))
    return labels


def _transport(similarity: np.ndarray, choices: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Returns each row's share in each of its `choices`, such that the clusters about fill their `room`."""
    temperature = SOFTNESS * max(1 - float(similarity[:, 0].mean()), 1e-2)
    kernel = np.exp((similarity - similarity[:, :1]).astype(np.float64) / temperature)
    starts = np.arange(0, kernel.size + 1, kernel.shape[1])
    matrix = csr_array((kernel.ravel(), choices.ravel(), starts), (len(kernel), len(room)))
    scaling = np.ones(len(room))
    for _ in range(SCALINGS):
        scaling = room / ((1 / (matrix @ scaling)) @ matrix + 1e-100)
    shares = kernel * scaling[choices]
    return shares / shares.sum(1, keepdims=True)
