"""Commands that put a run's descriptors to work."""

from __future__ import annotations

import json
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.arguments import JsonOption, Overrides, RunArgument, SourceArgument
from pipeline.cli.data import rejection_lines
from pipeline.cli.meter import Meter
from pipeline.cli.terminal import columns, complain, counted, say, warn
from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.retrieval.collection import Collection
    from pipeline.retrieval.search import Match, Result

LINES_SHOWN = 20


def search(
    run: RunArgument,
    queries: Annotated[list[str], typer.Argument(metavar="FILE", help="Shape files, or ids in the run.")],
    count: Annotated[int, typer.Option("--count", "-k", min=1, help="Matches for each query.")] = 10,
    same_size: Annotated[
        bool, typer.Option("--same-size", help="Only shapes within 8% of each of the query's dimensions.")
    ] = False,
    rerank: Annotated[
        bool, typer.Option("--rerank", help="Let each candidate's neighbours count too.")
    ] = False,
    units: Annotated[
        str | None, typer.Option(help="Of files that state none, if not the run's: um, mm, cm, m, in or ft.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the shapes most like a file, in any pose and size.

    Each match gets a verdict: copy, mirrored, resized, similar or none. The gap is how far its surface lies
    from the query's once aligned and scaled, as a share of the radius. The size is the match's over the
    query's.
    """
    collection, failures = open_collection(run), 0
    for query in queries:
        try:
            (result,) = collection.search([query], count, same_size=same_size, rerank=rerank, units=units)
        except UserError as error:  # One bad file does not cost the others their answers.
            failures += 1
            complain(error)
            if as_json:
                say(json.dumps({"query": query, "matches": [], "error": str(error)}))
            continue
        if as_json:
            say(json.dumps(_as_record(result)))
        else:
            say(*_as_lines(result, collection))
    if failures:
        raise typer.Exit(1)


def _as_record(result: Result) -> dict[str, Any]:
    fields = ("id", "verdict", "score", "close", "deviation", "similarity", "scale", "extents")
    matches = [{field: getattr(match, field) for field in fields} for match in result.matches]
    return {"query": result.query, "verdict": result.verdict, "close": result.close, "matches": matches}


def _as_lines(result: Result, collection: Collection) -> list[str]:
    if not result.matches:
        return [f"{result.query}: no shape qualifies."]
    if result.close:
        verdicts = Counter(match.verdict for match in result.matches if match.close)
        summary = ", ".join(
            f"{count} {'copies' if verdict == 'copy' and count > 1 else verdict}"
            for verdict, count in verdicts.items()
        )
    elif not collection.matcher.judges_similarity:
        summary = "the nearest by descriptor:"
    else:
        summary = "nothing is close. The nearest are:"
    heading = ("", "verdict", "score", "gap", "size", "dimensions in mm", "id")
    return [f"{result.query}: {summary}", *columns([heading, *map(_as_cells, result.matches)], "<<>>><<")]


def _as_cells(match: Match) -> tuple[str, ...]:
    gap = "-" if match.deviation is None else f"{match.deviation:.2%}"
    size = "-" if match.scale is None else f"x{match.scale:.4g}"
    dimensions = " x ".join(f"{side:g}" for side in match.extents or ()) or "-"
    return "", match.verdict, f"{match.score:.3f}", gap, size, dimensions, match.id


def add(run: RunArgument, source: SourceArgument, overrides: Overrides = None) -> None:
    """Put new shapes into a run, without training.

    It takes the settings of `prepare`, such as units=in, for these shapes.
    """
    from pipeline.config import parse_overrides
    from pipeline.retrieval.geometry_store import ADDED
    from pipeline.storage import Location
    from pipeline.workflows.add import add

    with Meter("Listing") as meter:
        done = add(run, source, parse_overrides(overrides or ()), meter.count)
    say(
        f"Added {counted(len(done.ids), 'shape')}; {done.known:,} known already, "
        f"{len(done.rejected):,} rejected. The run holds {done.total:,}.",
        *rejection_lines(done.rejected, Location.of(run) / ADDED),
    )
    if done.restored:
        say(f"Restored the geometry of {counted(done.restored, 'shape')}.")
    if done.renamed:
        path, id = next(iter(done.renamed.items()))
        say(f"{len(done.renamed):,} had the path of another shape, and got a prefix: {path} is {id}")


def groups(
    run: RunArgument,
    count: Annotated[
        int | None, typer.Option("--count", "-k", min=1, help="Groups. Left out, the descriptors decide.")
    ] = None,
    subgroups: Annotated[
        int | None, typer.Option(min=1, help="In each group. Left out, the descriptors decide.")
    ] = None,
) -> None:
    """Sort the shapes into groups and subgroups.

    RUN/groups.csv lists them, and the explorer then shows these in place of the groups from training.
    """
    from pipeline.retrieval import grouping
    from pipeline.retrieval.collection import Collection

    collection = Collection.open(run)
    table = collection.groups(count, subgroups)
    grouping.write_groups(collection.run.location, table)
    sizes = Counter(table["group"].to_pylist())
    parts = Counter(table["group"].filter(table["typical_of_subgroup"]).to_pylist())
    rows = [
        (str(row["group"]), f"{sizes[row['group']]:,}", str(parts[row["group"]]), row["id"])
        for row in table.filter(table["typical"]).sort_by("group").to_pylist()[:LINES_SHOWN]
    ]
    say(
        *columns([("group", "shapes", "subgroups", "most typical"), *rows], ">>><"),
        *_rest(len(sizes)),
        f"{len(table):,} shapes in {counted(len(sizes), 'group')} and {counted(parts.total(), 'subgroup')}, "
        f"{counted(sum(table['outlier'].to_pylist()), 'outlier')}: {collection.run.location / grouping.FILE}",
    )


def duplicates(
    run: RunArgument,
    tolerance: Annotated[
        str,
        typer.Option(
            help="The largest gap between copies: a distance (0.05mm) or a share of the length (0.5%). "
            "auto allows only what exporting explains: rounding, and the facets of curved faces."
        ),
    ] = "auto",
    mirrored: Annotated[bool, typer.Option("--mirrored", help="Also list mirror images.")] = False,
    scaled: Annotated[bool, typer.Option("--scaled", help="Also list copies of another size.")] = False,
) -> None:
    """Find copies, in any pose, mesh or format.

    Each is confirmed by measuring its surface. RUN/duplicates.csv lists them.
    """
    from pipeline.geometry.registration.tolerance import Tolerance
    from pipeline.retrieval.duplicates import FILE, write_pairs

    limit, collection = Tolerance.parse(tolerance), open_collection(run)
    if not collection.geometry_store.present.any():
        raise UserError("No geometry is left to compare: restore the data set.")
    if not collection.geometry_store.has_surfaces:
        warn(
            "Warning: shapes prepared with meshes=false have no surface to measure, so of them only "
            "identical files are found. Prepare with meshes=true to find moved and re-meshed copies."
        )
    with Meter("Measuring") as meter:
        pairs = collection.find_duplicates(tolerance, mirrored=mirrored, scaled=scaled, progress=meter.count)
    write_pairs(collection.run.location, pairs)
    for pair in pairs[:LINES_SHOWN]:
        say(f"  {collection.matcher.describe_pair(pair)}")
    within_sets = [pair for pair in pairs if pair.set is not None]
    sets = {pair.set for pair in within_sets}
    involved = {row for pair in within_sets for row in (pair.row_a, pair.row_b)}
    say(
        *_rest(len(pairs)),
        collection.matcher.describe_tolerance(limit),
        f"{len(involved) - len(sets):,} of {len(collection):,} shapes repeat another, "
        f"in {counted(len(sets), 'set')}: {collection.run.location / FILE}",
    )


def _rest(count: int) -> list[str]:
    return [f"  ... and {count - LINES_SHOWN:,} more"] if count > LINES_SHOWN else []


def open_collection(run: str) -> Collection:
    from pipeline.retrieval.collection import Collection

    collection = Collection.open(run)
    if trouble := collection.geometry_store.trouble:
        warn(f"Warning: {trouble}")
    return collection
