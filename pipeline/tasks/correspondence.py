"""The task of matching two shapes point for point."""

from __future__ import annotations

import logging
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pipeline.clustering.messages import ClusterStep
from pipeline.config import MethodSettings, PrepareSettings
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.layouts import faust_splits
from pipeline.datasets.progress import Progress
from pipeline.datasets.splits import annotated, evenly
from pipeline.errors import UserError
from pipeline.geometry.operators import SITES
from pipeline.models.settings import Resolved
from pipeline.runs.plan import Plan
from pipeline.runs.run import Run
from pipeline.runs.score_names import Scores
from pipeline.tasks.task import Task

if TYPE_CHECKING:
    from pipeline.models.features import Known
    from pipeline.models.model import Model
    from pipeline.training.recipes import Recipe

EPOCHS, PAIRS_IN_EPOCH = 6, 300
# Each shape costs a refined map an epoch, and every worker holds them all.
MOST_SHAPES = 200


class CorrespondenceTask(Task):
    enough_shapes = 10
    demo_epochs = None

    def annotated(self, dataset: Dataset, settings: PrepareSettings) -> pa.Table:
        """FAUST comes with no split, and the literature holds out its last two people."""
        return annotated(dataset, settings, faust_splits)

    def training_rows(self, dataset: Dataset, table: pa.Table, digest: str | None) -> np.ndarray:
        return evenly(super().training_rows(dataset, table, digest), MOST_SHAPES)

    def fixed_settings(self, dataset: Dataset) -> tuple[dict[str, Any], str]:
        if not dataset.modality.has_points:
            raise UserError(f"recipe=correspondence matches 3D shapes, and {dataset.location} holds graphs.")
        return {"encoder": "diffusion", "domain": "surface"}, "match points"

    def plan(self, settings: MethodSettings, dataset: Dataset, rows: np.ndarray) -> Plan:
        plan = super().plan(settings, dataset, rows)
        return plan.model_copy(update={"view_points": min(plan.view_points, SITES), "crop": 1})

    def schedule(self, settings: Resolved, shapes: int) -> tuple[int, int, int]:
        batch = settings.batch or 2
        return batch, math.ceil(2 * PAIRS_IN_EPOCH / batch), EPOCHS

    def goal(self, plan: Plan) -> str:
        return "point for point"

    def recipe(
        self, model: Model, plan: Plan, dataset: Dataset, rows: np.ndarray, mine: np.ndarray
    ) -> Recipe:
        from pipeline.correspondence.recipe import Correspondence
        from pipeline.training.resident import load_shapes

        return Correspondence(model.network, load_shapes(model, dataset, rows, SITES), plan, mine)

    def scores(
        self,
        model: Model,
        dataset: Dataset,
        table: pa.Table,
        rows: np.ndarray,
        cluster: ClusterStep,
        known: Known,
    ) -> tuple[Scores, list[str]]:
        from pipeline.correspondence.scores import correspondence_scores

        return correspondence_scores(model, dataset, table)

    def rescored(self, run: Run, dataset: Dataset, table: pa.Table, progress: Progress) -> Scores:
        from pipeline.correspondence.scores import correspondence_scores

        scores, warnings = correspondence_scores(run.model, dataset, table)
        if not scores:
            raise UserError(" ".join([f"{dataset.location} has no two shapes to match.", *warnings]))
        for warning in warnings:
            logging.getLogger(__name__).warning(warning)
        return scores
