"""Whether one shape is a copy of another, and the pose that shows it."""

from dataclasses import dataclass

import numpy as np

from pipeline.descriptors.comparison import alignment
from pipeline.descriptors.comparison.alignment import Round
from pipeline.descriptors.comparison.deviation import measure
from pipeline.descriptors.comparison.moments import lengths
from pipeline.descriptors.comparison.starts import corner_spins, every_spin, likely_turns
from pipeline.descriptors.comparison.surface import Surface
from pipeline.descriptors.comparison.tolerance import COARSEST_FACETS, Tolerance

RETRY_ROUNDS = [Round(8, 48), Round(3, 64), Round(1, 128), Round(1, 128)]
UNLIKE = 0.05  # In radii: a typical gap beyond the tolerance that no misplaced feature explains.
RETRIES = 5
SPIN_ERROR = 0.02  # In radii: how far half a degree may move a point.
SAME_SIZE = 0.025
EXTENT_MARGIN = 1.25
MISPLACED_SHARE = 0.3  # A feature in the wrong place is less of the surface than this.


@dataclass(frozen=True)
class Overlay:
    deviation: float  # mm, at the size of the fixed shape
    transform: np.ndarray  # 4 x 4, in mm: lays the moving shape over the fixed one
    mirrored: bool
    scaled: bool


def overlay(
    moving: Surface, fixed: Surface, tolerance: Tolerance, mirrored: bool = False, scaled: bool = False
) -> Overlay | None:
    """The plainest way in which the two coincide: the mirror image of a symmetric part is a true copy."""
    if tolerance.auto and _differ_in_holes(moving, fixed):
        return None
    ratio = moving.radius / fixed.radius
    may_be_same_size = abs(np.log(ratio)) < SAME_SIZE + tolerance.in_radii(fixed.length, fixed.radius)
    for scaling in [False] * bool(may_be_same_size) + [True] * scaled:
        for handedness in (1, -1) if mirrored else (1,):
            search = _Search(moving, fixed, tolerance, handedness, scaling)
            if found := search.by_vertex_order() or (search.extents_agree() and search.by_alignment()):
                deviation, pose = found
                transform = fixed.to_mm @ pose @ np.linalg.inv(moving.to_mm)
                return Overlay(deviation * fixed.radius, transform, handedness < 0, scaling)
    return None


def _differ_in_holes(first: Surface, second: Surface) -> bool:
    """A hole counts even if it is finer than the tolerance."""
    if first.is_cloud or second.is_cloud:
        return False
    counts = {first.edges.euler_characteristic, second.edges.euler_characteristic}
    return None not in counts and len(counts) == 2


class _Search:
    def __init__(self, moving: Surface, fixed: Surface, tolerance: Tolerance, handedness: int, scaling: bool):
        self.moving, self.fixed, self.tolerance = moving, fixed, tolerance
        self.handedness, self.scaling = handedness, scaling
        self.scale = 1.0 if scaling else moving.radius / fixed.radius
        self.limit = tolerance.in_radii(fixed.length, fixed.radius)
        self.loosest = self.limit + tolerance.auto * COARSEST_FACETS * fixed.length

    def by_vertex_order(self) -> tuple[float, np.ndarray] | None:
        """A file that was only moved keeps its triangles, and no point strays further than their corners."""
        points, targets = (
            shape.vertices if shape.is_cloud else shape.vertices[shape.stored_faces.ravel()]
            for shape in (self.moving, self.fixed)
        )
        if points.shape != targets.shape or self.moving.is_cloud != self.fixed.is_cloud:
            return None
        pose = alignment.fit_pairs(points, targets, self.handedness, self.scale)
        deviation = float(lengths(alignment.moved(points, pose) - targets).max())
        return (deviation, pose) if deviation <= self.limit / 10 else None

    def extents_agree(self) -> bool:
        """Moving no point by more than some distance changes no extent by much more."""
        moving, fixed = self.moving, self.fixed
        apart = (
            np.abs(moving.moments.extents * self.scale - fixed.moments.extents).max() / EXTENT_MARGIN
            - self.limit
        )
        if apart <= 0 or not self.tolerance.auto or moving.is_cloud or fixed.is_cloud:
            return apart <= 0
        return apart <= max(moving.edges.largest_chord_error, fixed.edges.largest_chord_error)

    def by_alignment(self) -> tuple[float, np.ndarray] | None:
        """Tries poses until one is within tolerance.

        A nearly symmetric part fits almost as well in the wrong pose as in the right one. So the points
        that were out of tolerance become witnesses, and each later pose is one that suits them too.
        """
        moving, fixed = self.moving, self.fixed
        starts = alignment.poses_of(likely_turns(moving, fixed, self.handedness), self.scale)
        points, witnesses = moving.sample[0], np.empty((0, 3))
        pose = self._in_phase(starts[0])
        if (verdict := measure(moving, fixed, pose, self.tolerance)).witnesses is None:
            return verdict.deviation, pose
        rounds = [Round(32, 24), Round(6, 64), Round(2, 128, UNLIKE + self.loosest), Round(1, 256)]
        pose, error = alignment.align(points, fixed, starts, rounds, self.scaling)
        if error > UNLIKE + self.loosest:
            return None
        starts = np.concatenate(
            [starts, alignment.poses_of(every_spin(moving, fixed, self.handedness), self.scale)]
        )
        for _ in range(RETRIES):
            pose = alignment.settle(np.concatenate([witnesses, points[:256]]), fixed, pose, 4, self.scaling)
            if (verdict := measure(moving, fixed, pose, self.tolerance)).witnesses is None:
                return verdict.deviation, pose
            if self.tolerance.auto and verdict.share > MISPLACED_SHARE and not verdict.on_fixed:
                return None
            found = verdict.witnesses
            if verdict.on_fixed:
                if verdict.deviation > 2 * self.loosest:
                    return None  # All of the moving shape fits, and the fixed one has something more.
                found = alignment.moved(found, np.linalg.inv(pose))
                found -= moving.offsets(found)
            witnesses = np.concatenate([found, witnesses])
            hopeful = self._suiting(witnesses, np.concatenate([pose[None], starts]))
            if len(hopeful) == 0:
                return None
            judges = np.concatenate([witnesses, points])
            pose, _ = alignment.align(judges, fixed, hopeful, RETRY_ROUNDS, self.scaling)
            if alignment.errors(witnesses, fixed, pose[None])[0] > self.loosest:
                return None
        return None

    def _in_phase(self, start: np.ndarray) -> np.ndarray:
        """Moments place a copy exactly, except that the facets of a round one may be out of step."""
        points = self.moving.sample[0][:96]
        distances = lengths(self.fixed.offsets(alignment.moved(points, start)))
        if distances.max() < self.limit / 100:
            return start
        spins = alignment.poses_of(corner_spins(self.moving, self.fixed, self.handedness), self.scale)
        poses = np.concatenate([start[None], self._suiting(points[np.argsort(-distances)[:12]], spins)])
        return poses[alignment.errors(points, self.fixed, poses).argmin()]

    def _suiting(self, witnesses: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The poses that bring the witnesses near the fixed surface, best first."""
        for count, kept in ((2, 96), (len(witnesses), 8)):
            error = alignment.errors(witnesses[:count], self.fixed, poses)
            best = np.argsort(error, kind="stable")[:kept]
            poses = poses[best[error[best] < self.loosest + SPIN_ERROR]]
        return poses
