"""Lays one part over another as an engineer would: so that the faces they share coincide.

Search aligns by least squares, which spreads a difference over the whole part.
Here the difference should stay where it is.
"""

from itertools import product

import numpy as np

from pipeline.geometry.registration.icp import Round, moved, multistart_icp, poses_of, robust_icp, scale_of
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.starts import EQUAL_EXTENTS, likely_rotations
from pipeline.geometry.registration.surface import Surface

ROTATIONS = 16
TRIALS = ((96, 2, 12), (192, 4, 3), (768, 4, 1))  # The points used, the steps taken, and the poses kept.
LEANING_SHARE = 0.08  # Two round parts that touch along a line have less than this share in common.
ENDS = np.array(list(product((0, 1), repeat=3)))


def best_pose(moving: Surface, fixed: Surface, scaling: bool) -> np.ndarray:
    """Returns the 4 x 4 pose from `moving`'s frame to `fixed`'s. It keeps sizes unless `scaling` is set."""
    scale = 1.0 if scaling else moving.radius / fixed.radius
    if scale > 1:  # The points of the smaller part may all find a place on the larger, but not the reverse.
        return np.linalg.inv(best_pose(fixed, moving, scaling))
    points = moving.sample[0]
    poses = poses_of(likely_rotations(moving, fixed, 1)[:ROTATIONS], scale)
    least_squares = multistart_icp(points, fixed, poses, [Round(ROTATIONS, 96)] * 4, scaling)[0]
    poses = np.concatenate([least_squares[None], poses, _flush(poses[:8], moving, fixed)])
    for count, steps, kept in TRIALS:
        poses = robust_icp(points[:count], fixed, poses, steps, scaling)
        # The roots favour a pose in which many distances are zero.
        misfits = np.sqrt(_distances(poses, moving, fixed, count)).sum(axis=1)
        poses = poses[np.argsort(misfits, kind="stable")[:kept]]
    return _coaxial(poses[0], moving, fixed)


def at_true_size(pose: np.ndarray, moving: Surface, fixed: Surface) -> np.ndarray:
    """Takes the change of size out of a pose, about the centre of `moving`."""
    return pose @ poses_of(np.eye(3)[None], moving.radius / fixed.radius / scale_of(pose))[0]


def _coaxial(pose: np.ndarray, moving: Surface, fixed: Surface) -> np.ndarray:
    """Puts round parts on one axis if they only lean on each other, as two diameters would."""
    steps = np.diff(np.log(fixed.moments.extents))
    if steps.min() > EQUAL_EXTENTS:
        return pose
    axis, coaxial = fixed.moments.axes[:, 2 if steps[0] < steps[1] else 0], pose.copy()
    coaxial[:3, 3] = axis * (axis @ pose[:3, 3])
    before, after = _distances(np.stack([pose, coaxial]), moving, fixed, 512)
    near = 0.01 * before.max()
    is_little_lost = np.mean(after <= near) > np.mean(before <= near) - LEANING_SHARE
    return coaxial if is_little_lost and after.max() < 0.8 * before.max() else pose


def _flush(poses: np.ndarray, moving: Surface, fixed: Surface) -> np.ndarray:
    """Shifts each pose into every corner of the fixed part's box, so that the heads of two screws meet."""
    axes = fixed.moments.axes
    own, others = moved(moving.sample[0], poses) @ axes, fixed.sample[0] @ axes
    low, high = others.min(0) - own.min(1), others.max(0) - own.max(1)
    shifted = poses[:, None].repeat(len(ENDS), axis=1)
    shifted[..., :3, 3] += np.where(ENDS, high[:, None], low[:, None]) @ axes.T
    return shifted.reshape(-1, 4, 4)


def _distances(poses: np.ndarray, moving: Surface, fixed: Surface, count: int) -> np.ndarray:
    """Returns (poses, 2 * count) distances, from points of each surface to the other."""
    there = lengths(fixed.offsets(moved(moving.sample[0][:count], poses)))
    back = lengths(moving.offsets(moved(fixed.sample[0][:count], np.linalg.inv(poses))))
    return np.hstack([there, back * lengths(poses[:, 0, :3])[:, None]])
