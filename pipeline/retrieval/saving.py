"""Stores a list of groups or of duplicates in the run, with its CSV file."""

from collections.abc import Callable

from pipeline.errors import UserError
from pipeline.locking import sole_writer
from pipeline.runs import layout
from pipeline.runs.run import Run, stored_version

FILTERED = (layout.FILTERED_GROUPS_CSV, layout.FILTERED_DUPLICATES_CSV, layout.CONTAINED_CSV)
EXPORTS = (layout.GROUPS_CSV, layout.DUPLICATES_CSV, *FILTERED)


def save(run: Run, name: str, content: bytes, write_state: Callable[[], None] | None = None) -> None:
    """Writes the CSV file `name`, after the state that it shows. It refuses if the run has moved on."""
    with sole_writer(run.location) as location:
        if stored_version(location) != run.version:
            raise UserError(
                f"The shapes of {location} changed meanwhile, so {name} is not written: try again."
            )
        if write_state:
            (location / name).delete()
            write_state()
        (location / name).write_bytes(content)
