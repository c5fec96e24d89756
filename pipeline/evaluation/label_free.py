"""Scores that need no labels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from pipeline.clustering.health import agreement, effective_rank
from pipeline.config import MethodSettings
from pipeline.evaluation.metrics import fit_groups
from pipeline.geometry.operators import MEASURED, Shapes
from pipeline.geometry.types import Geometry
from pipeline.models.encoders.batch import Batch
from pipeline.models.model import Model
from pipeline.models.settings import Resolved

# Fixed, and not taken from the settings, so that runs with different settings can be compared.
VIEW_POINTS, VIEW_CROP, VIEW_STRETCH = 256, 0.5, 0.1
GROUPS = 16
SHAPES_AT_ONCE = 100


@dataclass
class Probes:
    """The shapes that are scored, as a model with these settings reads them."""

    shapes: Shapes
    settings: Resolved

    @cached_property
    def halves(self) -> tuple[Shapes, Shapes]:
        """Half of each shape's points, and the other half rotated as `pose` allows."""
        points, normals = self.shapes.points, self.shapes.normals
        half, rotations = points.shape[1] // 2, _allowed_rotations(self.settings, len(points))
        # A small cloud is stored over and over, and the two halves must still share no point.
        repeats = (points[:, 2:] == points[:, :1]).all(2)
        sizes = np.where(repeats.any(1), repeats.argmax(1) // 2 + 1, half)[:, None]
        shapes, first = np.arange(len(points))[:, None], np.arange(half) % sizes
        second = points[shapes, first + sizes] @ rotations, normals[shapes, first + sizes] @ rotations
        return self._input(points[shapes, first], normals[shapes, first]), self._input(*second)

    def _input(self, points: np.ndarray, normals: np.ndarray) -> Shapes:
        clouds = [Geometry(own, normals=facing) for own, facing in zip(points, normals)]
        return Shapes(
            points, normals, [MEASURED.solve(each, each) for each in clouds if self.settings.measured]
        )


def label_free_scores(
    model: Model, probes: Probes, descriptors: np.ndarray, are_copies: Callable[[int, int], bool]
) -> dict[str, float]:
    """Scores a model without labels. `are_copies` takes the indices of two of the probes."""
    with seeded(model.device):
        agreed = _view_agreement(*_described_views(model, probes.shapes, 3))
    scores = {"view_agreement": agreed, "effective_rank": effective_rank(descriptors)}
    # A graph is neither sampled nor posed, and other operators cannot be had from half a cloud.
    if not model.modality.has_points or not set(model.operators) <= {MEASURED}:
        return scores
    originals, copies = map(model.describe, probes.halves)
    nearest = (copies @ originals.T).argmax(1).tolist()
    hits = [found == own or are_copies(own, found) for own, found in enumerate(nearest)]
    return {"copy_top1": float(np.mean(hits))} | scores


@contextmanager
def seeded(device: torch.device) -> Iterator[None]:
    """Inside, torch draws the same numbers every time. Its random state is put back afterwards."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(0)
        yield


def views_of(batch: Batch) -> Batch:
    return batch.views(min(VIEW_POINTS, batch.point_count), VIEW_CROP, VIEW_STRETCH)


@torch.no_grad()
def _described_views(model: Model, shapes: Shapes, count: int) -> list[np.ndarray]:
    """Returns `count` arrays, each with the descriptors of one random view of every shape."""
    batch = model.batch(shapes)
    parts = [batch[at : at + SHAPES_AT_ONCE] for at in range(0, len(shapes), SHAPES_AT_ONCE)]
    return [
        torch.cat([model.readout(*model.network(views_of(part))) for part in parts]).cpu().numpy()
        for _ in range(count)
    ]


def _view_agreement(fitted: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Fits groups to one view of each shape, and measures how well they agree on two other views."""
    groups = fit_groups(fitted, max(2, min(GROUPS, len(fitted) // 4)))
    assigned = groups.predict(first), groups.predict(second)
    # A collapsed model would otherwise agree with itself perfectly.
    return agreement(*assigned)[1] if all(np.ptp(labels) for labels in assigned) else 0.0


def _allowed_rotations(settings: MethodSettings, count: int) -> np.ndarray:
    random = np.random.default_rng(0)
    if settings.pose == "any":
        rotations = Rotation.random(count, rng=random)
    else:
        angles = random.uniform(0, 2 * np.pi, (count, 1)) * (settings.pose == "upright")
        rotations = Rotation.from_rotvec(angles * np.eye(3)["xyz".index(settings.up)])
    return rotations.as_matrix().astype(np.float32)
