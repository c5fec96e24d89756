"""A graph as a shape: its edges tidied, and its nodes placed in space so that it can be shown."""

from itertools import product

import numpy as np
import xxhash

from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.types import Geometry, Graph

HASH_PREFIX = "graph-"
MOST_EDGES = 5_000_000
PIVOTS = 32
RELAXED_NODES, RELAXATIONS = 150, 15
MOST_DRAWN = 3000  # Of the nodes, and of the edges, in one picture.


def require_edge_count(count: int) -> None:
    if count > MOST_EDGES:
        raise UnreadableShape(f"{count:,} edges are over the limit of {MOST_EDGES:,} for one graph")


def graph_shape(pairs: np.ndarray, node_table: np.ndarray, edge_table: np.ndarray) -> Geometry:
    """Builds a graph from (m, 2) node pairs. Loops are dropped, and a repeated edge keeps its first row."""
    pairs = np.sort(pairs.astype(np.int64), axis=1)
    first = np.unique(pairs[:, 0] * len(node_table) + pairs[:, 1], return_index=True)[1]
    first = first[pairs[first, 0] != pairs[first, 1]]
    require_edge_count(len(first))
    tables = (
        np.nan_to_num(table.astype(np.float32, order="C")) + 0.0 for table in (node_table, edge_table[first])
    )
    graph = Graph(pairs[first].astype(np.int32), *tables)
    return Geometry(_layout(graph), unit_mm=1.0, graph=graph)


def content_hash(graph: Graph) -> str:
    digest = xxhash.xxh3_128()
    for array in (graph.edges, graph.node_table, graph.edge_table):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return HASH_PREFIX + digest.hexdigest()


def balls_and_sticks(positions: np.ndarray, edges: np.ndarray) -> Geometry:
    """Returns a mesh with a ball at each of the (n, 3) `positions`, and a stick along each of the edges."""
    from scipy.spatial import ConvexHull

    reach = np.linalg.norm(positions, axis=1).max() or 1
    radius = np.clip(0.25 / len(positions) ** 0.5, 0.012, 0.08) * reach
    random = np.random.default_rng(0)
    centres, edges = (random.choice(rows, min(len(rows), MOST_DRAWN), False) for rows in (positions, edges))
    directions = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
    sphere = ConvexHull(directions / np.linalg.norm(directions, axis=1, keepdims=True))
    balls = centres[:, None] + radius * sphere.points
    # A stick is a prism on a square, whose corners lie along two directions across the edge.
    ends = positions[edges]
    across = np.linalg.svd(ends[:, :1] - ends[:, 1:]).Vh[:, 1:]
    sticks = ends[:, :, None] + 0.4 * radius * np.concatenate([across, -across], axis=1)[:, None]
    sides = np.array([[[k, (k + 1) % 4, k + 4], [(k + 1) % 4, (k + 1) % 4 + 4, k + 4]] for k in range(4)])
    faces = [
        sphere.simplices + len(sphere.points) * np.arange(len(balls))[:, None, None],
        sides.reshape(-1, 3) + 8 * np.arange(len(sticks))[:, None, None] + balls.size // 3,
    ]
    return Geometry(
        np.concatenate([balls.reshape(-1, 3), sticks.reshape(-1, 3)], dtype=np.float32),
        np.concatenate([part.reshape(-1, 3) for part in faces], dtype=np.int32),
    )


def _layout(graph: Graph) -> np.ndarray:
    """Returns (n, 3) positions within radius n, whose distances follow those along the edges."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    nodes, random = len(graph), np.random.default_rng(0)
    pivots = np.arange(nodes) if nodes <= RELAXED_NODES else random.choice(nodes, PIVOTS, replace=False)
    adjacency = csr_array((np.ones(len(graph.edges)), tuple(graph.edges.T)), (nodes, nodes))
    hops = dijkstra(adjacency, directed=False, indices=pivots, unweighted=True).T
    hops = np.minimum(hops, hops[np.isfinite(hops)].max() + 1)
    # Classical scaling, on the distances to a few pivots (Brandes and Pich 2006).
    products = hops**2 - (hops**2).mean(0)
    products -= products.mean(1, keepdims=True)
    values, axes = np.linalg.eigh(products.T @ products)
    leading = products @ axes[:, :-4:-1] / (np.abs(values[:-4:-1]) + 1e-9) ** 0.25
    positions = random.normal(scale=0.1, size=(nodes, 3))  # Or nodes with the same neighbours would coincide.
    positions[:, : leading.shape[1]] += leading * hops.max() / (np.ptp(leading) + 1e-9)
    if 1 < nodes <= RELAXED_NODES:
        positions = _relaxed(positions, hops)
    positions -= positions.mean(0)
    return positions * (0.9 * nodes / (np.linalg.norm(positions, axis=1).max() + 1e-12))


def _relaxed(positions: np.ndarray, hops: np.ndarray) -> np.ndarray:
    """Improves the positions by stress majorisation (Gansner et al. 2004), in which near nodes count most."""
    from scipy.spatial.distance import cdist

    weights = (hops > 0) / np.maximum(hops, 1) ** 2
    weights /= weights.sum(1, keepdims=True)
    for _ in range(RELAXATIONS):
        pushes = weights * hops / (cdist(positions, positions) + 1e-9)
        positions = (weights - pushes) @ positions + pushes.sum(1, keepdims=True) * positions
    return positions
