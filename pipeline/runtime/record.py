"""`run.json`: what a run was begun with, so that it is never resumed with anything else."""

import os
from typing import Any

from pipeline.config import MethodSettings, Settings
from pipeline.descriptors import run as layout
from pipeline.descriptors.holdings import INDEX
from pipeline.errors import UserError
from pipeline.evaluation.rescoring import BASELINES
from pipeline.runtime.assignment import CHECKPOINT, Assignment, has_begun
from pipeline.runtime.progress import NAME as PROGRESS
from pipeline.shapes.domains import on_graphs
from pipeline.shapes.splits import digest_of
from pipeline.shapes.store import REJECTED
from pipeline.storage import Location

OUTPUTS = (
    layout.DESCRIPTORS,
    layout.METRICS,
    layout.MODEL,
    CHECKPOINT,
    PROGRESS,
    layout.REPORT,
    INDEX,
    BASELINES,
    REJECTED,
)


def begun_with(run: Location, settings: Settings) -> dict[str, Any] | None:
    """The record of the run in this folder, if it holds work to go on from, and agrees with `settings`."""
    if not (run / layout.RECORD).exists():
        if in_the_way := [name for name in run.names() if name in OUTPUTS]:
            raise UserError(
                f"{run} is not a run, and its {in_the_way[0]} would be lost: choose another folder."
            )
        return None
    stored = layout.Run(run)
    if not has_begun(run):
        return None
    before, now = MethodSettings.checked(stored.record["settings"]), MethodSettings.within(settings)
    now = on_graphs(settings) if before.domain == "graph" else now
    changed = [(key, old, new) for (key, old), (_, new) in zip(before, now) if old != new]
    _refuse(run, [f"{key}={_shown(old)}, not {_shown(new)}" for key, old, new in changed])
    return stored.record


def record_of(assignment: Assignment, before: dict[str, Any] | None) -> dict[str, Any]:
    run, dataset = assignment.run, assignment.dataset.location
    inside = dataset.uri.startswith(f"{run}/")
    # Graphs leave no choice of encoder, so naming it or not is the same run.
    settings = (on_graphs if assignment.dataset.holds_graphs else MethodSettings.within)(assignment.settings)
    record = {
        "format": layout.FORMAT,
        "dataset": dataset.uri.removeprefix(f"{run}/"),
        "dataset_inside": inside,
        "way_to_dataset": os.path.relpath(dataset.path, run.path)
        if run.is_local and dataset.is_local
        else None,
        "fingerprint": assignment.dataset.fingerprint,
        "left_out": assignment.dataset.left_out,
        "trained_on": digest_of(assignment.rows),
        "settings": settings.model_dump(),
        "domain": assignment.method.domain,
        "landmarks": assignment.plan.landmarks,
    }
    if before and before["fingerprint"] != record["fingerprint"]:
        _refuse(run, [f"other data (fingerprint {before['fingerprint']}, not {record['fingerprint']})"])
    if before and before["trained_on"] != record["trained_on"]:
        _refuse(run, ["another split"])
    # A run that was stopped before its first checkpoint keeps its entry in MLflow, if it is the same run.
    stored = before or (layout.Run(run).record if (run / layout.RECORD).exists() else {})
    return stored | record if before or record.items() <= stored.items() else record


def _shown(value: object) -> object:
    return "unset" if value is None else value


def _refuse(run: Location, differences: list[str]) -> None:
    if not differences:
        return
    advice = (
        "It is trained: choose another folder to train again, or put new shapes in with `shapecluster add`."
        if layout.is_trained(run)
        else "Repeat its command to resume it, or choose another folder."
    )
    raise UserError(
        f"The run in {run} was begun with {'; '.join(differences)}. Nothing was changed. {advice}"
    )
