"""Reads back the CSV files that a run's commands write, which users may have edited since."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.errors import UserError
from pipeline.storage import Location


@contextmanager
def reading_csv(file: Location, command: str) -> Iterator[Iterator[dict[str, str]]]:
    try:
        yield csv.DictReader(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline=""))
    except (LookupError, TypeError, ValueError, csv.Error):
        raise UserError(f"{file} is not as `shapecluster {command}` wrote it: run that again.") from None
