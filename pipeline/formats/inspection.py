"""What the readers see in each file, by the same route that `prepare` takes."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.formats.archives import printable
from pipeline.formats.guard import Guard
from pipeline.formats.kinds import Kind, kind_of
from pipeline.formats.sources import Entry, scan
from pipeline.geometry.box import Box, rounded
from pipeline.geometry.sampling import MILLIMETRES
from pipeline.geometry.triangles import face_areas
from pipeline.geometry.types import Geometry
from pipeline.storage import Location

_UNMEASURED = dict.fromkeys(("box", "extents", "area", "vertices", "faces", "unit"))


def measure(geometry: Geometry, settings: PrepareSettings) -> dict[str, Any]:
    """Measures in the file's unit. `box` is the box of least volume, and `extents` follow the file's axes.

    Vertices that no face uses are counted, but not measured.
    """
    if geometry.graph is not None:
        return {"vertices": len(geometry.graph), "faces": 0, "edges": len(geometry.graph.edges)}
    used = geometry.used_vertices()
    return {
        "box": rounded(Box.of(geometry).extents),
        "extents": [float(np.ptp(column[used])) for column in geometry.vertices.T],
        "area": None if geometry.is_cloud else float(face_areas(geometry.vertices, geometry.faces).sum()),
        "vertices": len(geometry.vertices),
        "faces": len(geometry.faces),
        "unit": next((name for name, length in MILLIMETRES.items() if length == geometry.unit_mm), None),
    }


def inspect_files(paths: Sequence[str], settings: PrepareSettings) -> Iterator[dict[str, Any]]:
    """Yields a report for each file, also within folders and archives. A missing one raises at the end."""
    faults = []
    with closing(Guard()) as guard:
        for path in paths:
            try:
                source = Location.of(path)
                entries = scan(source, settings, every_file=True).entries
            except (UserError, OSError) as error:
                faults.append(str(error))
                yield {"path": printable(path), "status": "rejected", "reason": str(error)} | _UNMEASURED
                continue
            for entry, outcome in guard.outcomes(source, entries, settings, measure):
                if outcome.status != "opened":
                    report = {
                        "path": _path(path, entry, outcome.id),
                        "status": outcome.status,
                        "reason": outcome.reason,
                    }
                    metadata = _UNMEASURED | (outcome.facts or {})
                    yield report | {key: metadata[key] for key in (*_UNMEASURED, "edges") if key in metadata}
    if faults:
        raise UserError("\n".join(faults))


def _path(path: str, entry: Entry, id: str) -> str:
    """Returns a file's path, beginning as the user gave it."""
    is_named_by_itself = (
        not entry.path and entry.member is None and (id == entry.id or kind_of(entry.id) is not Kind.ARCHIVE)
    )
    return (
        printable(path) + id.removeprefix(entry.id)
        if is_named_by_itself
        else f"{printable(path).rstrip('/')}/{id}"
    )
