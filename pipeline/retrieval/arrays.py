"""Conversions between NumPy and Arrow. Arrow's own import pandas, which takes longer than a search."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ABSENT = -1
Column: TypeAlias = pa.Array | pa.ChunkedArray


def to_numpy(column: Column) -> np.ndarray:
    """Converts numbers or booleans, of which none may be null."""
    if column.type == pa.bool_():
        return to_numpy(column.cast(pa.int8())) > 0
    return np.from_dlpack(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


def to_arrow(numbers: np.ndarray) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def repeated(text: str, count: int) -> pa.Array:
    content = text.encode()
    offsets = pa.py_buffer(np.array([0, len(content)], np.int32))
    once = pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(content)])
    return once.take(to_arrow(np.zeros(count, np.int32)))


def positions(values: Column, among: Column) -> np.ndarray:
    """Returns the index at which each value first occurs in `among`, or `ABSENT`."""
    found, indices = pc.index_in(values, among), np.full(len(values), ABSENT)
    indices[to_numpy(found.is_valid())] = to_numpy(found.drop_null())
    return indices


def taken(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Returns these rows of a table. The row `ABSENT` gives nulls."""
    rows = np.asarray(rows, np.int64)
    return table.take(pc.if_else(to_arrow(rows + 1).cast(pa.bool_()), to_arrow(rows), pa.nulls(len(rows))))
