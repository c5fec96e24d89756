"""A graph as a shape: its edges tidied, and its nodes placed in space so that it can be shown."""

import numpy as np
import xxhash

from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.types import Geometry, Graph

HASH_PREFIX = "graph-"
MOST_EDGES = 5_000_000
PIVOTS = 32
RELAXED_NODES, RELAXATIONS = 150, 15


def require_edge_count(count: int) -> None:
    if count > MOST_EDGES:
        raise UnreadableShape(f"{count:,} edges are over the limit of {MOST_EDGES:,} for one graph")


def graph_shape(pairs: np.ndarray, node_table: np.ndarray, edge_table: np.ndarray) -> Geometry:
    """`pairs` may hold loops, and an edge many times and in either direction: its first row counts."""
    pairs = np.sort(pairs.astype(np.int64), axis=1)
    first = np.unique(pairs[:, 0] * len(node_table) + pairs[:, 1], return_index=True)[1]
    first = first[pairs[first, 0] != pairs[first, 1]]
    require_edge_count(len(first))
    tables = (
        np.nan_to_num(table.astype(np.float32, order="C")) + 0.0 for table in (node_table, edge_table[first])
    )
    graph = Graph(pairs[first].astype(np.int32), *tables)
    return Geometry(_drawing(graph), unit_mm=1.0, graph=graph)


def is_graph(hash: str) -> bool:
    return hash.startswith(HASH_PREFIX)


def content_hash(graph: Graph) -> str:
    digest = xxhash.xxh3_128()
    for array in (graph.edges, graph.node_table, graph.edge_table):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return HASH_PREFIX + digest.hexdigest()


def points_along(shape: Geometry, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and normals of a model of balls and sticks, within radius 1."""
    assert shape.graph is not None
    random, nodes, edges = np.random.default_rng(0), len(shape.graph), shape.graph.edges
    ends = np.concatenate([edges, np.arange(nodes).repeat(2).reshape(-1, 2)])
    ends = np.resize(random.permutation(ends), (count, 2))
    a, b = shape.vertices[ends.T] / nodes
    normals = random.normal(size=(count, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    balls = (ends[:, :1] == ends[:, 1:]) * min(0.1, 0.25 / nodes**0.5) * normals
    return (a + random.random((count, 1)) * (b - a) + balls).astype(np.float32), normals.astype(np.float32)


def _drawing(graph: Graph) -> np.ndarray:
    """Positions whose distances follow those along the edges, within a radius of the number of nodes."""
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
    places = random.normal(scale=0.1, size=(nodes, 3))  # Or nodes with the same neighbours would coincide.
    places[:, : leading.shape[1]] += leading * hops.max() / (np.ptp(leading) + 1e-9)
    if 1 < nodes <= RELAXED_NODES:
        places = _relaxed(places, hops)
    places -= places.mean(0)
    return places * (0.9 * nodes / (np.linalg.norm(places, axis=1).max() + 1e-12))


def _relaxed(places: np.ndarray, hops: np.ndarray) -> np.ndarray:
    """Each node moves to where the others, the near ones above all, would have it."""
    from scipy.spatial.distance import cdist

    weights = (hops > 0) / np.maximum(hops, 1) ** 2
    weights /= weights.sum(1, keepdims=True)
    for _ in range(RELAXATIONS):
        pushes = weights * hops / (cdist(places, places) + 1e-9)
        places = (weights - pushes) @ places + pushes.sum(1, keepdims=True) * places
    return places
