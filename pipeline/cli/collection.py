"""Commands that put a run's descriptors to work."""

import typer

app = typer.Typer()
