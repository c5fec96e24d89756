"""Clouds as tables of text: XYZ, PTS, TXT and CSV, as scanners and spreadsheets write them."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from pipeline.config import PrepareSettings
from pipeline.formats.readers.arrays import MOST_COLUMNS, cloud_of
from pipeline.formats.readers.dialects import Dialect, sniff
from pipeline.formats.readers.text import (
    last_line,
    plain,
    ragged,
    require_whole_last_number,
    without_comments,
)
from pipeline.geometry.faults import NotAShape, UnreadableShape, cut_short
from pipeline.geometry.types import Geometry

HEAD_BYTES = 16384
# A cell with its thousands marked, as a spreadsheet saves it: 1,200.25 or 1.200,25.
_GROUPED = r"(?<![^\s;|\"])[-+]?\d{{1,3}}(?:[{mark}]\d{{3}})+(?:[{decimal}]\d+){optional}(?![^\s;|\"])"


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    """Reads a file whose suffix says that it holds points."""
    try:
        return _read(plain(data), is_promised=True)
    except NotAShape as fault:
        raise UnreadableShape(str(fault)) from None


def read_if_points(data: bytes, settings: PrepareSettings) -> Geometry:
    """Reads points from a .txt or .csv file, which may just as well be a README or a parts list."""
    return _read(plain(data), is_promised=False)


def _read(text: bytes, is_promised: bool) -> Geometry:
    text = _without_thousands_marks(text)
    lines = text[:HEAD_BYTES].split(b"\n")
    dialect = sniff([line.decode("latin-1") for line in lines])
    named, numeric = dialect.named, dialect.numeric
    if not is_promised and not named and (dialect.is_other_table or len(numeric) > MOST_COLUMNS):
        raise NotAShape("it is a table without the columns x, y and z")
    preamble = lines[: dialect.first_line]
    table, promised = _table(
        text[sum(len(line) + 1 for line in preamble) :], dialect, named or numeric[:MOST_COLUMNS]
    )
    if not is_promised and not named and len(table) <= 4:
        raise NotAShape("it holds a small matrix, not a cloud")
    count_line = b"\n".join(preamble).strip().rpartition(b"\n")[2].strip()
    promised += int(count_line) if count_line.isdigit() else 0
    if promised > len(table):
        raise cut_short(f"{len(table):,} of {promised:,} points")
    require_whole_last_number(text)
    if named:
        return Geometry(table[:, :3], normals=table[:, 3:] if len(named) == 6 else None)
    is_numbered = table.shape[1] > 3 and (np.diff(table[np.isfinite(table[:, 0]), 0]) == 1).all()
    return cloud_of(table[:, 1:] if is_numbered else table)


def _without_thousands_marks(text: bytes) -> bytes:
    """Removes thousands separators, which only a cell with both marks tells from decimal marks.

    A line of just that one cell may be three numbers instead.
    """
    head = text[:HEAD_BYTES]
    for mark, decimal in (",.", ".,") if b"," in head and b"." in head else ():
        certain, possible = (
            _GROUPED.format(mark=mark, decimal=decimal, optional=o).encode() for o in ("", "?")
        )
        if (cells := set(re.findall(certain, head))) and cells.isdisjoint(
            map(bytes.strip, head.split(b"\n"))
        ):
            pieces = re.split(b"(" + possible + b")", text)
            pieces[1::2] = [cell.replace(mark.encode(), b"") for cell in pieces[1::2]]
            return b"".join(pieces)
    return text


def _table(body: bytes, dialect: Dialect, columns: list[int]) -> tuple[np.ndarray, int]:
    """Returns these columns, and the sum of the counts that stand on lines of their own between scans."""
    body, promised = without_comments(body), 0
    if dialect.separator == " ":
        body = body.replace(b"\t", b" ")
        while b"  " in body:
            body = body.replace(b"  ", b" ")
        body = body.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    elif b' "' in body:
        body = body.replace(b' "', b'"')
    strays: list[str] = []

    def note(row: Any) -> str:
        nonlocal promised
        line = row.text.strip()
        if line.isdigit() and not body.endswith(row.text.encode()):
            promised += int(line)
        elif re.match(r"[-+.\"]*\d", line) or len(re.findall(r"\d\.\d", line)) > 1:
            strays.append(line)
        return "error" if strays else "skip"

    names = [str(index) for index in range(dialect.width)]
    wanted = [names[index] for index in columns]
    try:
        table = csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=names, use_threads=False),
            csv.ParseOptions(delimiter=dialect.separator, invalid_row_handler=note),
            csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.float64()),
                include_columns=wanted,
                decimal_point=dialect.decimal,
            ),
        )
    except pa.ArrowInvalid as error:
        if strays:
            detail = f"the line {strays[0][:60]!r} lacks the {len(names)} columns of the first"
            raise ragged(detail, last_line(body) == strays[0].encode()) from None
        raise UnreadableShape(f"a line does not hold numbers ({str(error)[:160]})") from None
    return np.asarray(table.combine_chunks().to_batches()[0].to_tensor(null_to_nan=True)), promised
