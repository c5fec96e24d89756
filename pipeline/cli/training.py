"""Commands that train and score a model."""

import typer

app = typer.Typer()
