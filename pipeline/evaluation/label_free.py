"""Scores that need no labels."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from pipeline.clustering.health import agreement, effective_rank
from pipeline.config import MethodSettings
from pipeline.descriptors.model import Model
from pipeline.encoders.views import random_views
from pipeline.evaluation.metrics import fit_groups

# Fixed, and not taken from the settings, so that runs with different settings can be compared.
VIEW_POINTS, VIEW_CROP, VIEW_STRETCH = 256, 0.5, 0.1
GROUPS = 16


def label_free_scores(
    model: Model, points: np.ndarray, normals: np.ndarray, descriptors: np.ndarray
) -> dict[str, float]:
    return {
        "copy_top1": copy_top1(model, points, normals),
        "view_agreement": view_agreement(model, points, normals),
        "effective_rank": effective_rank(descriptors),
    }


def copy_top1(model: Model, points: np.ndarray, normals: np.ndarray) -> float:
    """Half of a shape's points are the original. The other half, turned as `pose` allows, are the copy."""
    half, turns = points.shape[1] // 2, _allowed_turns(model.settings, len(points))
    # A small cloud is stored over and over, and the two halves must still share no point.
    repeats = (points[:, 2:] == points[:, :1]).all(2)
    sizes = np.where(repeats.any(1), repeats.argmax(1) // 2 + 1, half)[:, None]
    shapes, first = np.arange(len(points))[:, None], np.arange(half) % sizes
    originals = model.describe(points[shapes, first], normals[shapes, first])
    copies = model.describe(points[shapes, first + sizes] @ turns, normals[shapes, first + sizes] @ turns)
    return float(((copies @ originals.T).argmax(1) == np.arange(len(points))).mean())


@torch.no_grad()
def view_agreement(model: Model, points: np.ndarray, normals: np.ndarray) -> float:
    """Groups are fitted to one view of each shape; how well do they hold for two others?"""
    shapes = model.posed(points, normals, every_point=True)
    with torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(0)
        views = [
            random_views(shapes, VIEW_POINTS, VIEW_CROP, VIEW_STRETCH, model.settings.pose) for _ in range(3)
        ]
    fitted, first, second = (model.readout(*model.network(view)).cpu().numpy() for view in views)
    groups = fit_groups(fitted, max(2, min(GROUPS, len(points) // 4)))
    placed = groups.predict(first), groups.predict(second)
    # A collapsed model would otherwise agree with itself perfectly.
    return agreement(*placed)[1] if all(np.ptp(labels) for labels in placed) else 0.0


def _allowed_turns(settings: MethodSettings, count: int) -> np.ndarray:
    random = np.random.default_rng(0)
    if settings.pose == "any":
        turns = Rotation.random(count, rng=random)
    else:
        angles = random.uniform(0, 2 * np.pi, (count, 1)) * (settings.pose == "upright")
        turns = Rotation.from_rotvec(angles * np.eye(3)["xyz".index(settings.up)])
    return turns.as_matrix().astype(np.float32)
