"""The command that classifies a run's shapes from a few labels."""

from __future__ import annotations

import getpass
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.arguments import RunArgument
from pipeline.cli.terminal import columns, counted, say, warn
from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.retrieval.classifying.classification import Classification

CLASSES_SHOWN = 20


def classify(
    run: RunArgument,
    labels: Annotated[
        str | None, typer.Argument(metavar="LABELS.csv", help="The columns id and label.")
    ] = None,
    suggest: Annotated[
        int | None,
        typer.Option(min=1, max=1000, metavar="N", help="Write the N shapes most worth labelling next."),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start again, without the earlier labels.")] = False,
) -> None:
    """Classify every shape from a few labels.

    --suggest writes RUN/to_label.csv. Fill it in and give it back, and RUN/classes.csv gets a label and a
    confidence for every shape. Labels add to those given before, here or in the explorer.
    """
    from pipeline.retrieval.collection import Collection
    from pipeline.retrieval.decisions.labels import CLASSES, TO_LABEL, run_round
    from pipeline.storage import Location

    if labels and labels.isdecimal() and not Location.of(labels).exists():
        raise UserError(f"There is no file {labels}. For that many suggestions, write --suggest {labels}.")
    collection = Collection.open(run)
    done = run_round(collection, _user(), Location.of(labels) if labels else None, suggest, fresh)
    classification, folder = done.classification, collection.run.location
    for note in done.notes:
        warn(f"Warning: {note}")
    say(*(f"Took {counted(count, 'label')} from {file}." for file, count in done.taken.items()))
    if done.taken and (earlier := len(classification.labelled) - sum(done.taken.values())) > 0:
        say(f"They join {earlier:,} given before, which --fresh would leave out.")
    if classification.names:
        say(*_summary(classification), f"Every shape's label and confidence: {folder / CLASSES}")
    elif not suggest:
        say("The run has no labels now.")
    if suggest and len(done.suggested):
        command = shlex.join(["shapecluster", "classify", run, (folder / TO_LABEL).uri])
        say(f"{counted(len(done.suggested), 'shape')} to label: {folder / TO_LABEL}", f"Then run: {command}")
    elif suggest:
        say("Every shape has a label already.")


def _summary(classification: Classification) -> list[str]:
    import numpy as np

    names, result, labelled = classification.names, classification.result, classification.labelled
    sizes, given = np.bincount(result.classes), np.bincount(result.classes[labelled])
    sureness = np.bincount(result.classes, result.confidence) / sizes
    rows = [
        (f"{sizes[number]:,}", f"{given[number]:,}", f"{sureness[number]:.0%}", names[number])
        for number in np.argsort(-sizes, kind="stable")[:CLASSES_SHOWN]
    ]
    lines = columns([("shapes", "labelled", "confidence", "class"), *rows], ">>><")
    if len(names) > CLASSES_SHOWN:
        lines.append(f"  ... and {len(names) - CLASSES_SHOWN:,} more")
    if len(guessed := np.delete(result.confidence, labelled)):
        lines.append(
            f"{counted(len(labelled), 'label')} classified {counted(len(guessed), 'other shape')}. "
            f"Expect about {guessed.mean():.0%} to be right. Unlike any label: {result.is_unlike.sum():,}."
        )
    return lines


def _user() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return ""
