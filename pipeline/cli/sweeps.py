"""The command that compares settings."""

from typing import Annotated

from pipeline.cli.arguments import ConfigOption, DatasetArgument, place_argument, settings_argument
from pipeline.cli.settings import with_own_code
from pipeline.cli.terminal import columns, err, say
from pipeline.errors import UserError


def sweep(
    dataset: DatasetArgument,
    folder: Annotated[str, place_argument("OUT", "The sweep's folder, or an s3:// URI.")],
    overrides: Annotated[
        list[str] | None, settings_argument("KEY=A,B", "Settings; those with several values span the grid.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Train a grid of runs and compare them.

    The same command resumes, and with more values trains only the new runs.
    """
    from pipeline.workflows.sweep import grid, running

    trials = grid.trials_of(config, overrides or ())
    for trial in trials:
        with_own_code(trial.settings)
    outcome = running.sweep(dataset, folder, trials, err.print)
    if outcome.summary.rows:
        table = outcome.summary.for_reading()
        say(
            *columns(table, "<" * len(table[0])),
            *outcome.summary.recommendation.splitlines(),
            f"Table:  {outcome.location / running.TABLE}",
            f"Plot:   {outcome.location / running.PLOT}",
            f"MLflow: {outcome.tracking_uri}",
        )
    if outcome.failures:
        causes = "".join(f"\n  {name}: {why}" for name, why in outcome.failures.items())
        raise UserError(f"{len(outcome.failures)} of the runs failed; the same command retries them.{causes}")
