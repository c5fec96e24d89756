"""The poses in which one shape may be a copy of another, each chosen from how the earlier ones failed.

A nearly symmetric part fits almost as well in the wrong pose as in the right one. So the points that did not
fit become witnesses, and the next pose is one that suits them better.
"""

from functools import cached_property

import numpy as np

from pipeline.geometry.registration.allowance import Allowance, have_same_facets
from pipeline.geometry.registration.hausdorff import Misfit
from pipeline.geometry.registration.icp import (
    Round,
    moved,
    multistart_icp,
    poses_of,
    rms_distances,
    robust_icp,
)
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.starts import SAME_ROTATION, corner_spins, every_spin, likely_rotations
from pipeline.geometry.registration.surface import Surface

# These three are in radii.
SAME_POSITION = 0.01  # How far other facets move the centre and the second moments.
UNLIKE = 0.05  # A typical distance beyond the tolerance that no misplaced feature explains.
SPIN_ERROR = 0.02  # How far half a degree may move a point.
MISPLACED_SHARE = 0.3  # A feature in the wrong position is less of the surface than this.
RETRIES, SYMMETRIES = 6, 12
JUDGES = 64  # How many points of the surface rank the poses.


class Proposals:
    def __init__(self, allowance: Allowance, handedness: int, scaling: bool) -> None:
        self.allowance, self.moving, self.fixed = allowance, allowance.own, allowance.other
        self.handedness, self.scaling = handedness, scaling
        self._misfits: list[Misfit] = []

    def as_saved(self) -> np.ndarray | None:
        """Two exports of one model mostly share their coordinates, which then give the pose exactly."""
        if self.scaling or self.handedness < 0:
            return None
        pose = np.linalg.inv(self.fixed.to_mm) @ self.moving.to_mm
        rotated = np.abs(self.moving.moments.covariance - self.fixed.moments.covariance).max()
        return pose if max(lengths(pose[:3, 3]), rotated) < SAME_POSITION else None

    def first(self) -> np.ndarray | None:
        """Proposes the first pose. Moments align a copy exactly, but its round facets may be out of step."""
        fixed, points, starts = self.fixed, self.moving.sample[0], self._starts
        distances = lengths(fixed.offsets(moved(points[:JUDGES], starts[0])))
        if distances.max() <= self.allowance.least:
            return starts[0]
        spins = poses_of(corner_spins(self.moving, fixed, self.handedness), self.allowance.scale)
        others = _suiting(
            points[np.argsort(-distances)[:8]], fixed, np.concatenate([starts[1:], spins]), np.inf
        )
        poses = np.concatenate([starts[:1], others])
        error = rms_distances(points[:JUDGES], fixed, poses)
        if error.min() < 0.1 * fixed.moments.extents[0]:
            return poses[error.argmin()]
        unlike = UNLIKE + self.allowance.most
        rounds = [Round(32, 24), Round(6, 64), Round(2, 128, unlike), Round(1, 128)]
        pose, least = multistart_icp(points, fixed, starts, rounds, self.scaling)
        return pose if least <= unlike else None

    def after(self, misfit: Misfit) -> np.ndarray | None:
        if self._misfits and misfit.share > MISPLACED_SHARE:
            return None
        self._misfits.append(misfit)
        return self._equally_good() if misfit.subtle else self._suiting_witnesses()

    def _equally_good(self) -> np.ndarray | None:
        """Proposes another symmetry of the part, as a subtle witness cannot tell poses apart."""
        points, known = self.moving.sample[0][:JUDGES], np.array([misfit.pose for misfit in self._misfits])
        traces = np.einsum("sij,kij->sk", self._starts[:, :3, :3], known[:, :3, :3]) / self.allowance.scale**2
        poses = self._starts[(traces < SAME_ROTATION).all(axis=1)][:4]
        # The same facets fit best in the right pose, so then there is little to retry.
        tries, worse = (2, 1.3) if have_same_facets(self.moving, self.fixed) else (SYMMETRIES, 3)
        if len(poses) == 0 or len(known) >= tries:
            return None
        poses = np.concatenate([known[:1], robust_icp(points, self.fixed, poses, 2, self.scaling)])
        first, *others = rms_distances(points, self.fixed, poses)
        return poses[1 + np.argmin(others)] if min(others) < worse * first else None

    def _suiting_witnesses(self) -> np.ndarray | None:
        plain = [misfit for misfit in reversed(self._misfits) if not misfit.subtle]
        if len(plain) >= RETRIES:
            return None
        on_fixed = plain[0].on_fixed
        witnesses = np.concatenate([misfit.witnesses for misfit in plain if misfit.on_fixed == on_fixed])
        own, other, poses = self.moving, self.fixed, np.concatenate([plain[0].pose[None], self._more_starts])
        if on_fixed:
            own, other, poses = other, own, np.linalg.inv(poses)
        hopeful = _suiting(witnesses, other, poses[1:], self.allowance.most + SPIN_ERROR)
        if len(hopeful) == 0:
            return None
        judges = own.sample[0][:JUDGES]
        hopeful = robust_icp(np.concatenate([witnesses, judges]), other, hopeful, 3, self.scaling)
        poses = np.concatenate([poses[:1], hopeful])
        of_witnesses, of_judges = rms_distances(witnesses, other, poses), rms_distances(judges, other, poses)
        better = (of_witnesses < 0.8 * of_witnesses[0]) & (of_judges < 2 * of_judges[0] + of_witnesses[0] / 4)
        if not better.any():
            return None
        pose = poses[np.where(better, of_witnesses + of_judges, np.inf).argmin()]
        return np.linalg.inv(pose) if on_fixed else pose

    @cached_property
    def _starts(self) -> np.ndarray:
        return poses_of(likely_rotations(self.moving, self.fixed, self.handedness), self.allowance.scale)

    @cached_property
    def _more_starts(self) -> np.ndarray:
        spins = poses_of(every_spin(self.moving, self.fixed, self.handedness), self.allowance.scale)
        return np.concatenate([self._starts, spins])


def _suiting(witnesses: np.ndarray, surface: Surface, poses: np.ndarray, within: float) -> np.ndarray:
    """Returns the few poses that bring the witnesses nearest the surface, best first."""
    for count, kept in ((2, 48), (len(witnesses), 8)):
        if len(poses):
            error = rms_distances(witnesses[:count], surface, poses)
            best = np.argsort(error, kind="stable")[:kept]
            poses = poses[best[error[best] < within]]
    return poses
