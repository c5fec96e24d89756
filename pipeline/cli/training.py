"""Commands that train and score a model."""

import json
from typing import Annotated

import typer

from pipeline.cli.common import (
    ConfigOption,
    DatasetArgument,
    JsonOption,
    Overrides,
    RunArgument,
    SourceArgument,
    out,
)
from pipeline.cli.data import progress_bar, run_prepare

app = typer.Typer()

DEMO_RUN = "runs/demo"
DEMO_PARTS = 480


def _optional_place(place: str | None, overrides: list[str] | None) -> tuple[str | None, list[str]]:
    """Where an optional argument is left out, the first setting lands in its place."""
    if place and "=" in place and place.partition("=")[0].isidentifier():
        return None, [place, *(overrides or ())]
    return place, overrides or []


@app.command()
def demo(
    run_place: Annotated[str | None, typer.Argument(metavar="[RUN]", help=f"Else {DEMO_RUN}.")] = None,
    overrides: Overrides = None,
    config: ConfigOption = None,
) -> None:
    """Generate a small catalogue of mechanical parts, and run the main job on it."""
    from pipeline.config import Settings
    from pipeline.runtime.demo import generate_parts, shortened

    run_place, overrides = _optional_place(run_place, overrides)
    overrides += shortened(run_place or DEMO_RUN, Settings.load(config, overrides))
    parts = generate_parts(run_place or DEMO_RUN, DEMO_PARTS)
    out.print(f"{DEMO_PARTS} generated parts are in {parts}")
    run(parts.uri, run_place or DEMO_RUN, overrides, config)


@app.command()
def run(
    source: SourceArgument, run: RunArgument, overrides: Overrides = None, config: ConfigOption = None
) -> None:
    """The main job: files in; descriptors, groups and a report out."""
    from pipeline.cli.watching import print_outcome, solving, watching
    from pipeline.config import Settings

    settings = Settings.load(config, overrides or ())
    from pipeline.runtime.train import run_all

    with watching() as watch, solving() as solved:
        outcome = run_all(source, run, settings, run_prepare, watch, solved)
    print_outcome(outcome)


@app.command()
def train(
    dataset: DatasetArgument, run: RunArgument, overrides: Overrides = None, config: ConfigOption = None
) -> None:
    """Train on a prepared data set; then describe, group, score and report. The same command resumes."""
    from pipeline.cli.watching import print_outcome, solving, watching
    from pipeline.config import Settings

    settings = Settings.load(config, overrides or ())
    from pipeline.runtime.train import train

    with watching() as watch, solving() as solved:
        outcome = train(dataset, run, settings, watch, solved)
    print_outcome(outcome)


@app.command()
def evaluate(
    run: RunArgument,
    dataset: Annotated[str | None, typer.Argument(metavar="[DATASET]", help="Else the run's own.")] = None,
    overrides: Overrides = None,
    as_json: JsonOption = False,
) -> None:
    """Show a model's scores beside the untrained encoder's and the baselines'. Takes labels= and split=."""
    from pipeline.cli.watching import print_scores
    from pipeline.descriptors.run import Run
    from pipeline.evaluation.rescoring import scores_of

    with progress_bar("Scoring") as show:
        scores = scores_of(Run.open(run), *_optional_place(dataset, overrides), show)
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores(scores)
