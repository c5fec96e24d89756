"""The command `evaluate`: one run's scores beside its baselines', or several runs' beside each other."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from pipeline.config import PrepareSettings, parse_overrides
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.progress import Progress, no_progress
from pipeline.datasets.splits import annotated
from pipeline.errors import UserError
from pipeline.evaluation.copies import Copies
from pipeline.evaluation.protocol import Protocol
from pipeline.evaluation.rescoring import own_scores, readable, warn_of_training_on
from pipeline.runs.run import Run
from pipeline.runs.score_names import Scores
from pipeline.storage import Location
from pipeline.tasks import task_for

DESCRIPTOR_FILES = (".npz", ".parquet")


def evaluate(
    paths: Sequence[str], dataset: str | None, overrides: list[str], progress: Progress = no_progress
) -> Scores:
    """Scores each of `paths`, which is a run or a file of descriptors that were made elsewhere."""
    if len(paths) == 1 and not paths[0].endswith(DESCRIPTOR_FILES):
        return scores_of(Run.open(paths[0]), dataset, overrides, progress)
    return _compared(paths, dataset, overrides, progress)


def scores_of(
    run: Run, dataset_path: str | None, overrides: list[str], progress: Progress = no_progress
) -> Scores:
    """Returns the scores that training stored, unless other data, labels or splits are asked for."""
    if dataset_path is None and not overrides:
        return own_scores(run, progress)
    return task_for(run.plan).rescored(run, *_annotated(run, dataset_path, overrides), progress)


def _compared(
    paths: Sequence[str], dataset_path: str | None, overrides: list[str], progress: Progress
) -> Scores:
    """Scores all on the same shapes, which are the first run's unless a data set is named."""
    from pipeline.evaluation import scores as scoring  # These import torch, which takes seconds.
    from pipeline.evaluation.outside import outside_scores

    runs = {path: Run.open(path) for path in paths if not path.endswith(DESCRIPTOR_FILES)}
    dataset, table = _annotated(next(iter(runs.values()), None), dataset_path, overrides)
    dataset, protocol = readable(list(runs.values()), dataset, table, progress)
    copies = Copies(dataset)
    protocol = protocol.without_repeats(copies, np.empty(0, np.int64))
    if not len(protocol.queries) and len(runs) < len(set(paths)):
        raise UserError(
            "Descriptors from a file are scored against labels: give labels=folders or labels=FILE.csv."
        )
    _warn(runs, dataset, protocol)
    scores: Scores = {}
    for path in paths:
        if path in runs:
            own = scoring.evaluate({path: (runs[path].model, {})}, dataset, protocol, copies)
            found = {name: score[path] for name, score in own.items()}
        else:
            found = outside_scores(Location.of(path), dataset, protocol)
        for name, value in found.items():
            scores.setdefault(name, {})[path] = value
    return scores


def _warn(runs: dict[str, Run], dataset: Dataset, protocol: Protocol) -> None:
    for warning in protocol.warnings:
        logging.getLogger(__name__).warning(warning)
    for run in runs.values():
        with suppress(UserError):  # Its own data set may be gone.
            warn_of_training_on(run, dataset, protocol)


def _annotated(run: Run | None, dataset_path: str | None, overrides: list[str]) -> tuple[Dataset, pa.Table]:
    """Returns the data set and a table of its ids, labels and split.

    A run's own data set has the labels and the split that the run stored, unless they are overridden.
    """
    changes = parse_overrides(overrides)
    if unknown := sorted(set(changes) - {"labels", "split"}):
        raise UserError(f"evaluate takes only the settings labels and split, not {', '.join(unknown)}.")
    annotate = task_for(run.plan).annotated if run else annotated
    if dataset_path is not None:
        dataset = Dataset.open(dataset_path)
        return dataset, annotate(dataset, PrepareSettings.checked(changes))
    if run is None:
        raise UserError("A file of descriptors is scored on a data set: name one after it.")
    table = annotate(run.dataset, PrepareSettings.checked(changes))
    for index, (setting, column) in enumerate({"labels": "label", "split": "split"}.items(), 1):
        if setting not in changes:
            table = table.set_column(index, column, run.trained_table[column])
    return run.dataset, table
