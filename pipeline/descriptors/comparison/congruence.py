"""Whether one shape is a copy of another, and the pose that shows it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from pipeline.descriptors.comparison import alignment
from pipeline.descriptors.comparison.alignment import Round, moved
from pipeline.descriptors.comparison.allowance import Allowance, have_same_facets, moments_agree
from pipeline.descriptors.comparison.deviation import Direction, Fit, fit_at, fit_near
from pipeline.descriptors.comparison.moments import blocks, lengths
from pipeline.descriptors.comparison.probes import PROBES_AT_ONCE
from pipeline.descriptors.comparison.starts import SAME_TURN, corner_spins, every_spin, likely_turns
from pipeline.descriptors.comparison.surface import Surface
from pipeline.descriptors.comparison.tolerance import Tolerance

UNLIKE = 0.05  # In radii: a typical gap beyond the tolerance that no misplaced feature explains.
RETRIES, SYMMETRIES = 6, 4
SPIN_ERROR = 0.02  # In radii: how far half a degree may move a point.
RESIZED = 1e-3  # The least change of size that is worth a search of its own, as a log ratio.
MISPLACED_SHARE = 0.3  # A feature in the wrong place is less of the surface than this.
SAME_PLACE = 0.01  # In radii: how far other facets move the centre and the second moments.
EXACT = 0.1  # Rounding counts as no gap only if it is below this share of a stated tolerance.
PROCRUSTES_FACES = 4096


@dataclass(frozen=True)
class Overlay:
    deviation: float  # mm, at the size of the fixed shape
    transform: np.ndarray  # 4 x 4, in mm: lays the moving shape over the fixed one
    mirrored: bool
    scaled: bool
    exported: bool = True  # Exporting explains the difference, whatever the tolerance.
    exact: bool = False  # A plain copy whose surface coincides, so that either can stand for the other.

    @property
    def is_plain(self) -> bool:
        return not (self.mirrored or self.scaled)

    @property
    def rank(self) -> tuple[int, bool, float]:
        """Lower for a better fit. Coarse facets can lie nearer to a smaller part than to their own."""
        return self.mirrored + self.scaled, not self.exported, self.deviation

    @property
    def inverse(self) -> Overlay:
        transform = np.linalg.inv(self.transform)
        return replace(self, transform=transform, deviation=self.deviation * alignment.scale_of(transform))

    def then(self, other: Overlay) -> Overlay:
        """This overlay followed by another. One of the two must be exact."""
        rougher = other if self.exact else self
        deviation = max(self.deviation * alignment.scale_of(other.transform), other.deviation)
        return replace(rougher, deviation=deviation, transform=other.transform @ self.transform)


IDENTICAL = Overlay(0.0, np.eye(4), mirrored=False, scaled=False, exact=True)


def overlay(
    moving: Surface, fixed: Surface, tolerance: Tolerance, mirrored: bool = False, scaled: bool = False
) -> Overlay | None:
    """The plainest way in which the two coincide: the mirror image of a symmetric part is a true copy."""
    stated = None if tolerance.auto else tolerance.in_radii(fixed.length, fixed.radius)
    scaled = scaled and bool(abs(np.log(moving.radius / fixed.radius)) > RESIZED)
    for scaling, handedness in product((False, True)[: 1 + scaled], (1, -1)[: 1 + mirrored]):
        search = _Search(moving, fixed, None, handedness, scaling)
        fit = exported = search.run()
        if stated is not None and (fit is None or fit.deviation > stated):
            fit = _Search(moving, fixed, stated, handedness, scaling).run()
        if fit is not None:
            transform = fixed.to_mm @ fit.pose @ np.linalg.inv(moving.to_mm)
            found = Overlay(fit.deviation * fixed.radius, transform, handedness < 0, scaling, bool(exported))
            coincides = fit.deviation <= min(search.allowance.least, EXACT * (stated or np.inf))
            return replace(found, exact=bool(coincides and found.is_plain))
    return None


class _Search:
    """For a pose of one handedness. `stated` is a tolerance in radii, or None for what exporting explains."""

    def __init__(self, moving: Surface, fixed: Surface, stated: float | None, handedness: int, scaling: bool):
        self.moving, self.fixed, self.stated = moving, fixed, stated
        self.handedness, self.scaling = handedness, scaling
        self.scale = 1.0 if scaling else moving.radius / fixed.radius
        self.allowance = Allowance(moving, fixed, self.scale, stated)

    def run(self) -> Fit | None:
        if self.stated is not None:
            return self.by_alignment()
        if not moments_agree(self.moving, self.fixed, self.scale):
            return None
        return self.by_vertex_order() or self.by_alignment()

    def by_vertex_order(self) -> Fit | None:
        """A file that was only moved keeps its triangles, and no point strays further than their corners."""
        moving, fixed = self.moving, self.fixed
        own, theirs = (np.arange(len(s.vertices)) if s.is_cloud else s.stored_faces for s in (moving, fixed))
        if own.shape != theirs.shape:
            return None
        some = slice(None, None, len(own) // PROCRUSTES_FACES + 1)
        points, targets = moving.vertices[own[some].ravel()], fixed.vertices[theirs[some].ravel()]
        pose, deviation = alignment.procrustes(points, targets, self.handedness, self.scale), 0.0
        for block in blocks(len(own), PROBES_AT_ONCE):
            gaps = moved(moving.vertices[own[block].ravel()], pose) - fixed.vertices[theirs[block].ravel()]
            if (deviation := max(deviation, float(lengths(gaps).max()))) > self.allowance.least:
                return None
        return Fit(pose, deviation)

    def by_alignment(self) -> Fit | None:
        """Tries poses until one fits.

        A nearly symmetric part fits almost as well in the wrong pose as in the right one. So the points
        that did not fit become witnesses, and each later pose is one that suits them better.
        """
        moving, fixed = self.moving, self.fixed
        if self.allowance.has_facets and self._differ_in_holes():
            return None
        stated = None if self.stated is None else self.stated / self.scale
        directions = Direction(self.allowance), Direction(Allowance(fixed, moving, 1 / self.scale, stated))
        saved = self._as_saved()
        if saved is not None and (fit := fit_at(saved, *directions)) and not self._hides_a_gap(fit):
            return fit
        tried: list[Fit] = []
        pose = self._first_pose()
        while pose is not None and len(tried) < RETRIES:
            if (fit := fit_near(pose, *directions, self.scaling)).witnesses is None:
                if not self._hides_a_gap(fit):
                    return fit
                fit = Fit(fit.pose, subtle=True)
            if tried and fit.share > MISPLACED_SHARE:
                break
            tried.append(fit)
            pose = self._equally_good_pose(tried) if fit.subtle else self._next_pose(tried)
        return None

    def _hides_a_gap(self, fit: Fit) -> bool:
        """Whether the same facets, once brought into step, have their corners above one another.

        A ring's coarse facets would explain a thicker section if the pose turned them out of step.
        """
        moving, fixed, allowance = self.moving, self.fixed, self.allowance
        if not allowance.has_facets or fit.deviation <= allowance.flat or not have_same_facets(moving, fixed):
            return False
        corners, pose = moving.facets.corners[:: len(moving.facets.corners) // 256 + 1], fit.pose
        for _ in range(4):
            partners = fixed.facets.corners[fixed.facets.nearest_corners(moved(corners, pose))[1]]
            pose = alignment.procrustes(corners, partners, self.handedness, alignment.scale_of(fit.pose))
        apart = np.sqrt(np.mean(lengths(moved(corners, pose) - partners) ** 2))
        return bool(alignment.errors(corners, fixed, pose[None])[0] > max(allowance.flat, apart / 2))

    def _differ_in_holes(self) -> bool:
        """A hole counts even if it is finer than rounding."""
        counts = {self.moving.edges.euler_characteristic, self.fixed.edges.euler_characteristic}
        return None not in counts and len(counts) == 2

    @cached_property
    def _starts(self) -> np.ndarray:
        return alignment.poses_of(likely_turns(self.moving, self.fixed, self.handedness), self.scale)

    @cached_property
    def _more_starts(self) -> np.ndarray:
        spins = alignment.poses_of(every_spin(self.moving, self.fixed, self.handedness), self.scale)
        return np.concatenate([self._starts, spins])

    def _as_saved(self) -> np.ndarray | None:
        """Two exports of one model mostly share their coordinates, which then give the pose exactly."""
        moving, fixed = self.moving, self.fixed
        if self.stated is not None or self.scaling or self.handedness < 0:
            return None
        pose = np.linalg.inv(fixed.to_mm) @ moving.to_mm
        turned = np.abs(moving.moments.covariance - fixed.moments.covariance).max()
        return pose if max(lengths(pose[:3, 3]), turned) < SAME_PLACE else None

    def _first_pose(self) -> np.ndarray | None:
        """Moments place a copy exactly, except that the facets of a round one may be out of step."""
        fixed, points, poses = self.fixed, self.moving.sample[0][:48], self._starts
        distances = lengths(fixed.offsets(moved(points, poses[0])))
        if distances.max() <= self.allowance.least:
            return poses[0]
        spins = alignment.poses_of(corner_spins(self.moving, fixed, self.handedness), self.scale)
        poses = self._suiting(
            points[np.argsort(-distances)[:8]], fixed, np.concatenate([poses, spins]), np.inf
        )
        errors = alignment.errors(points, fixed, poses)
        if errors.min() < 0.1 * fixed.moments.extents[0]:
            return poses[errors.argmin()]
        unlike = UNLIKE + self.allowance.most
        rounds = [Round(32, 24), Round(6, 64), Round(2, 128, unlike), Round(1, 128)]
        pose, error = alignment.align(self.moving.sample[0], fixed, self._starts, rounds, self.scaling)
        return pose if error <= unlike else None

    def _equally_good_pose(self, tried: list[Fit]) -> np.ndarray | None:
        """Another symmetry of the part. A worse pose is not tried: facets out of step could hide a gap."""
        points, known = self.moving.sample[0][:48], np.array([fit.pose for fit in tried])
        likeness = np.einsum("sij,kij->sk", self._starts[:, :3, :3], known[:, :3, :3]) / self.scale**2
        poses = self._starts[(likeness < SAME_TURN).all(axis=1)][:8]
        if len(poses) == 0 or len(tried) >= SYMMETRIES:
            return None
        poses = np.concatenate([known[:1], alignment.settle(points, self.fixed, poses, 2, self.scaling)])
        first, *errors = alignment.errors(points, self.fixed, poses)
        return poses[1 + np.argmin(errors)] if min(errors) < 1.3 * first else None

    def _next_pose(self, tried: list[Fit]) -> np.ndarray | None:
        last = tried[-1]
        witnesses = np.concatenate(
            [fit.witnesses for fit in tried[::-1] if fit.on_fixed == last.on_fixed and not fit.subtle]
        )
        own, other, poses = self.moving, self.fixed, np.concatenate([last.pose[None], self._more_starts])
        if last.on_fixed:
            own, other, poses = other, own, np.linalg.inv(poses)
        failed, others = poses[:1], own.sample[0][:48]
        poses = self._suiting(witnesses, other, poses[1:], self.allowance.most + SPIN_ERROR)
        if len(poses) == 0:
            return None
        judges = np.concatenate([witnesses, others])
        poses = np.concatenate([failed, alignment.settle(judges, other, poses, 3, self.scaling)])
        of_witnesses, of_others = (alignment.errors(points, other, poses) for points in (witnesses, others))
        better = (of_witnesses < 0.8 * of_witnesses[0]) & (of_others < 2 * of_others[0] + of_witnesses[0] / 4)
        if not better.any():
            return None
        pose = poses[np.where(better, of_witnesses + of_others, np.inf).argmin()]
        return np.linalg.inv(pose) if last.on_fixed else pose

    @staticmethod
    def _suiting(witnesses: np.ndarray, surface: Surface, poses: np.ndarray, within: float) -> np.ndarray:
        """The few poses that bring the witnesses nearest the surface, best first."""
        for count, kept in ((2, 48), (len(witnesses), 8)):
            if len(poses):
                error = alignment.errors(witnesses[:count], surface, poses)
                best = np.argsort(error, kind="stable")[:kept]
                poses = poses[best[error[best] < within]]
        return poses
