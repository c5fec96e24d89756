"""Commands that change a run's shapes, or what is known of them."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.arguments import JsonOption, Overrides, RunArgument, SourceArgument
from pipeline.cli.data import rejection_lines
from pipeline.cli.meter import Meter
from pipeline.cli.terminal import counted, say, warn

if TYPE_CHECKING:
    from pipeline.retrieval.syncing import Changes

SHOWN = 10  # Of each kind of change.


def sync(
    run: RunArgument,
    source: SourceArgument,
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List every change, and make none.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go on even if most of the shapes are gone.")
    ] = False,
    report: Annotated[bool, typer.Option("--report", help="Write report.html afresh afterwards.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Make a run mirror its source, without training.

    New, changed, renamed and deleted files are followed, and the groups and duplicates are kept up to date.
    It takes the settings of `prepare`, such as units=in, and keeps them for that source.
    """
    from pipeline.config import parse_overrides
    from pipeline.retrieval.syncing import sync
    from pipeline.workflows.changing import labour_for, refresh_report

    settings = parse_overrides(overrides or ())
    with Meter("Listing") as meter, labour_for(run, source, meter.count, dry_run) as labour:
        changes = sync(run, source, settings, dry_run=dry_run, force=force, labour=labour)
        if report and not dry_run:
            meter.show("Writing the report", 0, 0, [])
            refresh_report(run)
    if as_json:
        say(json.dumps(vars(changes) | {"worth_training": changes.worth_training, "dry_run": dry_run}))
    else:
        say(*_described(changes, source, dry_run))


def _described(changes: Changes, source: str, dry_run: bool) -> list[str]:
    kinds: dict[str, Collection[str]] = {
        "added": changes.added,
        "changed": changes.changed,
        "renamed": [f"{old} -> {new}" for old, new in changes.renamed.items()],
        "deleted": changes.deleted,
        "restored": changes.restored,
        "stale": [f"{id} keeps its last good shape: {reason}" for id, reason in changes.stale.items()],
        "rejected": [f"{id}: {reason}" for id, reason in changes.rejected.items() if id not in changes.stale],
    }
    lines = [
        f"{source} is taken for {old or 'the source of training'}, which has moved."
        for old in changes.moved_from
    ]
    if changes.new_source:
        lines.append(f"{source} is a new source. The shapes from the others stay.")
    for kind, items in kinds.items():
        shown = len(items) if dry_run else SHOWN
        lines += [f"  {kind:<8}  {item}" for item in list(items)[:shown]]
        lines += [f"  {kind:<8}  ... and {len(items) - shown:,} more"] * (len(items) > shown)
    counts = [f"{len(items):,} {kind}" for kind, items in kinds.items() if items]
    counts += [f"{changes.unchanged:,} unchanged"] + [f"{changes.kept_out:,} kept out"] * bool(
        changes.kept_out
    )
    holds = "Nothing was changed. The run would hold" if dry_run else "The run holds"
    lines.append(f"{', '.join(counts)}. {holds} {counted(changes.total, 'shape')}.")
    if changes.assumed_tolerance:
        lines.append("The duplicates were found again with --tolerance auto, as none had been recorded.")
    if changes.worth_training:
        lines.append(
            f"About {changes.unfamiliar:.0%} of the shapes are unlike those that the model was trained on, "
            "so training again would pay: `shapecluster run SOURCE NEW_RUN`."
        )
    return lines


def add(run: RunArgument, source: SourceArgument, overrides: Overrides = None) -> None:
    """Put new shapes into a run, without training.

    It replaces and deletes nothing. It takes the settings of `prepare`, such as units=in, for these shapes.
    """
    from pipeline.config import parse_overrides
    from pipeline.retrieval.adding import add
    from pipeline.runs.layout import ADDED
    from pipeline.storage import Location
    from pipeline.workflows.changing import labour_for

    with Meter("Listing") as meter, labour_for(run, source, meter.count) as labour:
        done = add(run, source, parse_overrides(overrides or ()), labour)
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
    if done.outdated:
        warn(
            f"The run still holds {counted(done.outdated, 'shape')} that {source} no longer has, because of "
            "deleted, revised or renamed files. `shapecluster sync` follows those."
        )


def remove(
    run: RunArgument,
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="Ids of shapes in the run.")],
) -> None:
    """Take shapes out of a run.

    Their files are not touched. `sync` leaves them out until `add` is given them again.
    """
    from pipeline.retrieval.changing.reading import Labour
    from pipeline.retrieval.removing import remove

    with Meter("Removing") as meter:
        left = remove(run, ids, Labour(progress=meter.count))
    say(f"Removed {counted(len(set(ids)), 'shape')}. The run holds {left:,}.")


def attributes(
    run: RunArgument,
    file: Annotated[str, typer.Argument(metavar="FILE.csv", help="Its first column names the shapes.")],
    replace: Annotated[bool, typer.Option("--replace", help="Drop all earlier attributes.")] = False,
) -> None:
    """Attach the columns of a PDM export, to show and to filter by.

    The first column holds ids, file names or part numbers, as for labels=.
    """
    from pipeline.retrieval.attaching import attach_attributes

    done = attach_attributes(run, file, replace=replace)
    say(f"Attached {', '.join(done.columns)} to {done.shapes:,} of {counted(done.total, 'shape')}.")
    if unmatched := done.unmatched:
        some = ", ".join(map(repr, unmatched[:SHOWN])) + ", ..." * (len(unmatched) > SHOWN)
        say(f"Kept for shapes to come: {counted(len(unmatched), 'row')} that no shape matches yet ({some}).")
