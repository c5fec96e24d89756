"""Geodesic polar coordinates of a few points about each other, on a surface scaled to unit area."""

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree

from pipeline.geometry.operators.meshing import link_lengths
from pipeline.geometry.operators.support import Support

FARTHEST = 8.0  # Also how far apart pieces are that do not touch.
# Where the way outwards is less marked than this, as in the middle of a body, the angle fades to a right one.
FAINT = 0.1


def polar_coordinates(support: Support, points: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the `distances` and `cosines`, (points, points), of each column's point from each row's.

    Angles count from the way outwards, in which the mean distance to all the others grows fastest.
    So they depend on no choice of tangents, and their cosine on no choice of side.
    """
    graph = link_lengths(support.links(), support.vertices) / np.sqrt(support.area())
    probe = support.probe(points)
    sources = probe.vertices[np.arange(len(points)), probe.weights.argmax(1)]
    fields = dijkstra(graph, indices=sources).clip(max=FARTHEST).T
    distances, away = probe.values(fields), probe.gradients(fields)
    away /= np.linalg.norm(away, axis=1, keepdims=True) + 1e-12
    outwards = away.mean(2)
    outwards /= np.hypot(np.linalg.norm(outwards, axis=1, keepdims=True), FAINT)
    distances, cosines = (distances + distances.T) / 2, -(outwards[:, None] @ away)[:, 0]
    for table in (distances, cosines):
        np.fill_diagonal(table, 0)
    return {"distances": distances.astype(np.float16), "cosines": cosines.astype(np.float16)}


def stratified(points: np.ndarray, count: int) -> np.ndarray:
    """Returns the index of one point in each of `count` cells of equal area. A random few would be lumpy."""
    by_cell, count = cKDTree(points, leafsize=1).indices, min(count, len(points))
    return np.sort(by_cell[((np.arange(count) + 0.5) * len(points) / count).astype(int)])
