"""The Hausdorff distance between two surfaces, and the pose near a given one that keeps it allowed.

Probes of each surface are measured against the other's triangles. A few steer the pose. When they all fit,
every other probe is checked, and the worst of those that fail join them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.geometry.registration.allowance import Allowance, have_same_facets
from pipeline.geometry.registration.icp import LinearFit, moved, scale_of
from pipeline.geometry.registration.moments import dots, lengths, unit
from pipeline.geometry.registration.probes import Probes, all_probes, at_vertices

STEERING_PROBES = 64
WITNESSES = 8
STEPS, STALLS = 14, 3
HOPELESS = 1.25  # In allowances. Nearer than this, the error of a linear model may hide a pose that fits.


class Gaps(NamedTuple):
    points: np.ndarray  # (n, 3), in the frame of the surface that they were measured against
    offsets: np.ndarray  # (n, 3), from that surface
    allowed: np.ndarray

    @property
    def ratios(self) -> np.ndarray:
        return lengths(self.offsets) / self.allowed

    def joined(self, *more: Gaps) -> Gaps:
        return Gaps(*map(np.concatenate, zip(self, *more)))

    def after(self, step: np.ndarray) -> Gaps:
        """What a step would make of the wide gaps, if each surface were the plane at its nearest point."""
        points, offsets, allowed = (column[self.ratios > 0.8] for column in self)
        positions, ways = moved(points, step), unit(offsets)
        return Gaps(
            positions, ways * np.maximum(dots(ways, offsets + positions - points), 0)[:, None], allowed
        )


NO_GAPS = Gaps(np.empty((0, 3)), np.empty((0, 3)), np.empty(0))


@dataclass(frozen=True)
class Fit:
    pose: np.ndarray
    hausdorff_distance: float  # In radii of the fixed surface.


@dataclass(frozen=True)
class Misfit:
    pose: np.ndarray
    witnesses: np.ndarray  # Points that do not fit, worst first, in their own frame.
    on_fixed: bool = False  # Whether they are the fixed surface's.
    share: float = 0.0  # How much of the surface does not fit.
    subtle: bool = False  # Whether the witnesses are all within the reach of facets.


def fit_at(pose: np.ndarray, forward: Direction, backward: Direction) -> Fit | None:
    """`forward` probes the moving surface, which `pose` lays over the fixed one, and `backward` the fixed."""
    if (hausdorff_distance := forward.check(pose)) < np.inf:
        hausdorff_distance = max(hausdorff_distance, scale_of(pose) * backward.check(np.linalg.inv(pose)))
    return Fit(pose, hausdorff_distance) if hausdorff_distance < np.inf else None


def fit_near(pose: np.ndarray, forward: Direction, backward: Direction, scaling: bool) -> Fit | Misfit:
    """Moves the pose until it fits, or until it is clear that no pose nearby will."""
    best, stalls, earlier = np.inf, 0, NO_GAPS
    for steps_left in reversed(range(STEPS)):
        inverse = np.linalg.inv(pose)
        there, back = forward.steering_gaps(pose), backward.steering_gaps(inverse)
        if max(there.ratios.max(), back.ratios.max()) <= 1:
            if fit := fit_at(pose, forward, backward):
                return fit
            there, back, best = forward.steering_gaps(pose), backward.steering_gaps(inverse), np.inf
        worst = max(there.ratios.max(), back.ratios.max())
        best, stalls = min(best, worst), 0 if worst < 0.995 * best else stalls + 1
        if steps_left == 0 or stalls > STALLS:
            break
        step, earlier = _step(there.joined(_in_fixed_frame(back, pose)), earlier, scaling, stalls == STALLS)
        if step is None:
            break
        pose = step @ pose
    on_fixed = bool(back.ratios.max() > there.ratios.max())
    side, gaps, home = (backward, back, pose) if on_fixed else (forward, there, inverse)
    witnesses, share = gaps.points[_worst(gaps.ratios)], float(np.mean(gaps.ratios[:STEERING_PROBES] > 1))
    return Misfit(pose, moved(witnesses, home), on_fixed, share, side.allowance.are_subtle(witnesses))


def _in_fixed_frame(back: Gaps, pose: np.ndarray) -> Gaps:
    """Expresses the gaps of the fixed surface's probes as gaps of the moving surface."""
    return Gaps(moved(back.points, pose), -back.offsets @ pose[:3, :3].T, back.allowed * scale_of(pose))


def _step(now: Gaps, earlier: Gaps, scaling: bool, stalled: bool) -> tuple[np.ndarray | None, Gaps]:
    """Returns the next step, if one is worth taking, and the gaps to remember.

    The distance from a corner is not linear. Its earlier tangents stay as cutting planes, or steps overshoot.
    """
    both = now.joined(earlier)
    step = LinearFit(*both, scaling).minimax(HOPELESS)
    if step is not None and not stalled:
        return step, both.after(step)
    # While the pose is rough, some probes are measured against the wrong face. A robust step ignores them.
    robust = LinearFit(*now, scaling).robust()
    excess = (lengths(now.offsets) - now.allowed)[now.ratios.argmax()]
    is_far = lengths(moved(now.points, robust) - now.points).mean() > excess / 4
    return robust if is_far or step is not None else None, NO_GAPS


def _worst(ratios: np.ndarray) -> np.ndarray:
    """Picks the indices of a few ratios above 1, from the worse half, so that they are spread out."""
    over = np.flatnonzero(ratios >= min(1, ratios.max()))
    return over[np.argsort(-ratios[over])][:: len(over) // (2 * WITNESSES) + 1][:WITNESSES]


class Direction:
    """Measures one surface against the other. A pose here leads from its `own` frame to the `other`."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance, self.own, self.other = allowance, allowance.own, allowance.other
        self._steering = Probes.plain(self.own.sample[0][:STEERING_PROBES])
        self._on_circles = [np.empty(0, int)] * 2  # Those that steer, of each kind of circle.
        self._has_vertices = False

    def steering_gaps(self, pose: np.ndarray) -> Gaps:
        positions = moved(self._steering.points, pose)
        offsets, faces = self.other.offsets_and_faces(positions)
        distances, allowance = lengths(offsets), self.allowance
        if distances.max() <= allowance.least and not any(map(len, self._on_circles)):
            return Gaps(positions, offsets, np.full(len(positions), allowance.least))
        if not self._has_vertices:
            self._steer_by_vertices()
            return self.steering_gaps(pose)
        gaps = Gaps(positions, offsets, allowance.at(self._steering, pose, offsets, faces))
        more = [
            self._circle_gaps(kind, some, pose)[1] for kind, some in enumerate(self._on_circles) if len(some)
        ]
        return gaps.joined(*more)

    def check(self, pose: np.ndarray) -> float:
        """Returns the directed Hausdorff distance, or infinity if a probe fails. The worst then steer."""
        hausdorff_distance, allowance = 0.0, self.allowance
        tolerance, with_facets = allowance.flat, allowance.has_facets
        for probes in all_probes(self._vertices, self.own, self.other, pose, tolerance, with_facets):
            offsets, faces = self.other.offsets_and_faces(moved(probes.points, pose))
            gaps = lengths(offsets)
            hausdorff_distance = max(hausdorff_distance, float(gaps.max(initial=0)))
            if len(over := np.flatnonzero(gaps > allowance.least)):
                ratios = gaps[over] / allowance.at(probes.take(over), pose, offsets[over], faces[over])
                if ratios.max() > 1:
                    self._steering = self._steering.joined(probes.take(over[_worst(ratios)]))
                    return np.inf
        if with_facets and hausdorff_distance > allowance.least:
            for kind, circles in enumerate(self.own.circles):
                matched, found = self._circle_gaps(kind, np.arange(len(circles.points)), pose)
                if found.ratios.max(initial=0) > 1:
                    self._on_circles[kind] = np.union1d(self._on_circles[kind], matched[_worst(found.ratios)])
                    return np.inf
        return hausdorff_distance

    def _steer_by_vertices(self) -> None:
        """Nodes and circles pin the pose where facets cannot. An exact copy never needs them."""
        self._has_vertices = True
        self._steering = self._steering.joined(self._vertices.take(_spread(len(self._vertices.points))))
        if self.allowance.has_facets:
            self._on_circles[0] = np.union1d(self._on_circles[0], _spread(len(self.own.circles[0].points)))

    def _circle_gaps(self, kind: int, chosen: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, Gaps]:
        own, other = self.own.circles[kind], self.other.circles[kind]
        if len(chosen) == 0 or len(other.points) == 0:
            return chosen[:0], NO_GAPS
        positions, centres = moved(own.points[chosen], pose), moved(own.centres[chosen], pose)
        found = other.gaps(positions, centres, lambda: self.other.offsets_and_faces(positions)[1])
        positions = positions[found.matched]
        return chosen[found.matched], Gaps(
            positions, found.offsets, self.allowance.at_circles(positions, found)
        )

    @cached_property
    def _vertices(self) -> Probes:
        if not self.allowance.has_facets:
            return Probes.plain(self.own.corners)
        return at_vertices(self.own, have_same_facets(self.own, self.other))


def _spread(count: int) -> np.ndarray:
    """Picks up to `STEERING_PROBES` indices below `count`, in no rhythm that a mesh could share."""
    golden = np.arange(STEERING_PROBES) * (np.sqrt(5) - 1) / 2 % 1
    return np.arange(count) if count <= STEERING_PROBES else (golden * count).astype(int)
