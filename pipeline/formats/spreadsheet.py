"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

from pipeline.storage import Location

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(location: Location, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    location.write_bytes(csv_bytes(header, rows))


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Makes a CSV file, with an apostrophe before any text that a spreadsheet would run as a formula."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_text, header))
    writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue().encode()


def _as_text(cell: str) -> str:
    return "'" + cell if cell.lstrip().startswith(FORMULA_STARTS) or cell.startswith(("\t", "\r")) else cell
