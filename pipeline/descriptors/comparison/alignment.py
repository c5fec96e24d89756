"""Moves points onto a surface. A pose is a 4 x 4 matrix that turns, mirrors, scales and shifts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.descriptors.comparison.moments import lengths
from pipeline.descriptors.comparison.surface import Surface

DAMPING = 1e-5
LONGEST_STEP = 0.3


class Round(NamedTuple):
    poses: int  # How many of the best are still in.
    points: int  # How many points judge them.
    worthwhile: float = np.inf  # With no error below this, it is the last.


def poses_of(turns: np.ndarray, scale: float = 1.0) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(turns), 1, 1))
    poses[:, :3, :3] = turns * scale
    return poses


def moved(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    return points @ poses[..., :3, :3].mT + poses[..., None, :3, 3]


def scale_of(pose: np.ndarray) -> float:
    return float(lengths(pose[0, :3]))


def errors(points: np.ndarray, fixed: Surface, poses: np.ndarray) -> np.ndarray:
    """The root-mean-square distance of the points from the surface, under each pose."""
    return _root_mean_square(fixed.offsets(moved(points, poses)))


def align(
    points: np.ndarray, fixed: Surface, poses: np.ndarray, rounds: Sequence[Round], scaling: bool
) -> tuple[np.ndarray, float]:
    """The best pose and its error before the last step, by iterated closest points.

    Every round moves each pose one step and drops the worst, so that many can start.
    """
    for kept, count, worthwhile in rounds:
        poses = poses[:kept]
        placed = moved(points[:count], poses)
        offsets = fixed.offsets(placed)
        error = _root_mean_square(offsets)
        poses = (_steps(placed, offsets, np.ones(offsets.shape[:2]), scaling) @ poses)[np.argsort(error)]
        if error.min() > worthwhile:
            break
    return poses[0], float(error.min())


def settle(points: np.ndarray, fixed: Surface, pose: np.ndarray, steps: int, scaling: bool) -> np.ndarray:
    """Least absolute distance: faces that can coincide do, and the facets of curved ones give way."""
    for _ in range(steps):
        placed = moved(points, pose[None])
        offsets = fixed.offsets(placed)
        distances = lengths(offsets)
        weights = 1 / (distances + 0.02 * distances.mean() + 1e-12)
        pose = _steps(placed, offsets, weights, scaling)[0] @ pose
    return pose


def fit_pairs(points: np.ndarray, targets: np.ndarray, handedness: int, scale: float) -> np.ndarray:
    """The pose of this handedness and scale that best lays each point on its target."""
    centre, target_centre = points.mean(axis=0), targets.mean(axis=0)
    left, _, right = np.linalg.svd((targets - target_centre).T @ (points - centre))
    left[:, 2] *= handedness * np.sign(np.linalg.det(left @ right))
    pose = poses_of((left @ right)[None], scale)[0]
    pose[:3, 3] = target_centre - pose[:3, :3] @ centre
    return pose


def _root_mean_square(offsets: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("kpx,kpx->k", offsets, offsets) / offsets.shape[1])


def _steps(placed: np.ndarray, offsets: np.ndarray, weights: np.ndarray, scaling: bool) -> np.ndarray:
    """One Gauss-Newton step on the distances for each set of points, as a pose."""
    distances = lengths(offsets)
    x, y, z = placed.transpose(2, 0, 1)
    u, v, w = offsets.transpose(2, 0, 1) / (distances + 1e-11)  # Rounding errors point nowhere.
    slopes = np.stack(
        [y * w - z * v, z * u - x * w, x * v - y * u, u, v, w, (x * u + y * v + z * w) * scaling], 1
    )
    weighted = slopes * (weights / weights.sum(axis=1, keepdims=True))[:, None]
    step = -np.linalg.solve(weighted @ slopes.mT + DAMPING * np.eye(7), weighted @ distances[..., None])[
        ..., 0
    ]
    step /= np.maximum(1, lengths(step) / LONGEST_STEP)[:, None]
    half = np.zeros((len(step), 3, 3))
    half[:, [2, 0, 1], [1, 2, 0]] = step[:, :3] / 2
    half -= half.mT
    # Cayley's formula keeps the turn exactly orthogonal.
    poses = poses_of(np.linalg.solve(np.eye(3) - half, np.eye(3) + half) * np.exp(step[:, 6, None, None]))
    poses[:, :3, 3] = step[:, 3:6]
    return poses
