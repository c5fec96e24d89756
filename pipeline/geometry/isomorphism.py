"""Whether two graphs differ only in the numbers of their nodes. Labels and attributes must agree too."""

from collections.abc import Iterator

import numpy as np

from pipeline.geometry.types import Graph

# Edges looked at before a comparison gives up. Only vast or highly regular graphs need it.
MOST_WORK = 200_000_000
LEAST_WORK = 2000  # What a round costs even in a tiny graph


class Colouring:
    """Colours are hashes of a node's ever wider surroundings (Weisfeiler and Leman), so they compare."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.work = graph, 0
        self._targets, self._sources = np.concatenate([graph.edges, graph.edges[:, ::-1]]).T
        self._of_edges = np.tile(_hashed_rows(graph.edge_table), 2)
        self.first = self._round(self._round(self._round(_hashed_rows(graph.node_table))))

    @property
    def signature(self) -> int:
        """Equal for copies, and for few others."""
        return int(self.first.sum())

    def settled(self, colours: np.ndarray) -> np.ndarray:
        before = 0
        while before < (now := len(np.unique(colours))) and self.work < MOST_WORK:
            colours, before = self._round(colours), now
        return colours

    def _round(self, colours: np.ndarray) -> np.ndarray:
        self.work += len(self._targets) + len(colours) + LEAST_WORK
        sums = _mixed(colours + np.uint64(1))
        np.add.at(sums, self._targets, _mixed(colours[self._sources] ^ self._of_edges))
        return sums


def is_same(a: Graph, b: Graph) -> bool:
    """Never wrongly true: a map between the nodes is found, and checked."""
    if (a.node_table.shape, a.edge_table.shape) != (b.node_table.shape, b.edge_table.shape):
        return False
    one, other = Colouring(a), Colouring(b)
    # Depth first: a node of `a` is singled out, and each node of `b` with its colour is tried for it.
    choices: list[Iterator[tuple[np.ndarray, np.ndarray]]] = [iter([(one.first, other.first)])]
    while choices and other.work < MOST_WORK:
        if (pair := next(choices[-1], None)) is None:
            choices.pop()
            continue
        own, theirs = one.settled(pair[0]), other.settled(pair[1])
        if np.array_equal(np.sort(own), np.sort(theirs)):
            if _carries_over(a, b, own, theirs):
                return True
            choices.append(_singled_out(own, theirs))
    return False


def _singled_out(own: np.ndarray, theirs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    _, firsts, sizes = np.unique(own, return_index=True, return_counts=True)
    if sizes.max() > 1:
        node, nodes = firsts[np.where(sizes > 1, sizes, len(own) + 1).argmin()], np.arange(len(own))
        for candidate in np.flatnonzero(theirs == own[node]):
            yield own + (nodes == node), theirs + (nodes == candidate)


def _carries_over(a: Graph, b: Graph, own: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether pairing the nodes in the order of their colours turns `a` into `b`."""
    image = np.argsort(theirs)[np.argsort(np.argsort(own))]
    edges = np.sort(image[a.edges], axis=1)
    order = np.lexsort(edges.T[::-1])
    pairs = (edges[order], b.edges), (a.edge_table[order], b.edge_table), (a.node_table, b.node_table[image])
    return all(np.array_equal(*pair) for pair in pairs)


def _hashed_rows(table: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(table), np.uint64)
    for column in table.view(np.uint32).T:
        hashes = _mixed(hashes + column + np.uint64(1))
    return hashes


def _mixed(values: np.ndarray) -> np.ndarray:
    values = (values ^ values >> 31) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> 29) * np.uint64(0xD6E8FEB86659FD93)
    return values ^ values >> 32
