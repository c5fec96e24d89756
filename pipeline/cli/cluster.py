"""Commands that compare runs."""

import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from pipeline.cli.common import ConfigOption, DatasetArgument, Overrides, err, out
from pipeline.errors import UserError

app = typer.Typer()


@app.command()
def sweep(
    dataset: DatasetArgument,
    folder: Annotated[str, typer.Argument(metavar="OUT", help="The sweep's folder, or an s3:// URI.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=A,B...", help="Settings; those with several values span the grid."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Train a grid of runs and compare them. The same command resumes."""
    from rich.table import Table

    from pipeline.runtime.sweep import grid, running

    outcome = running.sweep(dataset, folder, grid.trials_of(config, overrides or ()), err.print)
    if outcome.summary.rows:
        header, *body = outcome.summary.for_reading()
        table = Table(*header, box=None, pad_edge=False)
        for cells in body:
            table.add_row(*cells)
        # At its full width: in a job's log there is no terminal to fit, and no figure may be cut short.
        out.width = max(out.width, sum(max(map(len, column)) + 2 for column in zip(header, *body)))
        out.print(table)
        out.print(
            f"{outcome.summary.recommendation}\n"
            f"Table:  {outcome.location / running.TABLE}\n"
            f"Plot:   {outcome.location / running.PLOT}\n"
            f"MLflow: {outcome.tracking_uri}"
        )
    if outcome.failures:
        causes = "".join(f"\n  {name}: {why}" for name, why in outcome.failures.items())
        raise UserError(f"{len(outcome.failures)} of the runs failed; the same command retries them.{causes}")


@app.command()
def ui(
    overrides: Overrides = None,
    config: ConfigOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 5050,
    browser: Annotated[bool, typer.Option(help="Open a browser, if run from a terminal.")] = True,
) -> None:
    """Open the MLflow UI on the runs in ./mlflow.db, or in tracking_uri=."""
    from pipeline.config import Settings
    from pipeline.runtime.store import Store
    from pipeline.runtime.ui import serving

    def show(address: str, remark: str) -> None:
        out.print(f"The MLflow UI is at {address} ({remark})")
        if browser and sys.stdout.isatty():
            typer.launch(address)

    store = Store.of(Settings.load(config, overrides or ()))
    if store.is_server:
        store.require_up()
        show(str(store), "a server that is already running")
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(store, port) as (address, server):
        show(address, "Ctrl-C stops it")
        raise UserError(f"MLflow's server stopped with status {server.wait()}.")
