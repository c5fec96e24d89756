"""What `search --partial` and `duplicates --partial` print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pipeline.cli.meter import Meter
from pipeline.cli.terminal import columns, counted, say

if TYPE_CHECKING:
    from pipeline.retrieval.collection import Collection
    from pipeline.retrieval.partial.results import PartialMatch, PartialResult

LINES_SHOWN = 20
PLAIN = "too plain to mean anything, like a flat or a round patch. Include an edge, a hole or a step."


def partial_lines(result: PartialResult) -> list[str]:
    if result.plain:
        summary = PLAIN + " It fits these, among others:" * bool(result.matches)
    elif result.close:
        summary = f"found in {counted(len(result.matches), 'shape')}"
    else:
        summary = "no shape holds it." + " These hold part of it:" * bool(result.matches)
    heading = ("", "verdict", "covered", "gap in mm", "times", "first at, in mm", "id", "body")
    table = columns([heading, *map(_cells, result.matches)], "<<>>><<<") if result.matches else []
    return [f"{result.query}: {summary}", *table]


def _cells(match: PartialMatch) -> tuple[str, ...]:
    position = ", ".join(f"{round(value, 2) + 0:g}" for value in match.occurrences[0].position)
    measures = f"{match.covered:.1%}", f"{match.gap:.3f}", str(match.count)
    return "", match.verdict, *measures, position, match.id, match.body or "-"


def list_contained(collection: Collection, tolerance: str, mirrored: bool) -> None:
    from pipeline.retrieval.partial.contained import FILE, write_contained

    with Meter("Measuring") as meter:
        found = collection.find_contained(tolerance, mirrored=mirrored, progress=meter.count)
    write_contained(collection.run.location, found)
    parts, assemblies = {one.part for one in found}, {one.assembly for one in found}
    say(
        *(
            f"  {one.part} is in {one.assembly} as {one.occurrences[0].body} "
            f"({one.kind}, {counted(len(one.occurrences), 'time')})"
            for one in found[:LINES_SHOWN]
        ),
        *[f"  ... and {len(found) - LINES_SHOWN:,} more"] * (len(found) > LINES_SHOWN),
        f"{counted(len(parts), 'part')} found as bodies of {counted(len(assemblies), 'other shape')}: "
        f"{collection.run.location / FILE}",
    )
