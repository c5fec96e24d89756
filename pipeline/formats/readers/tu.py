"""A set of graphs in the TU format: NAME_A.txt lists the edges of all, and files beside it the rest."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pipeline.formats.readers.gltf import Sibling
from pipeline.formats.readers.text import number_lines, plain, whole
from pipeline.geometry.faults import MissingPiece, UnreadableShape, cut_short
from pipeline.geometry.graphs import graph_shape
from pipeline.geometry.types import Geometry

EDGES = "_A.txt"
PARTS = (
    "graph_indicator",
    "graph_labels",
    "node_labels",
    "node_attributes",
    "edge_labels",
    "edge_attributes",
)
PART = re.compile(rf"(.*)_({'|'.join(PARTS)}|graph_attributes)\.txt(\.\w+)?")
MEMBER = re.compile(r"(?:.*/)?([^/]*)_A\.txt(?:\.\w+)?/\d+")
Member = tuple[str, str | None, Callable[[], Geometry]]


def edges_of_part(path: str) -> str | None:
    """Returns the file of edges that this one is read with, if it is a part of a set."""
    part = PART.fullmatch(path)
    return part and part[1] + EDGES + (part[3] or "")


def parts_beside(path: str, sibling: Sibling) -> dict[str, bytes]:
    """Reads the other files of the set whose edges this file lists. A lone file of that name has none."""
    parts = {}
    for part in PARTS if path.endswith(EDGES) else ():
        try:
            parts[part] = sibling(f"{path.rpartition('/')[2].removesuffix(EDGES)}_{part}.txt")
        except (FileNotFoundError, KeyError):
            continue
    return parts


def read_set(edges: bytes, parts: dict[str, bytes]) -> Iterator[Member]:
    """Yields each graph's number, its class, and a function that reads it."""
    if "graph_indicator" not in parts:
        raise MissingPiece("its _graph_indicator.txt file is missing, which says what graph each node is in")
    owners = whole(_table(parts["graph_indicator"], "graph_indicator", width=1)[:, 0])
    pairs = whole(_table(edges, "A", width=2)) - 1
    if pairs.min() < 0 or pairs.max() >= len(owners):
        raise UnreadableShape(
            f"its nodes go from {pairs.min() + 1:,} to {pairs.max() + 1:,}, but _graph_indicator.txt has "
            f"lines for 1 to {len(owners):,}"
        )
    numbers, owners = np.unique(owners, return_inverse=True)
    if len(across := pairs[owners[pairs[:, 0]] != owners[pairs[:, 1]]] + 1):
        raise UnreadableShape(f"the edge {across[0, 0]}, {across[0, 1]} joins two different graphs")
    node_table, edge_table = _marks(parts, "node", len(owners)), _marks(parts, "edge", len(pairs))
    classes: list[str | None] = [None] * len(numbers)
    if "graph_labels" in parts:
        labels = _table(parts["graph_labels"], "graph_labels", len(numbers))
        classes = [" ".join(f"{value:.15g}" for value in row) for row in labels]
    nodes_of, edges_of = (_by_owner(each, len(numbers)) for each in (owners, owners[pairs[:, 0]]))
    last_with_edges = owners[pairs].max()

    def load(index: int) -> Geometry:
        nodes, own = nodes_of[index], edges_of[index]
        if index > last_with_edges and len(nodes) > 1:
            raise cut_short("the edges end before this graph's")
        return graph_shape(np.searchsorted(nodes, pairs[own]), node_table[nodes], edge_table[own])

    for index, number in enumerate(numbers):
        yield str(number), classes[index], partial(load, index)


def read_one(edges: bytes, parts: dict[str, bytes], number: str | None) -> Geometry:
    """Reads the graph with this number, or the set's only one."""
    loaders = {name: load for name, _, load in read_set(edges, parts)}
    first, last = next(iter(loaders)), next(reversed(loaders))
    if number is None and first == last:
        number = first
    if number not in loaders:
        raise UnreadableShape(
            f"the set holds the graphs {first} to {last}: name one, as in NAME_A.txt/{first}"
        )
    return loaders[number]()


def _by_owner(owners: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners, minlength=count))[:-1])


def _marks(parts: dict[str, bytes], of: str, rows: int) -> np.ndarray:
    labels, attributes = (
        _table(parts[name], name, rows) if name in parts else np.zeros((rows, absent))
        for name, absent in ((f"{of}_labels", 1), (f"{of}_attributes", 0))
    )
    return np.hstack([labels, attributes])


def _table(content: bytes, part: str, rows: int | None = None, width: int | None = None) -> np.ndarray:
    text = plain(content).replace(b'"', b"")
    try:
        values, counts = number_lines(text.replace(b";" if b";" in text else b",", b" "))
        if len(counts) == 0:
            raise UnreadableShape("it is empty")
        if len(ragged := np.flatnonzero(counts != (width or counts[0]))):
            raise UnreadableShape(
                f"row {ragged[0] + 1:,} has {counts[ragged[0]]} numbers, not {width or counts[0]}"
            )
        if rows is not None and len(counts) != rows:
            raise UnreadableShape(f"it has {len(counts):,} rows, for {rows:,} {part.partition('_')[0]}s")
    except UnreadableShape as fault:
        raise UnreadableShape(f"its _{part}.txt file is damaged: {fault}") from None
    return values.reshape(len(counts), -1)
