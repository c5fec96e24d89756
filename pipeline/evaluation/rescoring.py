"""Scores of a finished run, beside the baselines'."""

import logging
from contextlib import suppress

import pyarrow as pa

from pipeline.config import PrepareSettings, parse_overrides
from pipeline.descriptors.run import FORMAT, Run
from pipeline.errors import UserError, require_format
from pipeline.shapes.building import Progress
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.operators.sidecars import Sidecars, on_this_machine
from pipeline.shapes.splits import annotated

BASELINES = "baselines.json"
Scores = dict[str, dict[str, float]]


def scores_of(
    run: Run,
    dataset_place: str | None,
    overrides: list[str],
    progress: Progress = lambda phase, done, total: None,
) -> Scores:
    """Those that training stored, unless other data, labels or splits are asked for."""
    changes = parse_overrides(overrides)
    if unknown := sorted(set(changes) - {"labels", "split"}):
        raise UserError(f"evaluate takes only the settings labels and split, not {', '.join(unknown)}.")
    if dataset_place is None and not changes:
        return _side_by_side(run.metrics["scores"], _own_baselines(run, progress))
    if run.record["settings"]["recipe"] == "correspondence":
        return _of_matching(run, dataset_place, changes)
    # These import torch, which takes seconds.
    from pipeline.descriptors.codebook import cluster_here
    from pipeline.evaluation.baselines import baseline_scores
    from pipeline.evaluation.scores import Protocol, evaluate

    if dataset_place is None:
        dataset, table = run.dataset, _own_table(run, changes)
    else:
        dataset, settings = Dataset.open(dataset_place), PrepareSettings.checked(changes)
        if operator := run.model.operator:
            rows = Protocol.of(dataset, annotated(dataset, settings)).rows
            dataset = Sidecars(dataset, operator).complete(on_this_machine, progress, rows)
        table = annotated(dataset, settings)
    scores = evaluate(run.model, dataset, Protocol.of(dataset, table), cluster_here, {})
    return _side_by_side(scores, baseline_scores(dataset, table, run.model.operator, progress))


def _of_matching(run: Run, dataset_place: str | None, changes: dict[str, str]) -> Scores:
    from pipeline.evaluation.correspondence import correspondence_scores

    if dataset_place is None:
        dataset, table = run.dataset, _own_table(run, changes)
    else:
        dataset = Dataset.open(dataset_place)
        table = annotated(dataset, PrepareSettings.checked(changes), for_matching=True)
    scores, warnings = correspondence_scores(run.model, dataset, table)
    if not scores:
        raise UserError(" ".join([f"{dataset.location} has no two shapes to match.", *warnings]))
    for warning in warnings:
        logging.getLogger(__name__).warning(warning)
    return scores


def _own_table(run: Run, changes: dict[str, str]) -> pa.Table:
    """What is not overridden stays as it was in training."""
    table = annotated(run.dataset, PrepareSettings.checked(changes))
    for place, (setting, column) in enumerate({"labels": "label", "split": "split"}.items(), 1):
        if setting not in changes:
            table = table.set_column(place, column, run.table[column][: len(table)])
    return table


def _own_baselines(run: Run, progress: Progress) -> Scores:
    """Worked out once, and kept in the run."""
    if (file := run.location / BASELINES).exists():
        stored = file.read_json()
        require_format(stored.get("format"), FORMAT, str(file))
        return stored["scores"]
    if "map" not in run.metrics["scores"]:
        return {}
    from pipeline.evaluation.baselines import baseline_scores

    try:
        scores = baseline_scores(run.dataset, _own_table(run, {}), run.model.operator, progress)
    except UserError as error:  # The run's own scores still stand.
        logging.getLogger(__name__).warning(f"There are no baselines: {error}")
        return {}
    with suppress(OSError):  # A run that may only be read can still be scored.
        file.write_json({"format": FORMAT, "scores": scores})
    return scores


def _side_by_side(scores: Scores, baselines: Scores) -> Scores:
    return {name: score | baselines.get(name, {}) for name, score in scores.items()}
