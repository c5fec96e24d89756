"""Iterative closest points (ICP). A pose is a 4 x 4 matrix that rotates, mirrors, scales and shifts."""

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


def poses_of(rotations: np.ndarray, scale: float = 1.0) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(rotations), 1, 1))
    poses[:, :3, :3] = rotations * scale
    return poses


def moved(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    return points @ poses[..., :3, :3].mT + poses[..., None, :3, 3]


def scale_of(pose: np.ndarray) -> float:
    return float(lengths(pose[0, :3]))


def rms_distances(points: np.ndarray, fixed: Surface, poses: np.ndarray) -> np.ndarray:
    """Returns the RMS distance of (n, 3) points from the surface under each of (k, 4, 4) poses."""
    return _root_mean_square(fixed.offsets(moved(points, poses)))


def multistart_icp(
    points: np.ndarray, fixed: Surface, poses: np.ndarray, rounds: Sequence[Round], scaling: bool
) -> tuple[np.ndarray, float]:
    """Runs ICP from (k, 4, 4) poses, and returns the best with its RMS distance before the last step.

    Every round moves each pose one step and drops the worst, so that many can start.
    """
    for kept, count, worthwhile in rounds:
        poses = poses[:kept]
        positions = moved(points[:count], poses)
        offsets = fixed.offsets(positions)
        error = _root_mean_square(offsets)
        poses = (gauss_newton_steps(positions, offsets, np.ones(offsets.shape[:2]), scaling) @ poses)[
            np.argsort(error)
        ]
        if error.min() > worthwhile:
            break
    return poses[0], float(error.min())


def robust_icp(
    points: np.ndarray, fixed: Surface, poses: np.ndarray, steps: int, scaling: bool
) -> np.ndarray:
    """Refines (k, 4, 4) poses by least absolute distance, so flat faces coincide and facets give way."""
    for _ in range(steps):
        positions = moved(points, poses)
        offsets = fixed.offsets(positions)
        distances = lengths(offsets)
        weights = 1 / (distances + 0.02 * distances.mean(axis=1, keepdims=True) + 1e-12)
        poses = gauss_newton_steps(positions, offsets, weights, scaling) @ poses
    return poses


class LinearFit:
    """The distances of points from a surface, each over what it is allowed, as linear in a small step."""

    def __init__(self, points: np.ndarray, offsets: np.ndarray, allowed: np.ndarray, scaling: bool) -> None:
        self._ratios = lengths(offsets) / allowed
        self._slopes = motion_slopes(points, unit(offsets), scaling) / allowed
        self._damping = inertia_of(points) * (0.03 / allowed.max()) ** 2

    def minimax(self, hopeless: float) -> np.ndarray | None:
        """Finds the step that lowers the worst ratio most (Lawson), or None if that stays `hopeless`."""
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
        """Finds the step of least absolute ratios, which a few points that cannot fit do not sway."""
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
    """Finds the pose of this handedness and scale that best lays each of (n, 3) points on its target."""
    centre, target_centre = points.mean(axis=0), targets.mean(axis=0)
    rotation = orthogonal_procrustes((targets - target_centre).T @ (points - centre), handedness)
    pose = poses_of(rotation[None], scale)[0]
    pose[:3, 3] = target_centre - pose[:3, :3] @ centre
    return pose


def _root_mean_square(offsets: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("kpx,kpx->k", offsets, offsets) / offsets.shape[1])


def gauss_newton_steps(
    positions: np.ndarray, offsets: np.ndarray, weights: np.ndarray, scaling: bool
) -> np.ndarray:
    """Takes one Gauss-Newton step on the distances of (k, n, 3) points, and returns (k, 4, 4) poses."""
    distances = lengths(offsets)
    slopes = motion_slopes(
        positions, offsets / (distances[..., None] + 1e-11), scaling
    )  # Rounding points nowhere.
    weighted = slopes * (weights / weights.sum(axis=1, keepdims=True))[:, None]
    normal = weighted @ slopes.mT + DAMPING * inertia_of(positions)
    return _poses_of_steps(-np.linalg.solve(normal, weighted @ distances[..., None])[..., 0])


def motion_slopes(points: np.ndarray, directions: np.ndarray, scaling: bool) -> np.ndarray:
    """Returns the (..., 7, n) Jacobian of motion along `directions` by rotation, shift and scale."""
    x, y, z = (points[..., axis] for axis in range(3))
    u, v, w = (directions[..., axis] for axis in range(3))
    rotating, growing = [y * w - z * v, z * u - x * w, x * v - y * u], (x * u + y * v + z * w) * scaling
    return np.stack([*rotating, u, v, w, growing], axis=-2)


def inertia_of(points: np.ndarray) -> np.ndarray:
    """Weighs a step by how far it moves the points, so that a long bar is free to rotate about its axis."""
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
    # Cayley's formula keeps the rotation exactly orthogonal.
    poses = poses_of(np.linalg.solve(np.eye(3) - half, np.eye(3) + half) * np.exp(step[:, 6, None, None]))
    poses[:, :3, 3] = step[:, 3:6]
    return poses
