"""What every training worker does, from the shards to the scores. Needs neither Ray nor MLflow."""

import numpy as np
import pyarrow as pa

from pipeline.clustering.messages import ClusterStep
from pipeline.descriptors import metrics_file
from pipeline.descriptors import run as layout
from pipeline.descriptors.atlas import ENCODED
from pipeline.descriptors.model import Model
from pipeline.evaluation.copies import Copies
from pipeline.evaluation.correspondence import correspondence_scores
from pipeline.evaluation.protocol import Protocol
from pipeline.evaluation.scores import evaluate
from pipeline.evaluation.untrained import untrained_like
from pipeline.runtime.assignment import CHECKPOINT, Assignment
from pipeline.runtime.progress import ProgressFile
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.operators import SITES
from pipeline.shapes.spreadsheet import write_csv
from pipeline.shapes.store import REJECTED
from pipeline.storage import Location
from pipeline.training import describing
from pipeline.training.acceleration import Acceleration
from pipeline.training.correspondence import Correspondence
from pipeline.training.diagnosis import warnings
from pipeline.training.loop import Trainer
from pipeline.training.recipes import RECIPES, Recipe
from pipeline.training.resident import load_shapes
from pipeline.training.team import Team


def carry_out(assignment: Assignment, team: Team, cluster: ClusterStep) -> None:
    """Train, describe, group and score. `metrics.json` is written last, and marks the run as trained."""
    run, dataset, table, plan = assignment.run, assignment.dataset, assignment.table, assignment.plan
    progress = ProgressFile(run if team.leads else None)
    model = Model(assignment.method, dataset.settings, plan.landmarks).to(team.device)

    progress.begin("load")
    recipe = _recipe(assignment, model, team.share(plan.shapes))
    progress.begin("train", plan.epochs * plan.steps)
    acceleration = Acceleration.of(recipe, team.device, assignment.settings.accelerate)
    state = Trainer(
        recipe,
        team,
        cluster,
        run / CHECKPOINT,
        assignment.settings.checkpoint_seconds,
        lambda state, steps_done: progress.update(steps_done, state.history),
        acceleration,
    ).train()
    assert state.pseudo is not None

    progress.begin("describe", len(team.share(len(dataset))))
    describing.fit_bag(model.eval(), dataset, assignment.rows, cluster, team)
    known = describing.fit_readout(model, dataset, assignment.rows, recipe.head_weight, team)
    protocol = Protocol.of(dataset, table)
    descriptors, known = describing.describe_all(model, dataset, team, progress.update, known, protocol.rows)
    if not team.leads:
        return
    groups = describing.group(model, descriptors, plan.sizes[0], cluster)
    model.save(run / layout.MODEL)
    layout.write_descriptors(run, table.add_column(1, "cluster", pa.array(groups)), descriptors)

    progress.begin("evaluate")
    if isinstance(recipe, Correspondence):
        scores, unscored = correspondence_scores(model, dataset, table)
    else:
        copies = Copies(dataset)
        protocol = protocol.without_repeats(copies, assignment.rows)
        untrained = untrained_like(model, dataset, assignment.rows, cluster, len(protocol.queries) > 0)
        scores = evaluate({"trained": (model, known), "untrained": untrained}, dataset, protocol, copies)
        unscored = protocol.warnings
    progress.begin("finish")
    # The encoder's part alone, since an atlas tells shapes apart even if training has collapsed.
    diagnosed = warnings(state.history[-1], descriptors[:, :ENCODED], groups, plan, len(model.centroids))
    (run / layout.METRICS).write_json(
        {
            "format": metrics_file.FORMAT,
            "shapes": len(dataset),
            "groups": len(np.unique(groups)),
            "trained_on": plan.shapes,
            "settings": assignment.settings_in_effect() | {"workers": team.size, "device": team.device.type},
            "kmeans_device": state.pseudo.device,
            "acceleration": acceleration.in_effect,
            "warnings": acceleration.warnings + diagnosed + _report_left_out(run, dataset) + unscored,
            "seconds": progress.seconds,
            "scores": scores,
            "epochs": state.history,
        }
    )


def _recipe(assignment: Assignment, model: Model, mine: np.ndarray) -> Recipe:
    dataset, rows, settings, plan = assignment.dataset, assignment.rows, assignment.method, assignment.plan
    if settings.recipe == "correspondence":
        return Correspondence(model.network, load_shapes(model, dataset, rows, SITES), settings, plan, mine)
    shapes = load_shapes(model, dataset, rows[mine], plan.points)
    return RECIPES[settings.recipe](model.network, shapes, settings, plan)


def _report_left_out(run: Location, dataset: Dataset) -> list[str]:
    if not (reasons := dataset.left_out):
        return []
    write_csv(run / REJECTED, ["id", "reason"], reasons.items())
    return [f"The encoder cannot read {len(reasons):,} of the shapes: {REJECTED} in the run says why."]
