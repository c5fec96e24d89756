"""A company's attributes of its shapes, such as material and supplier, from a PDM export.

`attributes.parquet` holds the values of each shape under its key, so they follow it through a rename. After
those it holds the export's own rows under their names, for the shapes that a later `sync` or `add` brings.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets import store
from pipeline.errors import UserError, require_format
from pipeline.retrieval.arrays import ABSENT, positions, taken
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.runs.layout import ATTRIBUTES
from pipeline.storage import Location

FORMAT = 1
VALUE = "value:"  # Starts the stored name of each attribute, so that none can clash with `key` or `name`.
MOST_COLUMNS, HEADING_ROWS = 1000, 20


@dataclass(frozen=True)
class Attachment:
    """What `attach` did."""

    columns: list[str]
    shapes: int  # Those that the file names.
    unmatched: list[str]  # The file's keys that name no shape.
    total: int  # The shapes in the run.


class Attributes:
    def __init__(self, geometry_store: GeometryStore) -> None:
        self._geometry_store, self._file = geometry_store, geometry_store.run.location / ATTRIBUTES

    @cached_property
    def table(self) -> pa.Table:
        """A column of text for each attribute, and a row for each shape. An empty cell is null."""
        values = self._by_shape.drop_columns(["key", "name"])
        return values.rename_columns([name.removeprefix(VALUE) for name in values.column_names])

    def of(self, rows: np.ndarray) -> list[dict[str, str]]:
        """Returns the attributes that each of these rows has."""
        if self.table.num_columns == 0:
            return [{} for _ in rows]
        listed = taken(self.table, rows).to_pylist()
        return [{name: value for name, value in own.items() if value is not None} for own in listed]

    def attach(self, file: Location, replace: bool) -> Attachment:
        """Stores the file's columns for the shapes that it names. Other values stay, unless `replace`."""
        sheet, catalogue = read_sheet(file), self._geometry_store.metadata
        rows, unmatched = _matched(sheet, catalogue["id"].to_pylist())
        if (rows == ABSENT).all():
            raise UserError(
                f"{file} names none of the shapes. Its first column must hold their ids or file names: it "
                f"holds such as {sheet['name'][0].as_py()!r}, and the ids are such as "
                f"{catalogue['id'][0].as_py()!r}."
            )
        named = taken(sheet, rows).set_column(0, "key", catalogue["key"]).filter(rows != ABSENT)
        if replace:
            self._write(named, sheet)
        else:
            self._write(_updated(self._named_shapes, named, "key"), _updated(self._sheet, sheet, "name"))
        columns = [name.removeprefix(VALUE) for name in sheet.column_names[2:]]
        return Attachment(columns, len(named), unmatched, len(catalogue))

    def keep_up(self) -> None:
        """Stores the values that shapes have gained by arriving, so that they outlast a rename."""
        if self._is_behind:
            self._write(self._named_shapes, self._sheet)

    @cached_property
    def _stored(self) -> pa.Table:
        if not self._file.exists():
            return pa.table([pa.nulls(0, pa.int64()), pa.nulls(0, pa.string())], ["key", "name"])
        stored = store.read_table(self._file)
        require_format(int(stored.schema.metadata[b"format"]), FORMAT, str(self._file))
        return stored

    @property
    def _is_behind(self) -> bool:
        stored = self._stored
        return len(stored) > 0 and int(stored.schema.metadata[b"version"]) != self._geometry_store.version

    @property
    def _sheet(self) -> pa.Table:
        return self._stored.filter(self._stored["key"].is_null())

    @cached_property
    def _by_shape(self) -> pa.Table:
        """A stored row for each shape. Its `name` is null if no file has named the shape."""
        catalogue, stored = self._geometry_store.metadata, self._stored
        rows = positions(catalogue["key"], stored["key"])
        if self._is_behind and (rows == ABSENT).any():
            by_name = _matched(self._sheet, catalogue["id"].to_pylist())[0]
            first = len(stored) - len(self._sheet)
            rows = np.where((rows == ABSENT) & (by_name != ABSENT), first + by_name, rows)
        return taken(stored, rows).set_column(0, "key", catalogue["key"])

    @property
    def _named_shapes(self) -> pa.Table:
        return self._by_shape.filter(self._by_shape["name"].is_valid())

    def _write(self, shapes: pa.Table, sheet: pa.Table) -> None:
        about = {"format": str(FORMAT), "version": str(self._geometry_store.version)}
        store.write_table(self._file, pa.concat_tables([shapes, sheet]).replace_schema_metadata(about))


def read_sheet(file: Location) -> pa.Table:
    """Reads an export as it is stored: an empty `key`, the first column as `name`, and then the values."""
    from pipeline.formats.readers.rows import rows_of  # Imports the readers.

    try:
        if not file.info().is_file:
            raise UserError("there is no such file")
        titles, rows = _titles_and_rows(rows_of(file.read_bytes()))
        return _as_table(titles, rows)
    except UserError as error:
        raise UserError(f"{file}: {error}.") from None


def _titles_and_rows(rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """Finds the header below any heading, and gives every row as many cells as it has titles."""
    # A heading may have two cells, as in "Exported on, 1 May", but it has far fewer than the widest row.
    widths = [sum(map(bool, row)) for row in rows[:HEADING_ROWS]]
    least = max(2, max(widths, default=0) // 2 + 1)
    first = next((index for index, width in enumerate(widths) if width >= least), len(rows))
    if first + 1 >= len(rows):
        raise UserError("it needs a row of titles, and then rows that hold a key and at least one attribute")
    titles, rows = [" ".join(title.split()) for title in rows[first]], rows[first + 1 :]
    if len(titles) > MOST_COLUMNS:
        raise UserError(f"it has {len(titles):,} columns, and the limit is {MOST_COLUMNS:,}")
    if long := next((row for row in rows if any(row[len(titles) :])), None):
        raise UserError(f"the row of {long[0]!r} has more cells than there are titles")
    return titles, [(row + [""] * len(titles))[: len(titles)] for row in rows]


def _as_table(titles: list[str], rows: list[list[str]]) -> pa.Table:
    from pipeline.datasets.annotations import tidy_key

    start = next(index for index in range(len(titles)) if any(row[index] for row in rows))
    by_name: dict[str, list[str]] = {}
    for row in rows:
        if (
            row[start]
            and (first := by_name.setdefault(tidy_key(row[start]), row))[start + 1 :] != row[start + 1 :]
        ):
            title, one, other = next(
                cell for cell in list(zip(titles, first, row))[start + 1 :] if cell[1] != cell[2]
            )
            raise UserError(f"{row[start]!r} has two rows, and its {title} is both {one!r} and {other!r}")
    columns = {"key": pa.nulls(len(by_name), pa.int64()), "name": pa.array(list(by_name))}
    seen = Counter[str]()
    for number, (title, *cells) in enumerate(zip(titles, *by_name.values()), 1):
        if number > start + 1 and (title or any(cells)):
            seen[title := title or f"Column {number}"] += 1
            name = VALUE + title + f" ({seen[title]})" * (seen[title] > 1)
            # `rows_of` doubles the line breaks that Windows puts within a cell.
            cells = [re.sub("\n+", "\n", cell) if "\n" in cell else cell or None for cell in cells]
            columns[name] = pa.array(cells, pa.string())
    if len(columns) == 2:
        raise UserError("it has no column of attributes after that of the keys")
    return pa.table(columns)


def _matched(sheet: pa.Table, ids: list[str]) -> tuple[np.ndarray, list[str]]:
    """Returns each shape's row in the sheet, or `ABSENT`, and the names that match no shape."""
    from pipeline.datasets.annotations import keys_of, unmatched_keys

    rows = {name: row for row, name in enumerate(sheet["name"].to_pylist())}
    names = keys_of(ids, rows)
    return np.array([rows[name] if name else ABSENT for name in names]), unmatched_keys(ids, rows, names)


def _updated(old: pa.Table, new: pa.Table, on: str) -> pa.Table:
    """Joins two tables on a column. Where `new` has the row and the column, its cell wins, even if empty."""
    keys = pa.chunked_array([pa.concat_tables([old.select([on]), new.select([on])])[on].unique()])
    rows = positions(keys, new[on])
    old, new = taken(old, positions(keys, old[on])), taken(new, rows)
    columns = dict(zip(old.column_names, old.columns))
    for name, column in zip(new.column_names, new.columns):
        columns[name] = pc.if_else(rows != ABSENT, column, columns.get(name, pa.nulls(len(keys))))
    return pa.table(columns)
