"""What every training worker does, from the shards to the scores. It needs neither Ray nor MLflow."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pipeline.clustering.messages import ClusterStep
from pipeline.evaluation.protocol import Protocol
from pipeline.evaluation.untrained import fit_norms
from pipeline.formats.dataset_files import REJECTED
from pipeline.formats.spreadsheet import write_csv
from pipeline.models.atlas import ENCODED
from pipeline.models.features import Known
from pipeline.models.model import Model
from pipeline.runs import layout, metrics_file
from pipeline.runs.progress import ProgressFile
from pipeline.runs.run import write_descriptors
from pipeline.tasks.run_spec import RunSpec
from pipeline.training import describing, diagnosis
from pipeline.training.acceleration import Acceleration
from pipeline.training.checkpoint import Metrics
from pipeline.training.loop import Trainer
from pipeline.training.process_group import ProcessGroup
from pipeline.training.teachers import teaching_of


@dataclass
class _Training:
    """What training leaves beside the weights. The defaults are those of `epochs=0`."""

    history: list[Metrics] = field(default_factory=list)
    acceleration: Acceleration = field(default_factory=Acceleration)
    kmeans_device: str = "cpu"


def run_job(spec: RunSpec, process_group: ProcessGroup, cluster: ClusterStep) -> None:
    """Trains, describes, groups and scores. `metrics.json` is written last, and marks the run as trained."""
    progress = ProgressFile(spec.run if process_group.is_main_process else None)
    model = _initial_model(spec).to(process_group.device)
    training = _train(spec, model, process_group, cluster, progress) if spec.plan.epochs else _Training()

    progress.begin("describe", len(process_group.share(len(spec.dataset))))
    known: Known = {}
    keeps_initial_model = spec.plan.init and not spec.plan.epochs
    if not keeps_initial_model:
        if not spec.plan.epochs:
            fit_norms(model, spec.dataset, spec.rows)
        describing.fit_bag(model.eval(), spec.dataset, spec.rows, cluster, process_group)
        known = describing.fit_readout(
            model, spec.dataset, spec.rows, spec.task.head_weight(spec.plan), process_group
        )
    scored = Protocol.of(spec.dataset, spec.table).rows
    descriptors, known = describing.describe_all(
        model, spec.dataset, process_group, progress.update, known, scored
    )
    if not process_group.is_main_process:
        return
    groups = describing.group(model, descriptors, spec.plan, cluster)
    model.save(spec.run / layout.MODEL)
    write_descriptors(spec.run, spec.table.add_column(1, "cluster", pa.array(groups)), descriptors)

    progress.begin("evaluate")
    scores, unscored = spec.task.scores(model, spec.dataset, spec.table, spec.rows, cluster, known)
    progress.begin("finish")
    (spec.run / layout.METRICS).write_json(
        {
            "format": metrics_file.FORMAT,
            "shapes": len(spec.dataset),
            "groups": len(np.unique(groups)),
            "trained_on": spec.plan.shapes,
            "settings": spec.plan.in_effect
            | {"workers": process_group.size, "device": process_group.device.type},
            "kmeans_device": training.kmeans_device,
            "acceleration": training.acceleration.in_effect,
            "warnings": _warnings(spec, training, descriptors, groups, len(model.centroids)) + unscored,
            "seconds": progress.seconds,
            "scores": scores,
            "epochs": training.history,
        }
    )


def _initial_model(spec: RunSpec) -> Model:
    """A warm start takes only the network, since the readout and the atlas are fitted after training."""
    model = Model(spec.plan, spec.dataset.settings)
    if spec.initial_weights:
        model.load_weights(spec.initial_weights, str(spec.plan.init), only_network=spec.plan.epochs > 0)
    return model


def _train(
    spec: RunSpec, model: Model, process_group: ProcessGroup, cluster: ClusterStep, progress: ProgressFile
) -> _Training:
    plan = spec.plan
    progress.begin("load")
    recipe = spec.task.recipe(model, plan, spec.dataset, spec.rows, process_group.share(plan.shapes))
    teaching = teaching_of(plan, spec.dataset, spec.rows, process_group)
    progress.begin("train", plan.epochs * plan.steps)
    acceleration = Acceleration.of(recipe, process_group.device, spec.settings.accelerate)
    state = Trainer(
        recipe,
        process_group,
        cluster,
        spec.run / layout.CHECKPOINT,
        spec.settings.checkpoint_seconds,
        lambda state, steps_done: progress.update(steps_done, state.history),
        acceleration,
        teaching,
    ).train()
    assert state.pseudo is not None
    return _Training(state.history, acceleration, state.pseudo.device)


def _warnings(
    spec: RunSpec, training: _Training, descriptors: np.ndarray, groups: np.ndarray, centroids: int
) -> list[str]:
    found, plan, enough = list(training.acceleration.warnings), spec.plan, spec.task.enough_shapes
    if training.history:
        # The encoder's part alone is looked at, since an atlas tells shapes apart even after a collapse.
        found += diagnosis.warnings(training.history[-1], descriptors[:, :ENCODED], groups, plan, centroids)
        if plan.shapes < enough:
            found.append(
                f"Only {plan.shapes} distinct shapes were trained on; learning needs about {enough}."
            )
    if reasons := spec.dataset.left_out:
        write_csv(spec.run / REJECTED, ["id", "reason"], reasons.items())
        found.append(
            f"The encoder cannot read {len(reasons):,} of the shapes: {REJECTED} in the run says why."
        )
    return found
