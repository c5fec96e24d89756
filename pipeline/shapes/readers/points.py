"""Clouds as tables of text: XYZ, PTS, TXT and CSV, as scanners and spreadsheets write them."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from pipeline.config import PrepareSettings
from pipeline.shapes.faults import NotAShape, UnreadableShape, cut_short
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.readers.arrays import MOST_COLUMNS, cloud_of
from pipeline.shapes.readers.text import plain, require_whole_last_number, without_comments

HEAD_BYTES = 16384
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.I)
_FIELD = r'\s*"[^"]*"\s*|[^{}]*'
_COORDINATES = (r"(?:(?:pos|point|coord|vertex)[a-z]*)?{}(?:pos|coord\w*)?", "xyz")
_NORMALS = (r"(?:n|norm|normal){0}|{0}(?:n|norm|normal)", "xyz")
_SURVEY = (r"{}", ("east(?:ing)?", "north(?:ing)?", "elev(?:ation)?|height|z"))
_NUMBERED = (r"points{}", "012")  # As ParaView names them.


class Dialect(NamedTuple):
    separator: str
    first_line: int  # of the points
    fields: list[str]  # of that line
    header: list[str] | None
    decimal: str


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    """A file whose suffix promises points."""
    try:
        return _read(plain(data), is_promised=True)
    except NotAShape as fault:
        raise UnreadableShape(str(fault)) from None


def read_if_points(data: bytes, settings: PrepareSettings) -> Geometry:
    """A .txt or .csv file, which may as well be a README or a parts list."""
    return _read(plain(data), is_promised=False)


def _read(text: bytes, is_promised: bool) -> Geometry:
    lines = text[:HEAD_BYTES].split(b"\n")
    dialect = _dialect([line.decode("latin-1") for line in lines])
    named = _named_columns(dialect.header) if dialect.header else None
    numeric = [place for place, field in enumerate(dialect.fields) if _NUMBER.fullmatch(field)]
    is_other_table = (dialect.header and dialect.separator != " ") or len(numeric) > MOST_COLUMNS
    if not named and not is_promised and is_other_table:
        raise NotAShape("it is a table without the columns x, y and z")
    preamble = lines[: dialect.first_line]
    table, promised = _table(
        text[sum(len(line) + 1 for line in preamble) :], dialect, named or numeric[:MOST_COLUMNS]
    )
    if not is_promised and not named and len(table) <= 4:
        raise NotAShape("it holds a small matrix, not a cloud")
    promised += sum(
        int(line) for line in [line for line in preamble if line.strip()][-1:] if line.strip().isdigit()
    )
    if promised > len(table):
        raise cut_short(f"{len(table):,} of {promised:,} points")
    require_whole_last_number(text)
    if named:
        return Geometry(table[:, :3], normals=table[:, 3:] if len(named) == 6 else None)
    is_numbered = table.shape[1] > 3 and (np.diff(table[np.isfinite(table[:, 0]), 0]) == 1).all()
    return cloud_of(table[:, 1:] if is_numbered else table)


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [field.strip('"') for field in line.split()]
    return [
        field.strip(' \t"') for field in re.findall(f"(?:^|[{separator}])({_FIELD.format(separator)})", line)
    ]


def _separator(line: str) -> str | None:
    """The one that splits the line into three numbers or more. A comma may also be the decimal mark."""
    if len(re.findall(r"\d+|nan", line, re.I)) < 3:
        return None
    for separator in ";|\t ,":
        fields = [field for field in _fields(line, separator) if field]
        numbers = sum(bool(_NUMBER.fullmatch(field)) and field[-1] != "," for field in fields)
        if numbers >= 3 and (separator != " " or numbers >= len(fields) - 2):
            return (
                " "
                if separator == "\t" and not re.search(r"\t\t|[^\s\d] +\S|\S +[^\s\d.+-]", line)
                else separator
            )
    return None


def _dialect(lines: list[str]) -> Dialect:
    bare = [line.partition("#")[0] for line in lines]
    first, separator = next(((n, s) for n, line in enumerate(bare) if (s := _separator(line))), (0, None))
    rest = [line for line in bare[first : first + 24] if line.strip(" \t,;")]
    if separator is None or sum(len(re.findall(r"\d+|nan", line, re.I)) >= 3 for line in rest) * 4 < 3 * len(
        rest
    ):
        raise NotAShape("it holds no lines of x y z numbers")
    fields = _fields(bare[first], separator)
    is_pandas_header = [field for field in fields if field] == [
        str(n) for n in range(len(fields) - (not fields[0]))
    ]
    if is_pandas_header and separator == "," and "." in "".join(rest[1:2]):
        return _dialect([""] * (first + 1) + lines[first + 1 :])
    header = None
    for line in lines[max(first - 8, 0) : first]:
        titles = _fields(line.lstrip("#/% "), separator)
        if separator == " ":
            titles = [title for title in titles if title[:1] not in "([" and title != "FIELDS"]
        words = [
            title for title in titles if re.search("[a-z]", title, re.I) and not _NUMBER.fullmatch(title)
        ]
        if len(titles) == len(fields) and len(words) >= 3 and not (header and _named_columns(header)):
            header = titles
    if separator == ",":
        has_commas = bool(re.search(r'"[-+]?\d+,\d+"', "".join(rest)))
    else:
        has_commas = bool(re.search(r",\d", "".join(bare[first:]))) and not re.search(r"\d\.\d", rest[0])
    return Dialect(separator, first, fields, header, "," if has_commas else ".")


def _named_columns(header: list[str]) -> list[int] | None:
    """Where x, y and z stand, and then the normal if it is there."""
    titles = [re.sub(r"[(\[].*|[ _](mm|cm|m|in|ft)$|[\W_]", "", title.lower()) for title in header]

    def find(pattern: str, axes: Any) -> list[int]:
        places = [
            [n for n, title in enumerate(titles) if re.fullmatch(pattern.format(a), title)] for a in axes
        ]
        return [found[0] for found in places] if all(places) else []

    coordinates = find(*_COORDINATES) or find(*_SURVEY) or find(*_NUMBERED)
    return coordinates + find(*_NORMALS) if coordinates else None


def _table(body: bytes, dialect: Dialect, columns: list[int]) -> tuple[np.ndarray, int]:
    """These columns, and the sum of the counts that stand on lines of their own between scans."""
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

    names = [str(place) for place in range(len(dialect.fields))]
    wanted = [names[place] for place in columns]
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
            raise UnreadableShape(
                f"the line {strays[0][:60]!r} lacks the {len(names)} columns of the first: is it cut short?"
            ) from None
        raise UnreadableShape(f"a line does not hold numbers ({str(error)[:160]})") from None
    return np.asarray(table.combine_chunks().to_batches()[0].to_tensor(null_to_nan=True)), promised
