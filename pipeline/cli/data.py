"""Commands that read files."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.arguments import (
    ConfigOption,
    DatasetArgument,
    JsonOption,
    Overrides,
    SourceArgument,
    is_setting,
)
from pipeline.cli.meter import Meter
from pipeline.cli.settings import load_settings
from pipeline.cli.terminal import counted, say, warn

if TYPE_CHECKING:
    from pipeline.config import PrepareSettings
    from pipeline.datasets.building import Summary
    from pipeline.storage import Location, PathLike

SHOWN = 5  # Of rejected files, and of kinds of ignored ones.


def prepare(
    source: SourceArgument, dataset: DatasetArgument, overrides: Overrides = None, config: ConfigOption = None
) -> None:
    """Read files into a data set, to train on several times.

    A rerun reads only what has changed.
    """
    settings = load_settings(config, overrides)
    with Meter("Starting") as meter:
        prepare_aloud(meter, source, dataset, settings)


def prepare_aloud(meter: Meter, source: PathLike, dataset: PathLike, settings: PrepareSettings) -> None:
    from pipeline.workflows.prepare import prepare

    meter.show("Listing", 0, 0, [])
    summary = prepare(source, dataset, settings, meter.count)
    removed = f", removed {counted(summary.removed, 'shape')}" if summary.removed else ""
    meter.say(
        _counts(summary),
        *rejection_lines(summary.rejections, summary.dataset),
        *summary.notes,
        f"Read {counted(summary.read, 'file')}{removed} in {summary.seconds:.1f} s: {summary.dataset}",
    )


def warn_of_mended_readers(run: Location) -> None:
    from pipeline.datasets.building import note_on_mended_readers
    from pipeline.retrieval.collection import Collection
    from pipeline.retrieval.sources import Sources

    if note := note_on_mended_readers(Sources.of(Collection.open(run).geometry_store).files):
        warn(note)


def _counts(summary: Summary) -> str:
    kinds = [f"{count:,} {suffix or 'without a suffix'}" for suffix, count in summary.ignored_kinds.items()]
    which = f" ({', '.join(kinds[:SHOWN] + ['...'] * (len(kinds) > SHOWN))})" if kinds else ""
    return (
        f"{counted(summary.found, 'file')}: {counted(summary.shapes, 'shape')}, "
        f"{summary.rejected:,} rejected, {summary.ignored:,} ignored{which}."
    )


def rejection_lines(rejections: list[tuple[str, str]], folder: Location) -> list[str]:
    from pipeline.formats.dataset_files import REJECTED

    lines = [f"  {id}: {reason}" for id, reason in rejections[:SHOWN]]
    return [*lines, f"  All rejected files are listed in {folder / REJECTED}"] if lines else []


def inspect(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="Files, folders or archives; and KEY=VALUE settings."),
    ],
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what the readers see in each file."""
    from pipeline.config import PrepareSettings
    from pipeline.formats.inspection import inspect_files

    settings = PrepareSettings.within(load_settings(config, [word for word in files if is_setting(word)]))
    for report in inspect_files([word for word in files if not is_setting(word)], settings):
        say(json.dumps(report) if as_json else f"{report['path']}: {_in_words(report)}")


def _in_words(report: dict[str, Any]) -> str:
    if report["status"] != "ok":
        return f"{report['status']}: {report['reason']}"
    if "edges" in report:
        return f"a graph of {report['vertices']:,} nodes and {report['edges']:,} edges"
    extents = " x ".join(f"{length:.6g}" for length in report["box"])
    size = f"{extents} {report['unit'] or ''}".rstrip()
    if not report["faces"]:
        return f"{report['vertices']:,} points, {size}"
    return f"{report['vertices']:,} vertices, {report['faces']:,} faces, {size}, area {report['area']:.6g}"
