"""Spherical k-means on faiss, with no cluster left empty."""

from functools import cache
from typing import Any

import faiss
import numpy as np
from scipy.sparse import csr_array

from pipeline.clustering.whitening import unit_rows
from pipeline.errors import UserError

# Centroids settle on a sample this large; only the last assignment needs every row.
SAMPLE_PER_CLUSTER = 128
SMALLEST_SAMPLE = 20_000
ROUNDS = 20
WARM_ROUNDS = 10
ROWS_AT_ONCE = 65_536


def available_device() -> str:
    """Asks faiss whether it sees a GPU, because `Kmeans(gpu=True)` silently falls back to the CPU."""
    return "cuda" if faiss.get_num_gpus() > 0 else "cpu"


def fit(
    features: np.ndarray,
    k: int,
    seed: int,
    start: np.ndarray | None = None,
    device: str = "cpu",
) -> tuple[np.ndarray, np.ndarray]:
    """Runs spherical k-means on unit rows, (rows, width).

    Returns the labels, (rows,), and unit centroids, (k, width). Some clusters may be empty.
    """
    if k > len(features):
        raise UserError(f"Cannot make {k} clusters of {len(features)} shapes: ask for fewer.")
    size = min(len(features), max(SAMPLE_PER_CLUSTER * k, SMALLEST_SAMPLE))
    sample = np.sort(np.random.default_rng(seed).choice(len(features), size, replace=False))
    clustering = faiss.Clustering(features.shape[1], k)
    clustering.spherical = True
    clustering.seed = int(seed) % 2**31
    clustering.niter = ROUNDS if start is None else WARM_ROUNDS
    clustering.min_points_per_centroid, clustering.max_points_per_centroid = 1, size
    if start is not None:
        faiss.copy_array_to_vector(start.astype(np.float32).ravel(), clustering.centroids)
    index = on_device(faiss.IndexFlatIP(features.shape[1]), device)
    clustering.train(features[sample].astype(np.float32), index)
    blocks = np.split(features, range(ROWS_AT_ONCE, len(features), ROWS_AT_ONCE))
    labels = np.concatenate([index.search(block.astype(np.float32), 1)[1][:, 0] for block in blocks])
    return labels, faiss.vector_to_array(clustering.centroids).reshape(k, -1)


def repair_empty(features: np.ndarray, labels: np.ndarray, centroids: np.ndarray) -> int:
    """Gives each empty cluster half of the largest one, in place, and returns how many were empty."""
    sizes = np.bincount(labels, minlength=len(centroids))
    empty = np.flatnonzero(sizes == 0)
    for cluster in empty:
        largest = sizes.argmax()
        members = np.flatnonzero(labels == largest)
        rows = features[members].astype(np.float32)
        # Halving by rank along the line to the oddest member works even when all are the same.
        towards_oddest = rows[(rows @ centroids[largest]).argmin()] - centroids[largest]
        halves = np.array_split(np.argsort(rows @ towards_oddest, kind="stable"), 2)
        for label, half in zip((largest, cluster), halves):
            total = rows[half].sum(0)
            labels[members[half]], sizes[label] = label, len(half)
            centroids[label] = total / max(float(np.linalg.norm(total)), 1e-12)
    return len(empty)


def centroids_of(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the mean direction of each cluster's rows, (clusters, width)."""
    members = csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
    return unit_rows(members @ features)


def on_device(index: faiss.Index, device: str) -> faiss.Index:
    return faiss.index_cpu_to_gpu(_gpu_resources(), 0, index) if device == "cuda" else index


@cache
def _gpu_resources() -> Any:
    resources = faiss.StandardGpuResources()  # type: ignore[attr-defined, unused-ignore]
    resources.setTempMemory(256 << 20)  # The card is shared with a training worker.
    return resources
