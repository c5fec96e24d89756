"""What a run is to do, settled before any worker starts. Making one needs neither torch nor Ray."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.clustering.messages import ClusterStep
from pipeline.config import MethodSettings, Settings
from pipeline.descriptors import run as layout
from pipeline.errors import UserError
from pipeline.shapes.building import Progress
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.domains import with_domain
from pipeline.shapes.operators import operator_for
from pipeline.shapes.operators.sidecars import Execute, Sidecars
from pipeline.shapes.splits import Parts, annotated, evenly
from pipeline.storage import Location
from pipeline.training.plan import FEWEST_SHAPES, MOST_PAIRED, Plan

if TYPE_CHECKING:
    from pipeline.training.team import Team

CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class Assignment:
    run: Location
    dataset: Dataset
    settings: Settings
    method: MethodSettings  # with what the data decides filled in
    plan: Plan
    rows: np.ndarray  # to train on
    table: pa.Table  # id, label and split; only written out and scored against

    @classmethod
    def of(cls, run: Location, dataset: Dataset, settings: Settings) -> Assignment:
        for key in sorted(settings.model_fields_set & {"samples", "units", "meshes"}):
            if (fixed := getattr(dataset.settings, key)) != getattr(settings, key):
                raise UserError(
                    f"{dataset.location} was prepared with {key}={fixed}, which only `prepare` can set."
                )
        table = annotated(dataset, settings, for_matching=settings.recipe == "correspondence")
        record = _record(run)
        rows = _trained_on(run, dataset, table, settings)
        # A run that has begun keeps its domain. One that records none took machined meshes for surfaces.
        all_bend = bool(record) and record.get("domain") != "cloud"
        method = with_domain(settings, dataset, rows, all_bend)
        if record and not record.get("landmarks"):  # Nor does it gain an atlas, which would shorten it.
            method = method.model_copy(update={"atlas": 0})
        # Workers have no use for the tracking URI, which may hold a password.
        settings = settings.model_copy(update={"tracking_uri": None})
        whole = cls(run, dataset, settings, method, Plan.of(method, len(rows)), rows, table)
        # It keeps its shapes too, even if the stored operators have been deleted since.
        return whole.without(record.get("left_out", {}))

    def with_operators(self, execute: Execute, progress: Progress) -> Assignment:
        """Stores what the encoder needs and the data set lacks. A shape for which that fails is left out."""
        if (operator := operator_for(self.method)) is None:
            return self
        sidecars = Sidecars(self.dataset, operator)
        return self.without(sidecars.complete(execute, progress, seconds=self.settings.read_seconds).left_out)

    def with_settings(self, **changes: str) -> Assignment:
        """For settings of the runtime, which do not change the plan."""
        return replace(self, settings=self.settings.model_copy(update=changes))

    def without(self, reasons: dict[str, str]) -> Assignment:
        """The method stays as it is: it chose the operator that these ids failed."""
        if not reasons:
            return self
        dataset = self.dataset.without(reasons)
        if len(dataset) < FEWEST_SHAPES:
            id, reason = next(iter(reasons.items()))
            raise UserError(
                f"encoder={self.method.encoder} can read too few of the shapes. Of {id!r}, {reason}."
            )
        table = self.table.filter(pc.is_in(self.table["id"], dataset.catalogue["id"]))
        rows = _trained_on(self.run, dataset, table, self.method)
        return replace(self, dataset=dataset, plan=Plan.of(self.method, len(rows)), rows=rows, table=table)

    def carry_out(self, team: Team, cluster: ClusterStep) -> None:
        from pipeline.runtime.phases import carry_out  # Imports torch, which the driver does without.

        carry_out(self, team, cluster)

    def settings_in_effect(self) -> dict[str, object]:
        plan = self.plan
        chosen = {
            "clusters": self.method.clusters if self.method.clusterer == "pic" else plan.sizes[0],
            "epochs": plan.epochs,
            "batch": plan.batch,
            "view_points": plan.points,
            "crop": plan.crop,
            "atlas": plan.landmarks,
        }
        return self.method.model_dump() | chosen


def has_begun(run: Location) -> bool:
    """Whether the folder holds work to go on from."""
    return layout.is_trained(run) or (run / CHECKPOINT).exists()


def _record(run: Location) -> dict[str, Any]:
    return layout.Run(run).record if has_begun(run) and (run / layout.RECORD).exists() else {}


def _trained_on(run: Location, dataset: Dataset, table: pa.Table, settings: MethodSettings) -> np.ndarray:
    rows = Parts.of(dataset, table, _record(run).get("trained_on")).trained_on
    return evenly(rows, MOST_PAIRED) if settings.recipe == "correspondence" else rows
