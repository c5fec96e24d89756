"""What every training worker does, from the shards to the scores. Needs neither Ray nor MLflow."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pipeline.clustering.messages import ClusterStep
from pipeline.config import MethodSettings, Settings
from pipeline.descriptors import run as layout
from pipeline.errors import UserError
from pipeline.runtime.progress import ProgressFile
from pipeline.shapes.building import Progress
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.domains import with_domain
from pipeline.shapes.operators import SITES, operator_for
from pipeline.shapes.operators.sidecars import Execute, Sidecars
from pipeline.shapes.splits import Parts, annotated, evenly
from pipeline.shapes.spreadsheet import write_csv
from pipeline.shapes.store import REJECTED
from pipeline.storage import Location
from pipeline.training.diagnosis import warnings
from pipeline.training.plan import FEWEST_SHAPES, MOST_PAIRED, Plan

if TYPE_CHECKING:
    from pipeline.descriptors.model import Model
    from pipeline.training.recipes import Recipe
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
        method = with_domain(settings, dataset, Parts.of(dataset, annotated(dataset, settings)).trained_on)
        # A run that has begun keeps its shapes, even if the stored operators have been deleted since.
        begun = layout.is_trained(run) or (run / CHECKPOINT).exists()
        if begun and (run / layout.RECORD).exists():
            dataset = dataset.without(layout.Run(run).record.get("left_out", {}))
        table = annotated(dataset, settings, for_matching := method.recipe == "correspondence")
        rows = Parts.of(dataset, table).trained_on
        rows = evenly(rows, MOST_PAIRED) if for_matching else rows
        # Workers have no use for the tracking URI, which may hold a password.
        settings = settings.model_copy(update={"tracking_uri": None})
        return cls(run, dataset, settings, method, Plan.of(method, len(rows)), rows, table)

    def with_operators(self, execute: Execute, progress: Progress) -> Assignment:
        """Stores what the encoder needs and the data set lacks. A shape for which that fails is left out."""
        if (operator := operator_for(self.method)) is None:
            return self
        left = Sidecars(self.dataset, operator).complete(
            execute, progress, seconds=self.settings.read_seconds
        )
        if len(left) < FEWEST_SHAPES:
            id, reason = next(iter(left.left_out.items()))
            raise UserError(
                f"encoder={self.method.encoder} can read too few of the shapes. Of {id!r}, {reason}."
            )
        return self.of(self.run, left, self.settings)

    def carry_out(self, team: Team, cluster: ClusterStep) -> None:
        """Train, describe, group and score. `metrics.json` is written last, and marks the run as trained."""
        # Imported here, so that the driver can make an assignment without paying for torch.
        from pipeline.descriptors.model import Model
        from pipeline.evaluation.scores import Protocol, evaluate
        from pipeline.training import describing
        from pipeline.training.acceleration import Acceleration
        from pipeline.training.loop import Trainer

        settings, plan, dataset = self.method, self.plan, self.dataset
        progress = ProgressFile(self.run if team.leads else None)
        model = Model(settings, dataset.settings).to(team.device)

        progress.begin("load")
        recipe = self._recipe(model, team.share(plan.shapes))
        progress.begin("train", plan.epochs * plan.steps)
        acceleration = Acceleration.of(recipe, team.device, self.settings.accelerate)
        state = Trainer(
            recipe,
            team,
            cluster,
            self.run / CHECKPOINT,
            self.settings.checkpoint_seconds,
            lambda state, steps_done: progress.update(steps_done, state.history),
            acceleration,
        ).train()
        assert state.pseudo is not None

        progress.begin("describe", len(team.share(len(dataset))))
        describing.fit_bag(model.eval(), dataset, self.rows, cluster, team)
        describing.fit_readout(model, dataset, self.rows, recipe.head_weight, team)
        protocol = Protocol.of(dataset, self.table)
        descriptors, scored = describing.describe_all(model, dataset, team, progress.update, protocol.rows)
        if not team.leads:
            return
        groups = describing.group(model, descriptors, plan.sizes[0], cluster)
        model.save(self.run / layout.MODEL)
        layout.write_descriptors(self.run, self.table.add_column(1, "cluster", pa.array(groups)), descriptors)

        progress.begin("evaluate")
        if settings.recipe == "correspondence":
            from pipeline.evaluation.correspondence import correspondence_scores

            scores, unscored = correspondence_scores(model, dataset, self.table)
        else:
            scores, unscored = evaluate(model, dataset, protocol, cluster, scored), []
        progress.begin("finish")
        (self.run / layout.METRICS).write_json(
            {
                "format": layout.FORMAT,
                "shapes": len(dataset),
                "groups": len(np.unique(groups)),
                "trained_on": plan.shapes,
                "settings": self.settings_in_effect() | {"workers": team.size, "device": team.device.type},
                "kmeans_device": state.pseudo.device,
                "acceleration": acceleration.in_effect,
                "warnings": acceleration.warnings
                + warnings(state.history[-1], descriptors, groups, plan, len(model.centroids))
                + self._report_left_out()
                + unscored,
                "seconds": progress.seconds,
                "scores": scores,
                "epochs": state.history,
            }
        )

    def _recipe(self, model: Model, mine: np.ndarray) -> Recipe:
        from pipeline.training.correspondence import Correspondence
        from pipeline.training.recipes import RECIPES
        from pipeline.training.resident import load_shapes

        settings, plan = self.method, self.plan
        if settings.recipe == "correspondence":
            return Correspondence(
                model.network, load_shapes(model, self.dataset, self.rows, SITES), settings, plan, mine
            )
        shapes = load_shapes(model, self.dataset, self.rows[mine], plan.points)
        return RECIPES[settings.recipe](model.network, shapes, settings, plan)

    def _report_left_out(self) -> list[str]:
        if not (reasons := self.dataset.left_out):
            return []
        write_csv(self.run / REJECTED, ["id", "reason"], reasons.items())
        return [f"The encoder cannot read {len(reasons):,} of the shapes: {REJECTED} in the run says why."]

    def settings_in_effect(self) -> dict[str, object]:
        plan = self.plan
        chosen = {
            "clusters": self.method.clusters if self.method.clusterer == "pic" else plan.sizes[0],
            "epochs": plan.epochs,
            "batch": plan.batch,
            "view_points": plan.points,
            "crop": plan.crop,
        }
        return self.method.model_dump() | chosen
