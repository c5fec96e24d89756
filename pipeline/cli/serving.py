"""Commands that serve pages to a browser."""

import atexit
import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

from pipeline.cli.arguments import ConfigOption, Overrides, RunArgument
from pipeline.cli.collection import open_collection
from pipeline.cli.settings import load_settings
from pipeline.cli.terminal import say
from pipeline.errors import UserError

PortOption = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
BrowserOption = Annotated[bool, typer.Option(help="Open a browser, if run from a terminal.")]


def explore(
    run: RunArgument,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback demands a token.")
    ] = "127.0.0.1",
    port: PortOption = 8421,
    max_upload_mb: Annotated[int, typer.Option(min=1, help="The largest file to search by.")] = 100,
    browser: BrowserOption = True,
) -> None:
    """Browse a run, and answer other programs over HTTP.

    The API is under /api/v1. The token is that in SHAPECLUSTER_TOKEN; if one is needed and none is set, a
    new one is printed.
    """
    from pipeline.explorer.access import TOKEN_VARIABLE
    from pipeline.explorer.server import Explorer

    collection = open_collection(run)
    explorer = Explorer(collection, host, port, max_upload_mb, given := os.environ.get(TOKEN_VARIABLE))
    # A token that the user set is not printed, since this may be a log that others read.
    is_made = explorer.token and not (given or "").strip()
    _invite(
        f"Exploring {len(collection):,} shapes",
        explorer.url + f"?token={explorer.token}" * bool(is_made),
        browser,
    )
    # A server leaves libigl's trees in reference cycles, which libigl reports unless they are collected.
    atexit.unregister(gc.freeze)
    with suppress(KeyboardInterrupt):
        explorer.serve_forever()


def ui(
    overrides: Overrides = None,
    config: ConfigOption = None,
    port: PortOption = 5050,
    browser: BrowserOption = True,
) -> None:
    """Open the MLflow UI.

    It shows the runs in ./mlflow.db, or in tracking_uri=.
    """
    from pipeline.backends.mlflow.store import Store
    from pipeline.backends.mlflow.ui import runs_page, serving

    store = Store.of(load_settings(config, overrides))
    if store.is_server:
        store.require_up()
        _invite("The MLflow UI is", runs_page(store), browser, "a server that is already running")
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(store, port) as (address, server):
        _invite("The MLflow UI is", address, browser)
        raise UserError(f"MLflow's server stopped with status {server.wait()}.")


def _invite(what: str, address: str, browser: bool, remark: str = "Ctrl-C stops it") -> None:
    say(f"{what} at {address} ({remark})")
    if browser and sys.stdout.isatty():
        # Some browsers return only when they are closed, and meanwhile the page must be served.
        threading.Thread(target=typer.launch, args=[address]).start()
