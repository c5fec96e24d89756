"""Small graphs, and the files that hold them."""

import numpy as np

from pipeline.geometry.graphs import graph_shape


def ring(nodes):
    return [(node, (node + 1) % nodes) for node in range(nodes)]


def star(nodes):
    return [(0, node) for node in range(1, nodes)]


def tree(nodes, seed):
    random = np.random.default_rng(seed)
    return [(int(random.integers(node)), node) for node in range(1, nodes)]


def renumbered(pairs):
    return np.random.default_rng(0).permutation(np.max(pairs) + 1)[np.array(pairs)][::-1]


def shape_of(pairs, labels=0, weights=None):
    edge_table = np.zeros((len(pairs), 1))
    edge_table = edge_table if weights is None else np.column_stack([edge_table, weights])
    return graph_shape(np.array(pairs), np.zeros((np.max(pairs) + 1, 1)) + np.c_[labels], edge_table)


def lines(rows, separator=" "):
    return "".join(separator.join(map(str, np.atleast_1d(row))) + "\n" for row in rows).encode()


def tu_files(graphs, classes, name="DS"):
    """Each edge in both directions, as the public sets have it. A node's label is its number, modulo 3."""
    edges, owners, labels = [], [], []
    for number, pairs in enumerate(graphs, 1):
        shifted, nodes = np.array(pairs) + len(owners) + 1, np.max(pairs) + 1
        edges += [*shifted, *shifted[:, ::-1]]
        owners += [number] * nodes
        labels += list(np.arange(nodes) % 3)
    parts = {"A": edges, "graph_indicator": owners, "graph_labels": classes, "node_labels": labels}
    return {f"{name}_{part}.txt": lines(rows, ", ") for part, rows in parts.items()}
