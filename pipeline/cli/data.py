"""Commands that read files."""

import typer

app = typer.Typer()
