"""A CSV file as people save it."""

import csv
import io
from unicodedata import normalize

from pipeline.errors import UserError
from pipeline.formats.readers.text import plain


def rows_of(content: bytes) -> list[list[str]]:
    """Splits the rows that hold anything, at the separator that most of the first lines have."""
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise UserError("it is a workbook of Excel or the like, not a CSV file: save it as 'CSV UTF-8'")
    try:
        text = normalize("NFC", plain(content).decode())
    except UnicodeDecodeError:
        raise UserError("it is not UTF-8: save it as 'CSV UTF-8'") from None
    first_lines = text[:4096].split("\n")
    separator = max("\t;,|", key=lambda mark: sum(mark in line for line in first_lines))
    try:
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]
    except csv.Error as error:
        raise UserError(f"it is not a CSV file ({error})") from None
