"""Geodesic polar coordinates of a few points about each other, on a surface scaled to unit area."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from pipeline.shapes.operators.support import Support

FARTHEST = 8.0  # Also how far apart pieces are that do not touch.
# Where the way outwards is less marked than this, as in the middle of a body, the angle fades to a right one.
FAINT = 0.1
# Finer towards both ends, where they tell how thick the shape is at a point and how far its tips are.
SHARES = np.sin(np.linspace(0.1, np.pi / 2, 24)) ** 2


def polar_coordinates(support: Support, points: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """For the first `count` points. `distances` and `cosines` are of each column's, as seen from the row's.

    `reaches` are the distances from each within which the `SHARES` of all the points lie.

    Angles count from the way outwards, in which the mean distance to all the others grows fastest. So they
    depend on no choice of tangents, and their cosine on no choice of side.
    """
    links, vertices = support.links().tocoo(), support.vertices
    lengths = np.linalg.norm(vertices[links.row] - vertices[links.col], axis=1) / np.sqrt(support.area())
    probe = support.probe(points[:count])
    sources = probe.vertices[np.arange(len(probe.vertices)), probe.weights.argmax(1)]
    graph = sparse.csr_array((lengths, (links.row, links.col)), shape=links.shape)
    fields = dijkstra(graph.maximum(graph.T), indices=sources).clip(max=FARTHEST).T
    distances, away = probe.values(fields), probe.gradients(fields)
    away /= np.linalg.norm(away, axis=1, keepdims=True) + 1e-12
    outwards = away.mean(2)
    outwards /= np.hypot(np.linalg.norm(outwards, axis=1, keepdims=True), FAINT)
    distances, cosines = (distances + distances.T) / 2, -(outwards[:, None] @ away)[:, 0]
    for table in (distances, cosines):
        np.fill_diagonal(table, 0)
    ranked = np.sort(support.probe(points).values(fields.astype(np.float32)).T)
    reaches = ranked[:, (SHARES * (len(points) - 1)).astype(int)]
    tables = {"distances": distances, "cosines": cosines, "reaches": reaches}
    return {name: table.astype(np.float16) for name, table in tables.items()}
