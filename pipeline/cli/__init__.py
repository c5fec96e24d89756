"""The command line: parse, call, print. Commands import their work late, so that --help is quick."""

import atexit
import gc
import sys

import typer

from pipeline.cli import cluster, collection, data, explore, matching, training
from pipeline.cli.common import err
from pipeline.errors import UserError

app = typer.Typer(
    help="Learn descriptors of 3D shapes without labels; then search, group, find copies and match points.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (training, data, collection, matching, explore, cluster):
    app.add_typer(commands.app)


def main(arguments: list[str] | None = None) -> None:
    # Imports make a million objects that live for ever. Looking them over took a third of a short command.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="shapecluster")
    except (UserError, OSError) as error:
        err.print(f"Error: {error}", style="red")
        sys.exit(1)
