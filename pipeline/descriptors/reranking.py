"""Re-ranks a query's candidates on their neighbour graph: a match's own neighbours are likely matches."""

import numpy as np

from pipeline.descriptors.index import highest

NEIGHBOURS = 10
ROUNDS = 2


def reranked(query: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Dot products with the query, after each descriptor has been averaged with its nearest neighbours."""
    nodes = np.vstack([query, candidates])
    for _ in range(ROUNDS):
        nearest, similarity = highest(nodes @ nodes.T, NEIGHBOURS)
        nodes = np.einsum("nk,nkd->nd", np.maximum(similarity, 0) ** 3, nodes[nearest])
        nodes /= np.linalg.norm(nodes, axis=1, keepdims=True)
    return np.minimum(nodes[1:] @ nodes[0], 1).astype(np.float64)
