"""What a run is to do, settled before any worker starts. Making one needs neither torch nor Ray."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config import MethodSettings, Settings
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import Execute, OperatorCache
from pipeline.datasets.progress import Progress
from pipeline.datasets.splits import digest_of
from pipeline.errors import UserError
from pipeline.geometry.operators import Operators
from pipeline.models.record import WEIGHTS
from pipeline.runs.layout import has_begun
from pipeline.runs.plan import Plan
from pipeline.runs.record import RECORD, RunRecord, paths_to
from pipeline.storage import Location
from pipeline.tasks import given as checks
from pipeline.tasks import task_for
from pipeline.tasks.planning import FEWEST_SHAPES
from pipeline.tasks.task import Task


@dataclass(frozen=True)
class RunSpec:
    run: Location
    dataset: Dataset
    settings: Settings  # As given. The method is read from `plan`, and only the runtime's from here.
    plan: Plan
    rows: np.ndarray  # To train on.
    table: pa.Table  # Id, label and split, which are only written out and scored against.
    before: RunRecord | None  # Of a run that has begun.
    initial_weights: bytes | None = None  # Of `init`. They travel with the spec, as no node need see them.

    @classmethod
    def of(
        cls, run: Location, dataset: Dataset, settings: Settings, like: RunRecord | None = None
    ) -> RunSpec:
        """A begun run keeps its plan. A new one is planned, unless a run is `like` it but for the seed."""
        _require_prepared_with(dataset, settings)
        before = checks.begun_with(run, settings)
        if before and before.fingerprint != dataset.fingerprint:
            raise checks.changed(
                run, f"other data (fingerprint {before.fingerprint}, not {dataset.fingerprint})"
            )
        # Workers have no use for the tracking URI, which may hold a password.
        settings = settings.model_copy(update={"tracking_uri": None})
        stored = before or like
        method = stored.plan if stored else _method(settings, dataset)
        task = task_for(method)
        table = task.annotated(dataset, settings)
        if stored:  # Shapes stay left out, even if the stored operators have been deleted since.
            dataset, table = _without(dataset, table, stored.left_out)
        rows = task.training_rows(dataset, table, stored.trained_on if stored else None)
        if stored and stored.trained_on != digest_of(rows):
            raise checks.changed(run, "another split")
        plan = stored.plan if stored else task.plan(method, dataset, rows)
        if before:
            return cls(run, dataset, settings, plan, rows, table, before)
        weights = (checks.initial_model(settings.init) / WEIGHTS).read_bytes() if settings.init else None
        plan = plan.model_copy(update={"seed": settings.seed})
        return cls(run, dataset, settings, plan, rows, table, None, weights)

    @property
    def task(self) -> Task:
        return task_for(self.plan)

    @property
    def operators(self) -> Operators:
        return self.plan.training_operators if self.plan.epochs else self.plan.operators

    def holding(self, held: Location) -> RunSpec:
        """Returns the spec for use under the run's lock. Another command may just have begun the run."""
        if self.before is None and has_begun(held):
            raise UserError(
                f"Another command has just begun the run in {held}. Repeat this one to go on with it."
            )
        return replace(self, run=held)

    def with_settings(self, **changes: Any) -> RunSpec:
        """Changes settings of the runtime, which leave the plan as it is."""
        return replace(self, settings=self.settings.model_copy(update=changes))

    def with_operators(self, execute: Execute, progress: Progress) -> RunSpec:
        """Stores the operators that the data set lacks. A shape for which that fails is left out."""
        operator_cache = OperatorCache(self.dataset, self.operators)
        return self.without(
            operator_cache.complete(execute, progress, seconds=self.settings.read_seconds).left_out
        )

    def without(self, reasons: dict[str, str]) -> RunSpec:
        """Plans for fewer shapes. The domain stays, since it chose the operator that these ids failed."""
        if not reasons.keys() - self.dataset.left_out.keys():
            return self
        id, reason = next(iter(reasons.items()))
        if self.before:
            raise checks.changed(self.run, f"shapes that cannot be read now. Of {id!r}, {reason}")
        dataset, table = _without(self.dataset, self.table, reasons)
        if len(dataset) < FEWEST_SHAPES:
            raise UserError(
                f"encoder={self.plan.encoder} can read too few of the shapes. Of {id!r}, {reason}."
            )
        method = _method(self.settings, dataset).model_copy(update={"domain": self.plan.domain})
        rows = self.task.training_rows(dataset, table, None)
        return replace(
            self, dataset=dataset, plan=self.task.plan(method, dataset, rows), rows=rows, table=table
        )

    def write_record(self) -> RunRecord:
        """A run that was stopped before its first checkpoint, and is repeated, keeps its MLflow entry."""
        fixed, _ = self.task.fixed_settings(self.dataset)
        given = {key: value for key, value in checks.given_in(self.settings).items() if key not in fixed}
        record = RunRecord(
            dataset=paths_to(self.dataset.location, self.run),
            fingerprint=self.dataset.fingerprint,
            left_out=self.dataset.left_out,
            trained_on=digest_of(self.rows),
            given=self.before.given if self.before else given,
            plan=self.plan,
        )
        stored = (self.run / RECORD).read_json() if (self.run / RECORD).exists() else {}
        if self.before or stored | {"mlflow_run": ""} == record.model_dump(mode="json"):
            record = record.model_copy(update={"mlflow_run": stored.get("mlflow_run", "")})
        record.write(self.run)
        return record


def _method(settings: Settings, dataset: Dataset) -> MethodSettings:
    """Returns the given settings, with those that the initial model and the task fix."""
    checks.require_usable(settings)
    values = checks.with_initial_model(checks.given_in(settings))
    fixed, purpose = task_for(MethodSettings.checked(values)).fixed_settings(dataset)
    return MethodSettings.checked(checks.with_fixed(values, fixed, purpose))


def _without(dataset: Dataset, table: pa.Table, reasons: dict[str, str]) -> tuple[Dataset, pa.Table]:
    dataset = dataset.without(reasons)
    return dataset, table.filter(pc.is_in(table["id"], dataset.catalogue["id"])) if reasons else table


def _require_prepared_with(dataset: Dataset, settings: Settings) -> None:
    for key in sorted(settings.model_fields_set & {"samples", "units", "meshes"}):
        if (fixed := getattr(dataset.settings, key)) != getattr(settings, key):
            raise UserError(
                f"{dataset.location} was prepared with {key}={fixed}, which only `prepare` can set."
            )
