"""Scores of a finished run."""

from pipeline.config import PrepareSettings, parse_overrides
from pipeline.descriptors.run import Run
from pipeline.errors import UserError
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.splits import annotated


def scores_of(run: Run, dataset_place: str | None, overrides: list[str]) -> dict[str, dict[str, float]]:
    """Those that training stored, unless other data, labels or splits are asked for."""
    changes = parse_overrides(overrides)
    if unknown := sorted(set(changes) - {"labels", "split"}):
        raise UserError(f"evaluate takes only the settings labels and split, not {', '.join(unknown)}.")
    if dataset_place is None and not changes:
        return run.metrics["scores"]
    dataset = Dataset.open(dataset_place) if dataset_place else run.dataset
    table = annotated(dataset, PrepareSettings.checked(changes))
    if dataset_place is None:  # What is not overridden stays as it was in training.
        for place, (setting, column) in enumerate({"labels": "label", "split": "split"}.items(), 1):
            if setting not in changes:
                table = table.set_column(place, column, run.table[column][: len(dataset)])
    from pipeline.descriptors.codebook import cluster_here
    from pipeline.evaluation.scores import Protocol, evaluate  # Imports torch, which takes seconds.

    return evaluate(run.model, dataset, Protocol.of(dataset, table), cluster_here, {})
