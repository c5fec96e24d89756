"""The demo's input."""

import tempfile
from pathlib import Path

from pipeline.errors import UserError
from pipeline.shapes.building import Place
from pipeline.shapes.parts import write_catalogue
from pipeline.storage import Location

MARKER = ".demo"


def generate_parts(run: Place, count: int) -> Location:
    """Writes them to RUN/parts, where they are at hand as queries. Files already there are kept."""
    location = Location.of(run)
    parts = location / "parts"
    if not (location / MARKER).exists():
        if location.names():
            raise UserError(f"{location} is in use, and not by the demo: choose another folder.")
        (location / MARKER).write_bytes(b"")
    with tempfile.TemporaryDirectory() as scratch:
        write_catalogue(Path(scratch), count)
        for file in sorted(Path(scratch).rglob("*.stl")):
            if not (copy := parts / file.relative_to(scratch).as_posix()).exists():
                copy.write_bytes(file.read_bytes())
    return parts
