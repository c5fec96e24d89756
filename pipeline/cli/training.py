"""Commands that train and score a model."""

import json
from functools import partial
from typing import Annotated

import typer

from pipeline.cli.arguments import (
    ConfigOption,
    DatasetArgument,
    JsonOption,
    Overrides,
    RunArgument,
    SourceArgument,
    optional_path,
)
from pipeline.cli.data import prepare_aloud, warn_of_mended_readers
from pipeline.cli.meter import Meter
from pipeline.cli.settings import load_settings
from pipeline.cli.terminal import say

DEMO_RUN = "runs/demo"
DEMO_PARTS = 480


def demo(
    folder: Annotated[str | None, typer.Argument(metavar="RUN", help=f"Else {DEMO_RUN}.")] = None,
    overrides: Overrides = None,
    config: ConfigOption = None,
) -> None:
    """Generate mechanical parts, and run the main job on them."""
    from pipeline.workflows.demo import generate_parts, shortened

    folder, overrides = optional_path(folder, overrides)
    folder = folder or DEMO_RUN
    overrides += shortened(folder, load_settings(config, overrides))
    parts = generate_parts(folder, DEMO_PARTS)
    say(f"{DEMO_PARTS} generated parts are in {parts}")
    run(parts.uri, folder, overrides, config)


def run(
    source: SourceArgument, run: RunArgument, overrides: Overrides = None, config: ConfigOption = None
) -> None:
    """The main job: files in; descriptors, groups and a report out.

    It is `prepare` into RUN/dataset, then `train`. The same command resumes.
    """
    settings = load_settings(config, overrides)
    from pipeline.cli.watching import RunMeter, print_outcome
    from pipeline.workflows.train import run_all

    with RunMeter("Starting") as meter:
        outcome = run_all(source, run, settings, partial(prepare_aloud, meter), meter.watch, meter.count)
    print_outcome(outcome)
    warn_of_mended_readers(outcome.run.location)


def train(
    dataset: DatasetArgument, run: RunArgument, overrides: Overrides = None, config: ConfigOption = None
) -> None:
    """Train on a data set that `prepare` made.

    Then describe, group, score and report. The same command resumes.
    """
    settings = load_settings(config, overrides)
    from pipeline.cli.watching import RunMeter, print_outcome
    from pipeline.workflows.train import train

    with RunMeter("Starting") as meter:
        outcome = train(dataset, run, settings, meter.watch, meter.count)
    print_outcome(outcome)


def evaluate(
    run: RunArgument,
    dataset: Annotated[str | None, typer.Argument(metavar="DATASET", help="Else the run's own.")] = None,
    overrides: Overrides = None,
    beside: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="Another run, or a file of descriptors, to compare with."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score a run beside baselines or other runs.

    In place of a run, an .npz or .parquet file of `id` and `descriptor` is scored in the same way.

    Retrieval and grouping are scored only against labels. Give them as labels=folders or labels=FILE.csv;
    split= is the only other setting.
    """
    from pipeline.cli.watching import print_scores
    from pipeline.workflows.evaluate import evaluate

    with Meter("Scoring") as meter:
        scores = evaluate([run, *(beside or ())], *optional_path(dataset, overrides), meter.count)
    if as_json:
        say(json.dumps(scores))
    else:
        print_scores(scores)
