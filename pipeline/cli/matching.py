"""The command that matches two shapes."""

import json
import os
from collections.abc import Iterable
from typing import Annotated

import typer

from pipeline.cli.arguments import JsonOption
from pipeline.cli.terminal import say, warn
from pipeline.errors import UserError


def match(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run trained with recipe=correspondence.")],
    first: Annotated[str, typer.Argument(metavar="A", help="The file of a mesh or a cloud.")],
    second: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="The map, else to standard output.")
    ] = None,
    confidence: Annotated[
        str | None, typer.Option(metavar="FILE", help="From 0 to 1 for each vertex of A, one a line.")
    ] = None,
    ply: Annotated[
        str | None,
        typer.Option(metavar="PREFIX", help="Write PREFIX_a.ply and PREFIX_b.ply, coloured alike."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Match two shapes point for point.

    For each vertex of A, in file order, it gives the 0-based vertex of B: one a line.
    """
    from pipeline.api import load_model
    from pipeline.storage import Location

    coloured = [f"{ply}_a.ply", f"{ply}_b.ply"] if ply else []
    written = [*filter(None, (output, confidence)), *coloured]
    _require_free(written, [first, second])
    found = load_model(run).match(first, second)
    vertices, confidences = found.vertices.tolist(), found.confidence.round(3).tolist()
    for path, values in ((output, vertices), (confidence, confidences)):
        if path:
            Location.of(path).write_bytes(_lines(values).encode())
    if coloured:
        found.write_ply(*coloured)
    sure = found.sure_share
    if as_json:
        say(json.dumps({"a": first, "b": second, "vertices": vertices, "confidence": confidences}))
    elif output:
        say(f"Matched {len(vertices):,} vertices, {sure:.0%} of them with confidence: {', '.join(written)}")
    else:
        print(_lines(vertices), end="")
    if sure < 0.5:
        warn("Most matches are doubtful. Are both shapes whole, and like those trained on?")


def _lines(values: Iterable[float]) -> str:
    return "".join(f"{value}\n" for value in values)


def _require_free(outputs: list[str], inputs: list[str]) -> None:
    from pipeline.storage import Location

    def real(location: Location) -> str:
        return os.path.realpath(location.path) if location.is_local else location.uri

    taken = {real(Location.of(path)) for path in inputs}
    for location in map(Location.of, outputs):
        if real(location) in taken:
            raise UserError(
                f"{location} is also an input or another output, and would be lost: choose another name."
            )
        if location.exists() and not location.info().is_file:
            raise UserError(f"{location} is not a file: name one to write.")
        taken.add(real(location))
