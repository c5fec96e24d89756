"""Commands that put a run's descriptors to work."""

from __future__ import annotations

import json
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.common import JsonOption, Overrides, RunArgument, SourceArgument, err, out
from pipeline.cli.data import progress_bar, visible
from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.descriptors.collection import Collection
    from pipeline.descriptors.search import Result

app = typer.Typer()
LINES_SHOWN = 20


@app.command()
def search(
    run: RunArgument,
    queries: Annotated[list[str], typer.Argument(metavar="FILE...", help="Shape files, or ids in the run.")],
    count: Annotated[int, typer.Option("--count", "-k", min=1, help="Matches for each query.")] = 10,
    same_size: Annotated[
        bool, typer.Option("--same-size", help="Only shapes within 8% of the query in every direction.")
    ] = False,
    rerank: Annotated[bool, typer.Option("--rerank", help="Re-rank on the neighbour graph.")] = False,
    units: Annotated[
        str | None, typer.Option(help="Of files that state none, if not the run's: um, mm, cm, m, in or ft.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the most similar shapes, in any pose and, unless asked, of any size."""
    collection, failures = _open(run), 0
    for query in queries:
        try:
            (result,) = collection.search([query], count, same_size=same_size, rerank=rerank, units=units)
        except UserError as error:  # One bad file does not cost the others their answers.
            failures += 1
            err.print(visible(f"Error: {error}"), style="red")
            if as_json:
                print(json.dumps({"query": query, "matches": [], "error": str(error)}), flush=True)
            continue
        lines = [json.dumps(_as_record(result))] if as_json else map(visible, _as_lines(result, collection))
        print(*lines, sep="\n", flush=True)
    if failures:
        raise typer.Exit(1)


def _as_record(result: Result) -> dict[str, Any]:
    fields = ("id", "score", "close", "deviation", "similarity", "scale")
    matches = [{field: getattr(match, field) for field in fields} for match in result.matches]
    return {"query": result.query, "close": result.close, "matches": matches}


def _as_lines(result: Result, collection: Collection) -> list[str]:
    if not result.matches:
        return [f"{result.query}: no shape qualifies."]
    close = sum(match.close for match in result.matches)
    verdict = f"{close} close" if close else "nothing is close. The nearest are:"
    if not close and (collection.holdings.trouble or collection.holds_graphs):
        verdict = "the nearest by descriptor:"
    lines = [f"{result.query}: {verdict}", f"  {'score':>6} {'gap':>7} {'size':>8}  id"]
    for match in result.matches:
        gap = "-" if match.deviation is None else f"{match.deviation:.2%}"
        lines.append(f"  {match.score:6.3f} {gap:>7} {f'x{match.scale:.3g}':>8}  {match.id}")
    return lines


@app.command()
def add(run: RunArgument, source: SourceArgument, overrides: Overrides = None) -> None:
    """Put new shapes into a run's index and groups, without training."""
    from pipeline.config import parse_overrides
    from pipeline.descriptors.holdings import ADDED
    from pipeline.runtime.add import add
    from pipeline.storage import Location

    with progress_bar() as progress:
        done = add(run, source, parse_overrides(overrides or ()), progress)
    lines = [
        f"Added {len(done.ids):,} shapes; {done.known:,} known already, {len(done.rejected):,} rejected. "
        f"The run holds {done.total:,}.",
        *(f"  {id}: {reason}" for id, reason in done.rejected[:5]),
    ]
    if done.rejected:
        lines.append(f"  Rejected files are listed in {Location.of(run) / ADDED / 'rejected.csv'}")
    if done.renamed:
        path, id = next(iter(done.renamed.items()))
        lines.append(
            f"Other shapes have the paths of {len(done.renamed):,}, which get a prefix: {path} is {id}"
        )
    for line in lines:
        out.print(visible(line))


@app.command()
def groups(
    run: RunArgument,
    count: Annotated[
        int | None, typer.Option("--count", "-k", min=1, help="Groups. Left out, the descriptors decide.")
    ] = None,
    subgroups: Annotated[
        int | None, typer.Option(min=1, help="In each group. Left out, the descriptors decide.")
    ] = None,
) -> None:
    """Sort the shapes into families and sub-families, and write RUN/groups.csv."""
    from pipeline.descriptors import grouping
    from pipeline.descriptors.collection import Collection

    collection = Collection.open(run)
    table = collection.groups(count, subgroups)
    grouping.write_groups(collection.run.location, table)
    sizes = Counter(table["group"].to_pylist())
    parts = Counter(table["group"].filter(table["typical_of_subgroup"]).to_pylist())
    out.print(f"{'group':>5} {'shapes':>8} {'subgroups':>9}  most typical")
    for row in table.filter(table["typical"]).sort_by("group").to_pylist()[:LINES_SHOWN]:
        group = row["group"]
        out.print(visible(f"{group:5} {sizes[group]:8,} {parts[group]:9}  {row['id']}"))
    out.print(
        f"{len(table):,} shapes in {len(sizes):,} groups and {parts.total():,} subgroups, "
        f"{sum(table['outlier'].to_pylist()):,} outliers: {collection.run.location / grouping.FILE}"
    )


@app.command()
def duplicates(
    run: RunArgument,
    tolerance: Annotated[
        str,
        typer.Option(
            help="The largest gap between copies: a distance (0.05mm) or a share of the length (0.5%). "
            "auto is 0.1%, plus what the facets of curved faces explain."
        ),
    ] = "auto",
    mirrored: Annotated[bool, typer.Option("--mirrored", help="Also list mirror images.")] = False,
    scaled: Annotated[bool, typer.Option("--scaled", help="Also list copies of another size.")] = False,
) -> None:
    """Find copies, confirm each by measuring its surface, and write RUN/duplicates.csv."""
    from pipeline.descriptors.comparison.tolerance import Tolerance
    from pipeline.descriptors.duplicates import FILE, write_pairs

    limit, collection = Tolerance.parse(tolerance), _open(run)
    if not collection.holdings.present.any():
        raise UserError("No geometry is left to compare: restore the data set.")
    if not collection.holdings.has_surfaces:
        err.print(
            "Warning: shapes prepared with meshes=false have no surface to measure, so of them only "
            "identical files are found. Prepare with meshes=true to find moved and re-meshed copies.",
            style="yellow",
        )
    with progress_bar() as progress:
        pairs = collection.find_duplicates(tolerance, mirrored=mirrored, scaled=scaled, progress=progress)
    write_pairs(collection.run.location, pairs)
    for pair in pairs[:LINES_SHOWN]:
        kind = pair.kind + (f" x{pair.scale:.4g}" if "scaled" in pair.kind else "")
        how = "" if collection.holds_graphs else f" ({kind}, within {pair.deviation:.2g} mm)"
        out.print(visible(f"  {pair.a} = {pair.b}{how}"))
    sets, involved = {pair.set for pair in pairs}, {row for pair in pairs for row in (pair.row_a, pair.row_b)}
    out.print(
        "Copies differ only in the numbers of their nodes."
        if collection.holds_graphs
        else f"Tolerance: {limit}."
    )
    out.print(
        f"{len(involved) - len(sets):,} of {len(collection):,} shapes repeat another, in {len(sets):,} sets: "
        f"{collection.run.location / FILE}"
    )


def _open(run: str) -> Collection:
    from pipeline.descriptors.collection import Collection

    collection = Collection.open(run)
    if trouble := collection.holdings.trouble:
        err.print(f"Warning: {trouble}", style="yellow")
    return collection
