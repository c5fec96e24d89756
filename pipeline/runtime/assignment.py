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
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.splits import Parts, annotated
from pipeline.storage import Location
from pipeline.training.diagnosis import warnings
from pipeline.training.plan import Plan

if TYPE_CHECKING:
    from pipeline.training.team import Team

CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class Assignment:
    run: Location
    dataset: Dataset
    settings: Settings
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
        table = annotated(dataset, settings)
        rows = Parts.of(dataset, table).trained_on
        # Workers have no use for the tracking URI, which may hold a password.
        settings = settings.model_copy(update={"tracking_uri": None})
        return cls(run, dataset, settings, Plan.of(settings, len(rows)), rows, table)

    def carry_out(self, team: Team, cluster: ClusterStep) -> None:
        """Train, describe, group and score. `metrics.json` is written last, and marks the run as trained."""
        # Imported here, so that the driver can make an assignment without paying for torch.
        from pipeline.descriptors.model import Model
        from pipeline.training import describing
        from pipeline.training.loop import Trainer
        from pipeline.training.recipes import RECIPES
        from pipeline.training.resident import load_shapes

        settings, plan, dataset = MethodSettings.within(self.settings), self.plan, self.dataset
        progress = ProgressFile(self.run if team.leads else None)
        model = Model(settings, dataset.settings).to(team.device)

        progress.begin("load")
        shapes = load_shapes(dataset, self.rows[team.share(plan.shapes)], settings, plan.points, team.device)
        progress.begin("train", plan.epochs * plan.steps)
        recipe = RECIPES[settings.recipe](model.network, shapes, settings, plan)
        state = Trainer(
            recipe,
            team,
            cluster,
            self.run / CHECKPOINT,
            self.settings.checkpoint_seconds,
            lambda state, steps_done: progress.update(steps_done, state.history),
        ).train()
        assert state.pseudo is not None

        progress.begin("describe", len(team.share(len(dataset))))
        describing.fit_readout(model.eval(), dataset, self.rows, recipe.head_weight, team)
        descriptors = describing.describe_all(model, dataset, team, progress.update)
        if not team.leads:
            return
        groups = describing.group(model, descriptors, plan.sizes[0], cluster)
        model.save(self.run / layout.MODEL)
        layout.write_descriptors(self.run, self.table.add_column(1, "cluster", pa.array(groups)), descriptors)

        progress.begin("evaluate")
        from pipeline.evaluation.scores import evaluate

        scores = evaluate(model, dataset, self.table)
        progress.begin("finish")
        (self.run / layout.METRICS).write_json(
            {
                "format": layout.FORMAT,
                "shapes": len(dataset),
                "groups": len(np.unique(groups)),
                "trained_on": plan.shapes,
                "settings": self.settings_in_effect() | {"workers": team.size, "device": team.device.type},
                "kmeans_device": state.pseudo.device,
                "warnings": warnings(state.history[-1], descriptors, groups, plan),
                "seconds": progress.seconds,
                "scores": scores,
                "epochs": state.history,
            }
        )

    def settings_in_effect(self) -> dict[str, object]:
        plan = self.plan
        chosen = {
            "clusters": plan.sizes[0],
            "epochs": plan.epochs,
            "batch": plan.batch,
            "view_points": plan.points,
            "crop": plan.crop,
        }
        return MethodSettings.within(self.settings).model_dump() | chosen
