"""Diffusion over a neighbour graph, which gathers each family of shapes at one embedding."""

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from pipeline.clustering.whitening import unit_rows

STAYING = 0.03  # The weight of a row's link to itself.
# Directions at least this strong, against the strongest, count alike. Small families lie along weak ones.
WHITENED = 0.25
REPEAT = 0.985  # The similarity above which one row stands for another in the graph.
ROWS_AT_ONCE = 512


def unlike_earlier(rows: np.ndarray) -> np.ndarray:
    """Marks unit rows such that each of the others nearly repeats a marked one.

    In a fine size series, or among copies, a shape's neighbours would all be its repeats, and the graph
    would fall into pieces far smaller than a family.
    """
    kept = np.ones(len(rows), bool)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        for row, repeats in enumerate(rows[start : start + ROWS_AT_ONCE] @ rows.T > REPEAT, start):
            if kept[row]:
                kept[row + 1 :] &= ~repeats[row + 1 :]
    return kept


def link_matrix(nearest: np.ndarray, weights: np.ndarray, columns: int) -> csr_array:
    """Returns the sparse matrix with each row's `weights` in the columns `nearest`."""
    starts = range(0, nearest.size + 1, nearest.shape[1])
    return csr_array((weights.ravel(), nearest.ravel(), starts), (len(nearest), columns))


def diffusion_embeddings(
    features: np.ndarray, nearest: np.ndarray, weights: np.ndarray, rounds_per_root: float, width: int
) -> np.ndarray:
    """Returns unit embeddings, (rows, width), by a random walk on the graph of mutual neighbours.

    Diffusion crosses a family in about as many rounds as the square root of its size.
    """
    count = len(features)
    links = link_matrix(nearest, weights, count)
    # Only mutual neighbours are linked: an odd shape must not bridge two families.
    links = (links * links.T).sqrt() + STAYING * eye_array(count, dtype=np.float32)
    walk, diffused = diags_array(1 / links.sum(1)) @ links, features - features.mean(0)
    for _ in range(round(rounds_per_root * count**0.5)):
        diffused = walk @ diffused
    components = principal_components(diffused, width)
    strengths = np.linalg.norm(components, axis=0)
    return unit_rows(components / (strengths + WHITENED * strengths[0] + 1e-12))


def principal_components(rows: np.ndarray, width: int) -> np.ndarray:
    """Projects onto the leading directions, strongest first. Without centring, this keeps dot products."""
    directions = np.linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :width]
    return rows @ np.pad(directions, ((0, 0), (0, width - directions.shape[1])))
