"""Moves points onto a surface. A pose is a 4 x 4 matrix that turns, mirrors, scales and shifts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.geometry.procrustes import orthogonal_procrustes
from pipeline.geometry.registration.moments import lengths, unit
from pipeline.geometry.registration.surface import Surface

DAMPING = 1e-5
LONGEST_STEP = 0.3
LAWSON_ITERATIONS, L1_ITERATIONS = 60, 6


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


def settle(points: np.ndarray, fixed: Surface, poses: np.ndarray, steps: int, scaling: bool) -> np.ndarray:
    """Least absolute distance: faces that can coincide do, and the facets of curved ones give way."""
    for _ in range(steps):
        placed = moved(points, poses)
        offsets = fixed.offsets(placed)
        distances = lengths(offsets)
        weights = 1 / (distances + 0.02 * distances.mean(axis=1, keepdims=True) + 1e-12)
        poses = _steps(placed, offsets, weights, scaling) @ poses
    return poses


class LinearFit:
    """The distances of points from a surface, each over what it is allowed, as linear in a small step."""

    def __init__(self, points: np.ndarray, offsets: np.ndarray, allowed: np.ndarray, scaling: bool) -> None:
        self._ratios = lengths(offsets) / allowed
        self._slopes = _slopes(points, unit(offsets), scaling) / allowed
        self._damping = _inertia(points) * (0.03 / allowed.max()) ** 2

    def minimax(self, hopeless: float) -> np.ndarray | None:
        """The step that lowers the worst ratio most, by Lawson's algorithm. None if that stays `hopeless`."""
        weights, best, least = np.ones_like(self._ratios), np.zeros(7), np.inf
        for _ in range(LAWSON_ITERATIONS):
            weights /= weights.sum()
            step, ratios = self._solve(weights)
            # No step does better than the weighted mean, which rises towards the best that can be done.
            if (bound := np.sqrt(weights @ ratios**2)) > hopeless:
                return None
            if ratios.max() < least:
                best, least = step, ratios.max()
            if least < max(0.7, 1.01 * bound):
                break
            weights *= ratios + 1e-9
        return _poses_of_steps(best[None])[0]

    def robust(self) -> np.ndarray:
        """The step of least absolute ratios, which a few points that cannot fit do not sway."""
        ratios = self._ratios
        for _ in range(L1_ITERATIONS):
            weights = 1 / (ratios + 0.3)
            step, ratios = self._solve(weights / weights.sum())
        return _poses_of_steps(step[None])[0]

    def _solve(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weighted = self._slopes * weights
        step = -np.linalg.solve(weighted @ self._slopes.T + self._damping, weighted @ self._ratios)
        return step, np.abs(self._ratios + step @ self._slopes)


def procrustes(points: np.ndarray, targets: np.ndarray, handedness: int, scale: float) -> np.ndarray:
    """The pose of this handedness and scale that best lays each point on its target."""
    centre, target_centre = points.mean(axis=0), targets.mean(axis=0)
    rotation = orthogonal_procrustes((targets - target_centre).T @ (points - centre), handedness)
    pose = poses_of(rotation[None], scale)[0]
    pose[:3, 3] = target_centre - pose[:3, :3] @ centre
    return pose


def _root_mean_square(offsets: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("kpx,kpx->k", offsets, offsets) / offsets.shape[1])


def _steps(placed: np.ndarray, offsets: np.ndarray, weights: np.ndarray, scaling: bool) -> np.ndarray:
    """One Gauss-Newton step on the distances for each set of points, as a pose."""
    distances = lengths(offsets)
    slopes = _slopes(placed, offsets / (distances[..., None] + 1e-11), scaling)  # Rounding points nowhere.
    weighted = slopes * (weights / weights.sum(axis=1, keepdims=True))[:, None]
    normal = weighted @ slopes.mT + DAMPING * _inertia(placed)
    return _poses_of_steps(-np.linalg.solve(normal, weighted @ distances[..., None])[..., 0])


def _slopes(points: np.ndarray, directions: np.ndarray, scaling: bool) -> np.ndarray:
    """(..., 7, n): how fast each point moves in its direction as the shape turns, shifts and grows."""
    x, y, z = (points[..., axis] for axis in range(3))
    u, v, w = (directions[..., axis] for axis in range(3))
    turning, growing = [y * w - z * v, z * u - x * w, x * v - y * u], (x * u + y * v + z * w) * scaling
    return np.stack([*turning, u, v, w, growing], axis=-2)


def _inertia(points: np.ndarray) -> np.ndarray:
    """Weighs a step by how far it moves the points, so that a long bar is free to turn about its axis."""
    spread = points.mT @ points / points.shape[-2]
    inertia = np.zeros((*spread.shape[:-2], 7, 7)) + np.eye(7)
    inertia[..., :3, :3] *= np.trace(spread, axis1=-2, axis2=-1)[..., None, None] + 1e-6
    inertia[..., :3, :3] -= spread
    return inertia


def _poses_of_steps(step: np.ndarray) -> np.ndarray:
    step = step / np.maximum(1, lengths(step) / LONGEST_STEP)[:, None]
    half = np.zeros((len(step), 3, 3))
    half[:, [2, 0, 1], [1, 2, 0]] = step[:, :3] / 2
    half -= half.mT
    # Cayley's formula keeps the turn exactly orthogonal.
    poses = poses_of(np.linalg.solve(np.eye(3) - half, np.eye(3) + half) * np.exp(step[:, 6, None, None]))
    poses[:, :3, 3] = step[:, 3:6]
    return poses
