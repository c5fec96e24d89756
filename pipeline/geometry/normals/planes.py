"""Flat faces, found by RANSAC at the precision of the coordinates."""

from itertools import combinations

import numpy as np
from scipy.spatial import cKDTree

from pipeline.geometry.normals.views import unit

SEEDS, NEIGHBOURS, COMPANIONS = 256, 20, 8
PAIRS = np.array(list(combinations(range(1, 7), 2))).T  # Of a seed's neighbours, to span a plane with it.
# The points that prove a plane, round by round. Small faces show once the large ones are gone.
PROOFS = (7, 5, 5)
# Tolerances, in radii. Up to `EXACT`, a few points are not coplanar by chance.
FINEST, EXACT, LOOSEST = 1e-6, 1e-5, 3e-4


def on_planes(points: np.ndarray, step: float) -> np.ndarray:
    """Returns the normal of each point on a flat face, and zeros for the others. `step` is the rounding."""
    normals, tolerance = np.zeros_like(points), None
    for proof in PROOFS:
        if len(left := np.flatnonzero(~normals.any(axis=1))) <= COMPANIONS:
            break
        nearest, guesses, gaps = _local_planes(points[left], proof)
        tolerance = tolerance or max(float(np.clip(16 * np.quantile(gaps, 0.02), FINEST, LOOSEST)), step)
        found = np.zeros((len(left), 3))
        for seed in np.argsort(gaps)[: np.count_nonzero(gaps < tolerance)]:
            if not found[seed].any():
                _grow(points[left], found, nearest[seed], guesses[seed], tolerance, proof)
        if tolerance > EXACT:
            _drop_strays(points[left], found)
        normals[left] = found
        if not found.any():
            break
    return normals


def rounding_step(points: np.ndarray) -> float:
    """Finds the spacing of a lattice that the points were rounded to. A coarse one makes planes by chance."""
    distances = np.unique(cKDTree(points, balanced_tree=False).query(points[:SEEDS], [2])[0])
    # A lattice that has been rotated still shows in how few distances there are between neighbours.
    if np.count_nonzero(np.diff(distances) > FINEST) < min(len(points), SEEDS) / 3:
        return np.inf
    steps = np.diff(np.sort(points, axis=0), axis=0)
    return float(steps[steps > 0].min())


def _local_planes(points: np.ndarray, proof: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each seed's neighbours, its best plane's normal, and how near `proof` of them lie to that."""
    nearest = cKDTree(points, balanced_tree=False).query(points[:SEEDS], min(NEIGHBOURS, len(points)))[1]
    offsets = points[nearest] - points[:SEEDS, None]
    spans = np.cross(offsets[:, PAIRS[0]], offsets[:, PAIRS[1]])
    guesses = unit(spans)
    gaps = np.partition(np.abs(guesses @ offsets.mT), proof - 1, axis=2)[..., proof - 1]
    gaps[np.abs(spans).max(axis=2) < FINEST**2] = 1
    return nearest, guesses[np.arange(len(gaps)), gaps.argmin(axis=1)], gaps.min(axis=1)


def _grow(
    points: np.ndarray, found: np.ndarray, near: np.ndarray, normal: np.ndarray, tolerance: float, proof: int
) -> None:
    """Extends a plane through `near[0]` over all points, and enters it in `found` if it is a face."""
    inliers = near[np.abs((points[near] - points[near[0]]) @ normal) < tolerance]
    for _ in range(2):
        centre = points[inliers].mean(axis=0)
        offsets = points[inliers] - centre
        variances, axes = np.linalg.eigh(offsets.T @ offsets / len(inliers))
        distances = np.abs(points @ axes[:, 0] - centre @ axes[:, 0])
        if len(inliers := np.flatnonzero(distances < tolerance)) < proof:
            return
    proven = tolerance <= EXACT or len(inliers) >= 2 * PROOFS[-1]
    # A plane that cuts or touches a curved surface has as many points just beside it as on it.
    stands_out = np.count_nonzero(distances < 10 * tolerance) <= 1.5 * len(inliers)
    if proven and stands_out and variances[1] > (20 * tolerance) ** 2:
        found[inliers[~found[inliers].any(axis=1)]] = axes[:, 0]


def _drop_strays(points: np.ndarray, found: np.ndarray) -> None:
    """Drops the points that a plane caught from surfaces that it cuts. They have few neighbours on it."""
    on = np.flatnonzero(found.any(axis=1))
    nearest = cKDTree(points, balanced_tree=False).query(points[on], COMPANIONS)[1]
    alike = np.abs(np.einsum("nkx,nx->nk", found[nearest], found[on])) > 0.99
    found[on[alike.mean(axis=1) < 0.5]] = 0
