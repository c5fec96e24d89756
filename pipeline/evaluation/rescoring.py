"""Scores of a finished run, beside the baselines'."""

import logging
from collections.abc import Container
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config import PrepareSettings, parse_overrides
from pipeline.descriptors.run import FORMAT, Run
from pipeline.descriptors.score_names import Scores
from pipeline.errors import UserError, require_format
from pipeline.evaluation.protocol import Protocol
from pipeline.shapes.building import Progress
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.operators.sidecars import Sidecars, on_this_machine
from pipeline.shapes.splits import annotated

BASELINES = "baselines.json"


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
    for_matching = run.record["settings"]["recipe"] == "correspondence"
    dataset = run.dataset if dataset_place is None else Dataset.open(dataset_place)
    table = annotated(dataset, PrepareSettings.checked(changes), for_matching)
    if dataset_place is None:
        table = _as_in_training(run, table, but=changes.keys())
    return _of_matching(run, dataset, table) if for_matching else _of_shapes(run, dataset, table, progress)


def _of_shapes(run: Run, dataset: Dataset, table: pa.Table, progress: Progress) -> Scores:
    # These import torch, which takes seconds.
    from pipeline.descriptors.codebook import cluster_here
    from pipeline.evaluation.baselines import baseline_scores
    from pipeline.evaluation.scores import evaluate

    protocol, operator = Protocol.of(dataset, table), run.model.operator
    while operator:  # A shape that cannot be solved for makes room in the sample for another.
        readable = Sidecars(dataset, operator).complete(on_this_machine, progress, protocol.rows)
        if len(readable) == len(dataset):
            break
        if len(readable) < 2:
            raise UserError(f"The model's encoder can read too few of the shapes in {dataset.location}.")
        dataset, table = readable, table.filter(pc.is_in(table["id"], readable.catalogue["id"]))
        protocol = Protocol.of(dataset, table)
    scores = evaluate(run.model, dataset, protocol, cluster_here, {})
    return _side_by_side(scores, baseline_scores(dataset, protocol, operator, progress))


def _of_matching(run: Run, dataset: Dataset, table: pa.Table) -> Scores:
    from pipeline.evaluation.correspondence import correspondence_scores

    scores, warnings = correspondence_scores(run.model, dataset, table)
    if not scores:
        raise UserError(" ".join([f"{dataset.location} has no two shapes to match.", *warnings]))
    for warning in warnings:
        logging.getLogger(__name__).warning(warning)
    return scores


def _as_in_training(run: Run, table: pa.Table, but: Container[str]) -> pa.Table:
    """With the labels and the split that the run stores, except those of the settings named."""
    for place, (setting, column) in enumerate({"labels": "label", "split": "split"}.items(), 1):
        if setting not in but:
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
        protocol = Protocol.of(run.dataset, run.table[: len(run.dataset)])
        scores = baseline_scores(run.dataset, protocol, run.model.operator, progress)
    except UserError as error:  # The run's own scores still stand.
        logging.getLogger(__name__).warning(f"There are no baselines: {error}")
        return {}
    with suppress(OSError):  # A run that may only be read can still be scored.
        file.write_json({"format": FORMAT, "scores": scores})
    return scores


def _side_by_side(scores: Scores, baselines: Scores) -> Scores:
    return {name: score | baselines.get(name, {}) for name, score in scores.items()}
