"""The command that opens the explorer."""

import sys
import threading
import webbrowser
from contextlib import suppress
from typing import Annotated

import typer

from pipeline.cli.common import RunArgument, err, out

app = typer.Typer()


@app.command()
def explore(
    run: RunArgument,
    host: Annotated[str, typer.Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8421,
    max_upload_mb: Annotated[int, typer.Option(min=1, help="The largest file to search by.")] = 100,
    browser: Annotated[bool, typer.Option(help="Open a browser, if run from a terminal.")] = True,
) -> None:
    """Browse a run: its map, groups, copies and similar shapes."""
    from pipeline.descriptors.collection import Collection
    from pipeline.explorer.server import Explorer

    collection = Collection.open(run)
    explorer = Explorer(collection, host, port, max_upload_mb)
    if collection.holdings.trouble:
        err.print(collection.holdings.trouble, style="yellow")
    if not explorer.is_private:
        err.print("Anyone who can reach this address can see and copy the run's shapes.", style="yellow")
    out.print(f"Exploring {len(collection):,} shapes at {explorer.url} (Ctrl-C stops it)")
    if browser and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[explorer.url], daemon=True).start()
    with suppress(KeyboardInterrupt):
        explorer.serve_forever()
