"""Commands that put a run's descriptors to work."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.arguments import JsonOption, RunArgument, WhereOption
from pipeline.cli.meter import Meter
from pipeline.cli.partial import contained_lines, contained_summary, open_index, partial_lines
from pipeline.cli.terminal import columns, complain, counted, say, warn
from pipeline.errors import UserError
from pipeline.retrieval.partial import refuse_with_partial

if TYPE_CHECKING:
    from pipeline.retrieval.collection import Collection
    from pipeline.retrieval.search import Match, Result

LINES_SHOWN, ATTRIBUTES_SHOWN = 20, 4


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
    partial: Annotated[
        bool,
        typer.Option(
            "--partial", help="Find the shapes that hold it, as a body or a piece of their surface."
        ),
    ] = False,
    units: Annotated[
        str | None, typer.Option(help="Of files that state none, if not the run's: um, mm, cm, m, in or ft.")
    ] = None,
    where: WhereOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the shapes most like a file, in any pose and size.

    Each match gets a verdict: copy, mirrored, resized, similar or none. The gap is how far its surface lies
    from the query's once aligned and scaled, as a share of the radius. The size is the match's over the
    query's.
    """
    collection, failures = open_collection(run), 0
    collection.where(where or ())  # A slip in a condition is reported once, and not for each query.
    if partial:
        refuse_with_partial(same_size=same_size, rerank=rerank)
        open_index(collection)
    for query in queries:
        try:
            if partial:
                (held,) = collection.search([query], count, partial=True, units=units, where=where or ())
                say(*[json.dumps(held.as_record())] if as_json else partial_lines(held, count))
                continue
            (result,) = collection.search(
                [query], count, same_size=same_size, rerank=rerank, units=units, where=where or ()
            )
        except UserError as error:  # One bad file does not cost the others their answers.
            failures += 1
            complain(error)
            if as_json:
                say(json.dumps({"query": query, "matches": [], "error": str(error)}))
            continue
        if as_json:
            say(json.dumps(result.as_record()))
        else:
            say(*_as_lines(result, collection))
    if failures:
        raise typer.Exit(1)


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
    shown = collection.attributes.table.column_names[:ATTRIBUTES_SHOWN]
    rows = [
        (*_as_cells(match), *(match.attributes.get(name, "") for name in shown)) for match in result.matches
    ]
    return [f"{result.query}: {summary}", *columns([(*heading, *shown), *rows], "<<>>><<" + "<" * len(shown))]


def _as_cells(match: Match) -> tuple[str, ...]:
    gap = "-" if match.deviation is None else f"{match.deviation:.2%}"
    size = "-" if match.scale is None else f"x{match.scale:.4g}"
    dimensions = " x ".join(f"{side:g}" for side in match.extents or ()) or "-"
    return (
        "",
        match.verdict,
        f"{match.score:.3f}",
        gap,
        size,
        dimensions,
        match.id + " (stale)" * bool(match.stale),
    )


def groups(
    run: RunArgument,
    count: Annotated[
        int | None, typer.Option("--count", "-k", min=1, help="Groups. Left out, the descriptors decide.")
    ] = None,
    subgroups: Annotated[
        int | None, typer.Option(min=1, help="In each group. Left out, the descriptors decide.")
    ] = None,
    where: WhereOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sort the shapes into groups and subgroups.

    RUN/groups.csv lists them, and the explorer then shows these. With --where, the list goes to
    RUN/groups-filtered.csv, and the run's groups stay as they are.
    """
    from pipeline.retrieval import exports, saving
    from pipeline.retrieval.collection import Collection
    from pipeline.runs.layout import FILTERED_GROUPS_CSV, GROUPS_CSV

    collection = Collection.open(run)
    table, name = (
        collection.groups(count, subgroups, where=where or ()),
        FILTERED_GROUPS_CSV if where else GROUPS_CSV,
    )
    if where:
        is_saved = _saved(
            lambda: saving.save(collection.run, name, exports.groups_csv(collection.knowledge, table))
        )
    else:
        is_saved = _saved(lambda: collection.save_groups(table))
    if as_json:
        say(json.dumps({"groups": exports.group_records(collection.knowledge, table)}))
        return
    sizes = Counter(table["group"].to_pylist())
    parts = Counter(table["group"].filter(table["typical_of_subgroup"]).to_pylist())
    rows = [
        (str(row["group"]), f"{sizes[row['group']]:,}", str(parts[row["group"]]), row["id"])
        for row in table.filter(table["typical"]).sort_by("group").to_pylist()
    ]
    heading, *lines = columns([("group", "shapes", "subgroups", "most typical"), *rows], ">>><")
    say(
        heading,
        *_shortened(lines, is_saved),
        f"{len(table):,} shapes in {counted(len(sizes), 'group')} and {counted(parts.total(), 'subgroup')}, "
        f"{counted(sum(table['outlier'].to_pylist()), 'outlier')}"
        + (f": {collection.run.location / name}" if is_saved else "."),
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
    partial: Annotated[
        bool,
        typer.Option("--partial", help="List the parts that are bodies of assemblies, in RUN/contained.csv."),
    ] = False,
    where: WhereOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find copies, in any pose, mesh or format.

    Each is confirmed by measuring its surface. RUN/duplicates.csv lists them, and `sync` keeps that up to
    date. With --where, the list goes to RUN/duplicates-filtered.csv.
    """
    from pipeline.geometry.registration.tolerance import Tolerance
    from pipeline.retrieval import exports, saving
    from pipeline.retrieval.saved_pairs import Options
    from pipeline.runs.layout import DUPLICATES_CSV, FILTERED_DUPLICATES_CSV

    limit, collection = Tolerance.parse(tolerance), open_collection(run)
    if not collection.geometry_store.present.any():
        raise UserError("No geometry is left to compare: restore the data set.")
    if partial:
        refuse_with_partial(scaled=scaled)
        _contained(collection, tolerance, mirrored, where or [], as_json)
        return
    if not collection.geometry_store.has_surfaces:
        warn(
            "Warning: shapes prepared with meshes=false have no surface to measure, so of them only "
            "identical files are found. Prepare with meshes=true to find moved and re-meshed copies."
        )
    options, facts = Options(tolerance, mirrored, scaled), collection.knowledge
    with Meter("Measuring") as meter:
        pairs = collection.find_duplicates(**vars(options), where=where or (), progress=meter.count)
    name = FILTERED_DUPLICATES_CSV if where else DUPLICATES_CSV
    if where:
        is_saved = _saved(lambda: saving.save(collection.run, name, exports.duplicates_csv(facts, pairs)))
    else:
        is_saved = _saved(lambda: collection.save_duplicates(pairs, options))
    if as_json:
        say(json.dumps(vars(options) | {"pairs": list(exports.pair_records(facts, pairs))}))
        return
    compared = len(collection.rows_where(where or ()))
    within_sets = [pair for pair in pairs if pair.set is not None]
    sets = {pair.set for pair in within_sets}
    involved = {row for pair in within_sets for row in (pair.row_a, pair.row_b)}
    say(
        *_shortened([f"  {collection.matcher.describe_pair(pair)}" for pair in pairs], is_saved),
        collection.matcher.describe_tolerance(limit),
        f"{len(involved) - len(sets):,} of {compared:,} shapes repeat another, "
        f"in {counted(len(sets), 'set')}" + (f": {collection.run.location / name}" if is_saved else "."),
    )
    if stale := sorted(own["id"] for own in facts.of(sorted(involved)) if own["stale"]):
        warn(f"Warning: the files of {len(stale):,} of these no longer read, such as {stale[0]}.")


def _contained(
    collection: Collection, tolerance: str, mirrored: bool, where: list[str], as_json: bool
) -> None:
    from pipeline.retrieval import saving
    from pipeline.retrieval.partial.contained import contained_csv
    from pipeline.runs.layout import CONTAINED_CSV

    open_index(collection)
    with Meter("Measuring") as meter:
        found = collection.find_contained(tolerance, mirrored=mirrored, where=where, progress=meter.count)
    is_saved = _saved(lambda: saving.save(collection.run, CONTAINED_CSV, contained_csv(found)))
    if as_json:
        options = {"tolerance": tolerance, "mirrored": mirrored}
        say(json.dumps(options | {"contained": [one.as_record() for one in found]}))
        return
    ending = f": {collection.run.location / CONTAINED_CSV}" if is_saved else "."
    say(*_shortened(contained_lines(found), is_saved), contained_summary(found) + ending)


def _saved(save: Callable[[], None]) -> bool:
    """A run that is read-only, or that another command is changing, does not cost the user the result."""
    try:
        save()
    except (OSError, UserError) as error:
        warn(f"Warning: the result is not saved in the run. {error}")
        return False
    return True


def _shortened(lines: list[str], is_saved: bool) -> list[str]:
    """Keeps the first lines of a list that a file holds in full."""
    if not is_saved or len(lines) <= LINES_SHOWN:
        return lines
    return [*lines[:LINES_SHOWN], f"  ... and {len(lines) - LINES_SHOWN:,} more"]


def open_collection(run: str) -> Collection:
    from pipeline.retrieval.collection import Collection

    collection = Collection.open(run)
    if trouble := collection.geometry_store.trouble:
        warn(f"Warning: {trouble}")
    return collection
