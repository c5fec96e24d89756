"""Commands that compare runs."""

import typer

app = typer.Typer()
