"""What `search --partial` and `duplicates --partial` print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pipeline.cli.meter import Meter
from pipeline.cli.terminal import columns, counted, warn

if TYPE_CHECKING:
    from pipeline.retrieval.collection import Collection
    from pipeline.retrieval.partial.contained import Containment
    from pipeline.retrieval.partial.results import PartialMatch, PartialResult

PLAIN = "too plain to mean anything, like a flat or a round patch. Include an edge, a hole or a step."


def partial_lines(result: PartialResult, count: int) -> list[str]:
    if result.plain:
        summary = PLAIN + " It fits these, among others:" * bool(result.matches)
    elif result.close:
        summary = f"found in {counted(len(result.matches), 'shape')}"
        summary += ", and perhaps more: raise --count" * (len(result.matches) == count)
    else:
        summary = "no shape holds it." + " These hold part of it:" * bool(result.matches)
    heading = ("", "verdict", "covered", "gap in mm", "times", "first at, in mm", "id", "body")
    table = columns([heading, *map(_cells, result.matches)], "<<>>><<<") if result.matches else []
    return [f"{result.query}: {summary}", *table]


def _cells(match: PartialMatch) -> tuple[str, ...]:
    position = ", ".join(f"{round(value, 2) + 0:g}" for value in match.occurrences[0].position)
    measures = f"{match.covered:.1%}", f"{match.gap:.3f}", str(match.count)
    return (
        "",
        match.verdict,
        *measures,
        position,
        match.id + " (stale)" * bool(match.stale),
        match.body or "-",
    )


def contained_lines(found: list[Containment]) -> list[str]:
    return [
        f"  {one.part} is in {one.assembly} as {one.occurrences[0].body} "
        f"({one.kind}, {counted(len(one.occurrences), 'time')})"
        for one in found
    ]


def contained_summary(found: list[Containment]) -> str:
    parts, assemblies = {one.part for one in found}, {one.assembly for one in found}
    return (
        f"{counted(len(parts), 'part')} found among the bodies of {counted(len(assemblies), 'other shape')}"
    )


def open_index(collection: Collection) -> None:
    """Shows the progress of indexing a run that is older than partial search."""
    with Meter("Opening the index") as meter:
        index = collection.partial.index(meter.count)
    if left_out := int((collection.geometry_store.present & ~index.searchable).sum()):
        warn(f"Warning: partial search leaves out {counted(left_out, 'shape')} with no triangles stored.")
