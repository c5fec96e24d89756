"""Scores of a finished run, beside the baselines'."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import OperatorCache, on_this_machine
from pipeline.datasets.progress import Progress
from pipeline.datasets.splits import Parts
from pipeline.errors import UserError, require_format
from pipeline.evaluation.copies import Copies
from pipeline.evaluation.protocol import Protocol
from pipeline.runs.layout import BASELINES
from pipeline.runs.metrics_file import FORMAT, has_earlier_scores
from pipeline.runs.run import Run
from pipeline.runs.score_names import Scores

if TYPE_CHECKING:
    from pipeline.models.features import Known
    from pipeline.models.model import Model

log = logging.getLogger(__name__)


def rescored(run: Run, dataset: Dataset, table: pa.Table, progress: Progress) -> Scores:
    # These import torch, which takes seconds.
    from pipeline.evaluation.baselines import baseline_scores
    from pipeline.evaluation.scores import evaluate
    from pipeline.evaluation.untrained import untrained_like
    from pipeline.models.codebook import cluster_here

    model, own = run.model, _own_dataset(run)
    dataset, protocol = readable([run], dataset, table, progress)
    copies = Copies(dataset)
    trained_on = _trained_on(run) if dataset is own else protocol.rows[protocol.examples]
    protocol = protocol.without_repeats(copies, trained_on)
    for warning in protocol.warnings:
        log.warning(warning)
    models: dict[str, tuple[Model, Known]] = {"trained": (model, {})}
    if own is not None:
        warn_of_training_on(run, dataset, protocol)
        untrained, known = untrained_like(
            model, own, _trained_on(run), cluster_here, len(protocol.queries) > 0
        )
        models["untrained"] = untrained, known if dataset is own else {}
    scores = evaluate(models, dataset, protocol, copies)
    return _side_by_side(scores, baseline_scores(dataset, protocol, model, progress))


def _own_dataset(run: Run) -> Dataset | None:
    try:
        return run.dataset
    except UserError as error:
        log.warning(f"There is no untrained baseline, as it is fitted to the training shapes: {error}")
        return None


def warn_of_training_on(run: Run, dataset: Dataset, protocol: Protocol) -> None:
    """Warns if the run was trained on shapes that this split or data set holds out."""
    scored = dataset.catalogue["hash"].take(protocol.rows[protocol.queries])
    seen = np.count_nonzero(pc.is_in(scored, run.dataset.catalogue["hash"].take(_trained_on(run))))
    if protocol.has_split and seen:
        log.warning(
            f"{run.location} was trained on {seen:,} of the held-out shapes, though not on their labels."
        )


def readable(
    runs: Sequence[Run], dataset: Dataset, table: pa.Table, progress: Progress
) -> tuple[Dataset, Protocol]:
    """A shape for which some run's operator cannot be solved makes room in the sample for another."""
    protocol = Protocol.of(dataset, table)
    for operators in dict.fromkeys(run.plan.operators for run in runs):
        solved = OperatorCache(dataset, operators).complete(on_this_machine, progress, protocol.rows)
        if len(solved) < 2:
            raise UserError(f"The model's encoder can read too few of the shapes in {dataset.location}.")
        if len(solved) < len(dataset):
            return readable(
                runs, solved, table.filter(pc.is_in(table["id"], solved.catalogue["id"])), progress
            )
    return dataset, protocol


def _trained_on(run: Run) -> np.ndarray:
    return Parts.of(run.dataset, run.trained_table, run.record.trained_on).trained_on


def own_scores(run: Run, progress: Progress) -> Scores:
    """What `metrics.json` lacks is worked out once and kept in the run. A run of 0.3.0 is scored anew."""
    stored, file = run.metrics["scores"], run.location / BASELINES
    is_earlier = has_earlier_scores(run.metrics)
    if not is_earlier and "map" not in stored:
        return stored
    if file.exists():
        kept = file.read_json()
        require_format(kept.get("format"), FORMAT, str(file))
        if kept["format"] == FORMAT:
            return kept["scores"]
    try:
        table = run.trained_table
        if is_earlier:
            scores = rescored(run, run.dataset, table, progress)
        else:
            from pipeline.evaluation.baselines import baseline_scores

            protocol = Protocol.of(run.dataset, table)
            protocol = protocol.without_repeats(Copies(run.dataset), _trained_on(run))
            scores = _side_by_side(stored, baseline_scores(run.dataset, protocol, run.model, progress))
    except UserError as error:  # The run's own scores still stand.
        lacking = "These are the scores of an earlier release" if is_earlier else "There are no baselines"
        log.warning(f"{lacking}: {error}")
        return stored
    with suppress(OSError):  # A run that may only be read can still be scored.
        file.write_json({"format": FORMAT, "scores": scores})
    return scores


def _side_by_side(scores: Scores, baselines: Scores) -> Scores:
    return {name: score | baselines.get(name, {}) for name, score in scores.items()}
