"""Lets the clustering step know more than the network: what teachers say, and who neighbours whom."""

import faiss
import numpy as np
from scipy.linalg import orthogonal_procrustes

from pipeline.clustering.diffusion import (
    diffusion_embeddings,
    link_matrix,
    principal_components,
    unlike_earlier,
)
from pipeline.clustering.kmeans import on_device
from pipeline.clustering.messages import Teaching
from pipeline.clustering.whitening import unit_rows

# The graph is on this many rows at most, and the others are placed in it, so the work grows linearly.
LANDMARKS = 8192
JOINED, EMBEDDING = 128, 64
CANDIDATES = 3  # For each neighbour. The hubness correction chooses among them.
SHAPES_PER_NEIGHBOUR = 6  # In a small set, a long list of neighbours would span several families.


def taught(features: np.ndarray, teaching: Teaching, trusted: bool, seed: int, device: str) -> np.ndarray:
    """Joins the network's unit `features` to the teachers', and diffuses them over their neighbour graph.

    The result is turned to lie as close to `features` as it can. Its centroids are then targets for the
    network, and keep the distances that the teachers see between clusters.
    """
    joined = unit_rows(np.hstack([features * trusted, teaching.features], dtype=np.float32))
    joined = unit_rows(principal_components(joined, JOINED))
    embeddings = _embeddings(joined, teaching, seed, device)
    both = np.hstack([joined, teaching.embedding_weight * embeddings])
    both = unit_rows(principal_components(both, features.shape[1]))
    return both @ orthogonal_procrustes(both, features.astype(np.float32))[0]


def _embeddings(rows: np.ndarray, teaching: Teaching, seed: int, device: str) -> np.ndarray:
    landmarks = np.random.default_rng(seed).permutation(len(rows))[:LANDMARKS]
    landmarks = landmarks[unlike_earlier(rows[landmarks])]
    neighbours = min(teaching.neighbours, len(landmarks) // SHAPES_PER_NEIGHBOUR)
    if neighbours < 2:
        return np.zeros_like(rows[:, :EMBEDDING])
    index = on_device(faiss.IndexFlatIP(rows.shape[1]), device)
    index.add(rows[landmarks])
    similarity, nearest = index.search(rows, CANDIDATES * neighbours)
    others = similarity[landmarks, 1:], nearest[landmarks, 1:]
    hubness = teaching.hubness * others[0][:, :neighbours].mean(1)

    def weighted(similarity: np.ndarray, nearest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        closeness = similarity - hubness[nearest]
        order = np.argsort(-closeness, axis=1)[:, : neighbours + 1]
        closeness = np.take_along_axis(closeness, order, 1)
        weights = np.square(closeness - closeness[:, -1:] + 1e-6)
        return np.take_along_axis(nearest, order, 1), weights / weights.sum(1, keepdims=True)

    diffused = diffusion_embeddings(rows[landmarks], *weighted(*others), teaching.rounds_per_root, EMBEDDING)
    return unit_rows(link_matrix(*weighted(similarity, nearest), len(landmarks)) @ diffused)
