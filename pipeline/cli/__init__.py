"""The command line: parse, call, print. Commands import their work late, so that --help is quick."""

import sys

import typer

from pipeline.cli import cluster, collection, data, explore, training
from pipeline.cli.common import err
from pipeline.errors import UserError

app = typer.Typer(
    help="Learn descriptors of 3D shapes without labels; then search, group and find copies.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (training, data, collection, explore, cluster):
    app.add_typer(commands.app)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="shapecluster")
    except (UserError, OSError) as error:
        err.print(f"Error: {error}", style="red")
        sys.exit(1)
