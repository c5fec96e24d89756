"""Lays one part over another as an engineer would: so that the faces they share coincide.

Search aligns by least squares, which spreads a difference over the whole part.
Here the difference should stay where it is.
"""

from itertools import product

import numpy as np

from pipeline.geometry.registration.icp import Round, moved, multistart_icp, poses_of, robust_icp, scale_of
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.starts import likely_rotations
from pipeline.geometry.registration.surface import Surface

ROTATIONS = 16
TRIALS = ((96, 2, 12), (192, 4, 3), (768, 4, 1))  # The points used, the steps taken, and the poses kept.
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
        poses = poses[np.argsort(_misfits(poses, moving, fixed, count), kind="stable")[:kept]]
    return poses[0]


def at_true_size(pose: np.ndarray, moving: Surface, fixed: Surface) -> np.ndarray:
    """Takes the change of size out of a pose, about the centre of `moving`."""
    return pose @ poses_of(np.eye(3)[None], moving.radius / fixed.radius / scale_of(pose))[0]


def _flush(poses: np.ndarray, moving: Surface, fixed: Surface) -> np.ndarray:
    """Shifts each pose into every corner of the fixed part's box, so that the heads of two screws meet."""
    axes = fixed.moments.axes
    own, others = moved(moving.sample[0], poses) @ axes, fixed.sample[0] @ axes
    low, high = others.min(0) - own.min(1), others.max(0) - own.max(1)
    shifted = poses[:, None].repeat(len(ENDS), axis=1)
    shifted[..., :3, 3] += np.where(ENDS, high[:, None], low[:, None]) @ axes.T
    return shifted.reshape(-1, 4, 4)


def _misfits(poses: np.ndarray, moving: Surface, fixed: Surface, count: int) -> np.ndarray:
    """Sums the roots of the distances both ways, which favours a pose in which many are zero."""
    there = lengths(fixed.offsets(moved(moving.sample[0][:count], poses)))
    back = lengths(moving.offsets(moved(fixed.sample[0][:count], np.linalg.inv(poses))))
    return np.sqrt(there).sum(axis=1) + np.sqrt(back * lengths(poses[:, 0, :3])[:, None]).sum(axis=1)
