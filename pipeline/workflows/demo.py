"""The demo's input and length."""

import tempfile
from pathlib import Path

from pipeline.config import Settings
from pipeline.datasets.generated import write_catalogue
from pipeline.errors import UserError
from pipeline.runs.layout import has_begun
from pipeline.runs.record import RunRecord
from pipeline.storage import Location, PathLike
from pipeline.tasks import task_for

MARKER = ".demo"


def shortened(run: PathLike, settings: Settings) -> list[str]:
    """Returns the override that shortens training, unless the user, recipe or begun run sets a length."""
    epochs, run = task_for(settings).demo_epochs, Location.of(run)
    if (
        settings.epochs is not None
        or not epochs
        or (has_begun(run) and "epochs" not in RunRecord.read(run).given)
    ):
        return []
    return [f"epochs={epochs}"]


def generate_parts(run: PathLike, count: int) -> Location:
    """Writes parts to RUN/parts, where they are at hand as queries. Files already there are kept."""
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
