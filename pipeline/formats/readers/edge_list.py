"""A graph as a table with an edge on each line, as networkx, SNAP, Gephi and spreadsheets write it."""

import re
from decimal import Decimal

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.formats.readers import points
from pipeline.formats.readers.rows import rows_of
from pipeline.formats.readers.text import last_line, plain, ragged
from pipeline.geometry.faults import NotAShape, UnreadableShape
from pipeline.geometry.graphs import graph_shape, require_edge_count
from pipeline.geometry.types import Geometry

SUFFIXES = (".edges", ".edgelist")  # These promise a graph.
TABLES = (".txt", ".csv", ".tsv")  # These may hold anything.
HEAD_ROWS = 20
_COMMENT = re.compile(rb"^[ \t]*(?:%|//|sep=).*|(?:^|[ \t])#.*", re.M)
_NETWORKX = re.compile(rb"\{(?:.*'weight': (?:np\.\w+\()?([^,)}]+))?.*\}")
_SPACED_HEADER = re.compile(rb"^\W*(source|src|from)\w*[ \t]+(target|dst|to)(node|_?id|\b)", re.I | re.M)
_WHOLE = re.compile(r"\d+(\.0*)?|\d\.\d+e\+\d\d")
_TITLES = (
    r"(source|src|from|start)(node)?(id)?|(node|id|vertex)[1a]|u",
    r"(target|dst|dest|destination|to|end)(node)?(id)?|(node|id|vertex)[2b]|v",
    r"(edge)?weight",
)
Rows = list[list[str]]


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    require_edge_count(data.count(b"\n"))
    if b"\0" in (text := plain(data)):
        raise UnreadableShape("it is damaged, or not text")
    rows = _rows(text)
    first, columns = _header(rows) or (_first_numbered(rows) or 0, [])
    rows = rows[first:]
    if not rows:
        raise UnreadableShape("it holds no edges")
    if not columns:
        rows = rows[_states_counts(rows) :]
        columns = [0, 1, 2] if len(rows[0]) > 2 and _is_number(rows[0][2]) else [0, 1]
    if short := next(
        (row for row in rows if len(row) <= max(columns[:2]) or "" in _ends(row, columns)), None
    ):
        is_end = short is rows[-1] and bool(last_line(text))
        raise ragged(f"the line {' '.join(short)[:60]!r} does not name two nodes", is_end)
    names, pairs = np.unique(
        _keys([name for row in rows for name in _ends(row, columns)]), return_inverse=True
    )
    table = np.zeros((len(rows), len(columns) - 1))
    for column in columns[2:]:
        table[:, 1] = [_weight(row, column) for row in rows]
    return graph_shape(pairs.reshape(-1, 2), np.zeros((len(names), 1)), table)


def read_if_edges(data: bytes, settings: PrepareSettings) -> Geometry:
    """Reads a graph only if the header says it is one, or if the file holds only pairs of whole numbers."""
    head = plain(data)[: points.HEAD_BYTES]
    rows = _rows(head)
    if not _header(rows):
        first = _first_numbered(rows)
        if first is None or not (len(rows[first]) == 2 or _NETWORKX.search(head)):
            raise NotAShape("it is no list of edges")
        if first and len(rows[first - 1]) == 2:
            raise NotAShape("it is a table without the columns source and target")
    return read(data, settings)


def read_points_or_edges(data: bytes, settings: PrepareSettings) -> Geometry:
    if _SPACED_HEADER.search(data[:1024]):  # Above three columns, it would pass for a cloud's title.
        return read(data, settings)
    try:
        return points.read_if_points(data, settings)
    except NotAShape as no_points:
        try:
            return read_if_edges(data, settings)
        except NotAShape as no_edges:
            raise NotAShape(f"{no_points}, and {no_edges}") from None


def _rows(text: bytes) -> Rows:
    # Names are only told apart, so any encoding will do.
    text = _NETWORKX.sub(rb"\1", _COMMENT.sub(b"", text)).decode(errors="backslashreplace").encode()
    try:
        rows = rows_of(text)
    except UserError as error:
        raise NotAShape(str(error)) from None
    is_spaced = 2 * sum(len(row) == 1 for row in rows) > len(rows)
    return [" ".join(row).split() for row in rows] if is_spaced else rows


def _header(rows: Rows) -> tuple[int, list[int]] | None:
    """Finds the header, and returns the first row below it and the columns of the two ends and any weight."""
    for index, row in enumerate(rows[:HEAD_ROWS]):
        titles = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
        found = [[n for n, title in enumerate(titles) if re.fullmatch(p, title)][:1] for p in _TITLES]
        if found[0] and found[1]:
            return index + 1, [column for columns in found for column in columns]
    return None


def _first_numbered(rows: Rows) -> int | None:
    """Returns the row at which the edges begin below any title, if the nodes are numbers."""
    numbered = [len(row) > 1 and all(map(_WHOLE.fullmatch, row[:2])) for row in rows[: 2 * HEAD_ROWS]]
    if True not in numbered[:HEAD_ROWS]:
        return None
    first = numbered.index(True)
    if any(len(row) == len(rows[first]) and any(map(_WHOLE.fullmatch, row[:2])) for row in rows[:first]):
        return None  # That is an edge between a name and a number, and no title.
    return first if np.mean(numbered[first:]) >= 0.75 and sum(numbered) > first // 2 else None


def _states_counts(rows: Rows) -> bool:
    """Tells whether the first line is no edge, but the numbers of nodes and of edges."""
    if rows[0][1:] != [str(len(rows) - 1)]:
        return False
    return rows[0][0] == str(len({name for row in rows[1:] for name in row[:2]})) and len(rows) > 3


def _ends(row: list[str], columns: list[int]) -> tuple[str, str]:
    return row[columns[0]], row[columns[1]]


def _keys(names: list[str]) -> np.ndarray:
    """Returns a sort key for each node. Numbers keep their order, and names that of their first mention."""
    distinct = dict.fromkeys(names)
    if all(map(_WHOLE.fullmatch, distinct)):
        values = {name: int(Decimal(name)) for name in distinct}
        ranks = {value: rank for rank, value in enumerate(sorted(set(values.values())))}
        return np.array([ranks[values[name]] for name in names])
    indices = {name: index for index, name in enumerate(distinct)}
    return np.array([indices[name] for name in names])


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?", cell, re.I))


def _weight(row: list[str], column: int) -> float:
    if len(row) <= column or not row[column]:
        return 1.0
    if not _is_number(row[column]):
        raise UnreadableShape(f"{row[column][:40]!r} stands where a weight should")
    return float(row[column].replace(",", "."))
