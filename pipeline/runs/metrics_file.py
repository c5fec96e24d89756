"""Reads `metrics.json` in this release's terms, whichever release wrote it."""

from typing import Any

from pipeline.errors import require_format
from pipeline.storage import Location

FORMAT = 2
# Format 1 gave these names to scores that were measured another way.
RENAMED = {
    "group_accuracy": "kmeans_accuracy",
    "group_nmi": "kmeans_nmi",
    "group_ami": "kmeans_ami",
    "copy_top1": "copy_top1_same_row",
}
WITHOUT_ATLAS = ("map_encoder", "svm", "nearest_neighbour", "view_agreement")
EARLIER_SCORES = (
    "An earlier release scored this run. It did not score the run's own groups, gave the untrained encoder "
    "no atlas, and scored test shapes that repeat a training shape. `shapecluster evaluate` scores it anew."
)


def read_metrics(file: Location) -> dict[str, Any]:
    metrics = file.read_record()
    require_format(metrics.get("format"), FORMAT, str(file))
    if not has_earlier_scores(metrics):
        return metrics
    scores = {}
    for name, score in metrics["scores"].items():
        # Beside a model with an atlas, a baseline without one would credit the atlas's gain to training.
        comparable = name in WITHOUT_ATLAS or not metrics["settings"].get("atlas")
        scores[RENAMED.get(name, name)] = score if comparable else {"trained": score["trained"]}
    return metrics | {"scores": scores, "warnings": [*metrics["warnings"], EARLIER_SCORES]}


def has_earlier_scores(metrics: dict[str, Any]) -> bool:
    """Tells whether the run was scored by an earlier protocol. That of correspondence has not changed."""
    return metrics["format"] < 2 and metrics["settings"]["recipe"] != "correspondence"
