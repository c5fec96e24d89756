"""The command line: parse, call, print. Commands import their work late, so that --help is quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from pipeline.cli import (
    changing,
    classifying,
    collection,
    data,
    matching,
    serving,
    settings,
    sweeps,
    training,
)
from pipeline.cli.terminal import complain, say
from pipeline.errors import UserError

COMMANDS = (
    training.demo,
    training.run,
    collection.search,
    collection.duplicates,
    collection.groups,
    classifying.classify,
    changing.sync,
    changing.add,
    changing.remove,
    changing.attributes,
    serving.explore,
    matching.match,
    data.inspect,
    data.prepare,
    training.train,
    training.evaluate,
    sweeps.sweep,
    serving.ui,
    settings.settings,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
    epilog="Start with `shapecluster demo`, or `shapecluster run my-parts/ runs/parts`.",
)
for command in COMMANDS:
    # So that `--epochs 2` reaches the check of the settings, which says how to write it.
    takes_settings = "overrides" in command.__annotations__
    app.command(context_settings={"ignore_unknown_options": takes_settings})(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"shapecluster {version('shapecluster')}")
        raise typer.Exit


@app.callback()
def _shapecluster(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learn descriptors of 3D shapes without labels; then search, group, find copies and match points."""


def main(arguments: list[str] | None = None) -> None:
    # Imports make a million objects that live for ever. Looking them over took a third of a short command.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="shapecluster")
    except (UserError, OSError) as error:
        complain(error)
        sys.exit(1)
