"""Brings the `run.json` of an earlier release up to date as it is read.

Format 1 stored no plan, so the rules by which 0.3.0 planned are written out here. They must never change.
"""

import math
from typing import Any

import safetensors.numpy

from pipeline.models.record import settings_of_format_2
from pipeline.runs.layout import CHECKPOINT, METRICS
from pipeline.storage import DamagedFile, Location

DEFAULTS = {
    "encoder": "pointnet",
    "recipe": "prototypes",
    "clusterer": "kmeans",
    "pose": "any",
    "up": "z",
    "learning_rate": 0.005,
    "stretch": 0.25,
    "seed": 0,
}
STEP_SHARES = {"cloud": 1, "surface": 1 / 3, "graph": 0.4}


def from_format_1(stored: dict[str, Any], run: Location) -> dict[str, Any]:
    """Returns the fields of a `RunRecord`, from a `run.json` of format 1 and the run's other files."""
    given = {
        key: value for key, value in stored["settings"].items() if value not in (None, DEFAULTS.get(key))
    }
    shapes, domain = _shapes_and_domain(run)
    if given.get("recipe") == "correspondence":
        settled = {"encoder": "diffusion", "domain": "surface"}
    else:
        settled = {"domain": stored.get("domain") or given.get("domain") or domain}
    settings = settings_of_format_2(DEFAULTS | given | settled, stored.get("landmarks", 0))
    if settled["domain"] == "graph":  # These two were recorded whether or not they were given.
        del given["encoder"], given["domain"]
    relative = (
        [] if stored["dataset_inside"] or not stored.get("way_to_dataset") else [stored["way_to_dataset"]]
    )
    kept = ("fingerprint", "left_out", "trained_on", "mlflow_run")
    return (
        {"left_out": {}}
        | {key: stored[key] for key in kept if key in stored}
        | {
            "dataset": [*relative, stored["dataset"]],
            "given": given,
            "plan": settings | _schedule(settings, shapes),
        }
    )


def _shapes_and_domain(run: Location) -> tuple[int, str]:
    """Recovers the number of training shapes and the domain from the metrics or the checkpoint.

    Format 1 did not record the number, and before 0.3.0 it did not record the domain either.
    """
    if (run / METRICS).exists():
        metrics = (run / METRICS).read_json()
        return metrics["trained_on"], metrics["settings"].get("domain") or "cloud"
    try:
        tensors = safetensors.numpy.load((run / CHECKPOINT).read_bytes())
    except safetensors.SafetensorError as error:
        raise DamagedFile(
            f"{run / CHECKPOINT} is damaged ({error}). Delete it to train from the start."
        ) from None
    first = tensors.get("weights/network.encoder.first.layers.0.linear.weight")
    reads_heat_signatures = first is not None and first.shape[1] == 16
    return len(tensors["labels/0"]), "surface" if reads_heat_signatures else "cloud"


def _schedule(settings: dict[str, Any], shapes: int) -> dict[str, Any]:
    if settings["recipe"] == "correspondence":
        batch = settings.get("batch", 2)
        steps, epochs = math.ceil(600 / batch), 6
    else:
        batch = settings.get("batch", min(64, max(shapes, 8)))
        steps = max(math.ceil(shapes / batch), 10)
        budget = min(10 * shapes, max(500, (20 if settings["atlas"] else 29) * math.sqrt(shapes)))
        epochs = max(round(budget * STEP_SHARES[settings["domain"]] / steps), 6)
    counts = _cluster_counts(settings, shapes)
    return {
        "shapes": shapes,
        "batch": batch,
        "steps": steps,
        "epochs": settings.get("epochs", epochs),
        "cluster_counts": counts,
    }


def _cluster_counts(settings: dict[str, Any], shapes: int) -> list[int]:
    if settings["clusterer"] == "pic":
        return [settings.get("clusters", max(2, min(shapes // 4, 4096)))]
    tight = (settings["domain"], settings["recipe"]) == ("surface", "prototypes")
    usual = max(2, round(math.sqrt(shapes) / (1 if tight else 2)), min(8, shapes // 6))
    if settings["recipe"] == "deepcluster":
        return [settings.get("clusters", max(2, min(3 * usual, shapes // 4)))]
    k = settings.get("clusters", usual)
    coarse, fine = max(k // 3, min(k, 8)), max(k, min(3 * k, shapes // 2))
    return list(dict.fromkeys((k, fine) if tight else (k, coarse, fine)))
