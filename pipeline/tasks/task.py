"""The task of learning descriptors of whole shapes. Another task overrides the steps in which it differs.

The driver plans without torch, so the steps that need it import it themselves.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pipeline.clustering.messages import ClusterStep
from pipeline.config import MethodSettings, PrepareSettings
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.progress import Progress
from pipeline.datasets.splits import Parts, annotated
from pipeline.errors import UserError
from pipeline.evaluation.protocol import Protocol
from pipeline.models.settings import Resolved
from pipeline.runs.plan import Plan
from pipeline.runs.run import Run
from pipeline.runs.score_names import Scores
from pipeline.tasks import planning

if TYPE_CHECKING:
    from pipeline.models.features import Known
    from pipeline.models.model import Model
    from pipeline.training.recipes import Recipe


class Task:
    enough_shapes = 50  # To learn from.
    demo_epochs: int | None = 36  # Fewer than usual, so that the demo takes under two minutes on two cores.

    def annotated(self, dataset: Dataset, settings: PrepareSettings) -> pa.Table:
        """Returns each row's id, label and split."""
        return annotated(dataset, settings)

    def training_rows(self, dataset: Dataset, table: pa.Table, digest: str | None) -> np.ndarray:
        """Returns the rows to train on. `digest` is that of the rows that a begun run started with."""
        return Parts.of(dataset, table, digest).trained_on

    def fixed_settings(self, dataset: Dataset) -> tuple[dict[str, Any], str]:
        """Returns the settings that leave the user no choice on this data, and what they are needed for."""
        return dict(dataset.modality.fixed_settings), f"read {dataset.modality.plural}"

    def plan(self, settings: MethodSettings, dataset: Dataset, rows: np.ndarray) -> Plan:
        shapes = len(rows)
        planning.require_enough(settings, shapes)
        if settings.domain == "graph" and dataset.modality.has_points:
            raise UserError(f"domain=graph needs graphs, and {dataset.location} holds 3D shapes.")
        domain = settings.domain or planning.suited_domain(settings, dataset, rows)
        chosen = {"domain": domain, "atlas": planning.landmarks(settings, domain, shapes)}
        resolved = Resolved.of(settings.model_copy(update=chosen))
        planning.require_cloud(resolved)
        if resolved.needs_image_model:
            resolved = resolved.model_copy(update=planning.image_model(resolved))
        batch, steps, epochs = self.schedule(resolved, shapes)
        counts = planning.cluster_counts(resolved, shapes)
        return Plan.checked(
            resolved.model_dump()
            | {"shapes": shapes, "batch": batch, "steps": steps, "cluster_counts": counts}
            | {"atlas_neighbours": settings.atlas_neighbours or planning.neighbours(resolved, shapes)}
            | {"epochs": epochs if settings.epochs is None else settings.epochs}
        )

    def schedule(self, settings: Resolved, shapes: int) -> tuple[int, int, int]:
        """Returns the batch size, the steps in an epoch, and the usual number of epochs."""
        return planning.schedule(settings, shapes)

    def head_weight(self, plan: Plan) -> float:
        """Returns the weight of the head's features in the descriptor, beside the pooled ones."""
        return float(plan.recipe == "prototypes")

    def goal(self, plan: Plan) -> str:
        """Says what is learned, in a few words for the terminal."""
        return f"{'at most ' * (plan.clusterer == 'pic')}{plan.cluster_counts[0]} clusters"

    def recipe(
        self, model: Model, plan: Plan, dataset: Dataset, rows: np.ndarray, mine: np.ndarray
    ) -> Recipe:
        """Loads what a worker trains on, whose share of the training `rows` is `rows[mine]`."""
        from pipeline.training.recipes import RECIPES
        from pipeline.training.resident import load_shapes

        shapes = load_shapes(model, dataset, rows[mine], plan.view_points)
        return RECIPES[plan.recipe](model.network, shapes, plan)

    def scores(
        self,
        model: Model,
        dataset: Dataset,
        table: pa.Table,
        rows: np.ndarray,
        cluster: ClusterStep,
        known: Known,
    ) -> tuple[Scores, list[str]]:
        """Returns the scores of a model just trained on `rows`, and warnings. `known` holds features."""
        from pipeline.evaluation.copies import Copies
        from pipeline.evaluation.scores import evaluate
        from pipeline.evaluation.untrained import untrained_like

        copies = Copies(dataset)
        protocol = Protocol.of(dataset, table).without_repeats(copies, rows)
        untrained = untrained_like(model, dataset, rows, cluster, len(protocol.queries) > 0)
        models = {"trained": (model, known), "untrained": untrained}
        return evaluate(models, dataset, protocol, copies), protocol.warnings

    def rescored(self, run: Run, dataset: Dataset, table: pa.Table, progress: Progress) -> Scores:
        """Scores a finished run on any data set."""
        from pipeline.evaluation.rescoring import rescored

        return rescored(run, dataset, table, progress)
