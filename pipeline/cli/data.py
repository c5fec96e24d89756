"""Commands that read files."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.common import ConfigOption, DatasetArgument, JsonOption, Overrides, SourceArgument, err, out

if TYPE_CHECKING:
    from pipeline.config import PrepareSettings
    from pipeline.shapes.building import Place, Summary

app = typer.Typer()


@app.command()
def prepare(
    source: SourceArgument, dataset: DatasetArgument, overrides: Overrides = None, config: ConfigOption = None
) -> None:
    """Read files into a data set of Parquet shards. A rerun reads only what has changed."""
    from pipeline.config import Settings

    run_prepare(source, dataset, Settings.load(config, overrides or ()))


@contextmanager
def progress_bar(first_phase: str = "Listing") -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of the phase, the work done and all of it. Only a terminal shows the bar."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeRemainingColumn

    columns = SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task(first_phase, total=None)

        def show(phase: str, done: int, total: int) -> None:
            if done == 0:
                bar.reset(task)
            bar.update(task, description=phase, completed=done, total=total)

        yield show


def run_prepare(source: Place, dataset: Place, settings: PrepareSettings) -> Summary:
    from pipeline.runtime.prepare import prepare

    with progress_bar() as show:
        summary = prepare(source, dataset, settings, show)
    for line in _describe(summary):
        out.print(visible(line))
    return summary


def _describe(summary: Summary) -> list[str]:
    kinds = [f"{count:,} {suffix or 'without a suffix'}" for suffix, count in summary.ignored_kinds.items()]
    ignored = f" ({', '.join(kinds[:5] + ['...'] * (len(kinds) > 5))})" if kinds else ""
    lines = [
        f"{summary.found:,} files: {summary.shapes:,} shapes, {summary.rejected:,} rejected, "
        f"{summary.ignored:,} ignored{ignored}.",
        *(f"  {id}: {reason}" for id, reason in summary.rejections),
    ]
    if summary.rejected:
        lines.append(f"  Rejected files are listed in {summary.dataset / 'rejected.csv'}")
    removed = f", removed {summary.removed:,} shapes" if summary.removed else ""
    return [
        *lines,
        *summary.notes,
        f"Read {summary.read:,} files{removed} in {summary.seconds:.1f} s: {summary.dataset}",
    ]


def visible(text: str) -> str:
    """A file's name must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


@app.command()
def inspect(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Files, folders or archives; and KEY=VALUE settings."),
    ],
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what the readers see in each file."""
    from pipeline.config import PrepareSettings, Settings
    from pipeline.shapes.inspection import inspect_files

    overrides = [file for file in files if "=" in file and file.partition("=")[0] in Settings.model_fields]
    settings = PrepareSettings.within(Settings.load(config, overrides))
    for report in inspect_files([file for file in files if file not in overrides], settings):
        print(json.dumps(report) if as_json else visible(_one_line(report)), flush=True)


def _one_line(report: dict[str, Any]) -> str:
    if report["status"] != "ok":
        return f"{report['path']}: {report['status']}: {report['reason']}"
    if "edges" in report:
        return f"{report['path']}: a graph of {report['vertices']:,} nodes and {report['edges']:,} edges"
    extents = (
        " x ".join(f"{length:.6g}" for length in report["extents"]) + f" {report['unit'] or ''}".rstrip()
    )
    if not report["faces"]:
        return f"{report['path']}: {report['vertices']:,} points, {extents}"
    counts = f"{report['vertices']:,} vertices, {report['faces']:,} faces"
    return f"{report['path']}: {counts}, {extents}, area {report['area']:.6g}"
