"""The command that opens the explorer."""

import typer

app = typer.Typer()
