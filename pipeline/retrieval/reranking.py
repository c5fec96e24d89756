"""Re-ranks a query's candidates on their neighbour graph: a match's own neighbours are likely matches."""

import numpy as np

from pipeline.clustering.whitening import unit_rows
from pipeline.retrieval.index import exact_nearest

NEIGHBOURS = 10
ROUNDS = 2


def query_expansion(descriptors: np.ndarray) -> np.ndarray:
    """Averages each of (n, width) descriptors with its nearest neighbours, of which it is the first."""
    for _ in range(ROUNDS):
        nearest, similarity = exact_nearest(descriptors, descriptors, NEIGHBOURS)
        descriptors = unit_rows(np.einsum("nk,nkd->nd", np.maximum(similarity, 0) ** 3, descriptors[nearest]))
    return descriptors


def reranked(query: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Returns the dot products of (n, width) candidates with the query, after query expansion of all."""
    nodes = query_expansion(np.vstack([query, candidates]))
    return np.minimum(nodes[1:] @ nodes[0], 1).astype(np.float64)
