"""The Hausdorff distance between two surfaces, and the pose near a given one that keeps it allowed.

Probes of each surface are measured against the other's triangles. A few steer the pose. When they all fit,
every other probe is checked, and the worst of those that fail join them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.descriptors.comparison.alignment import LinearFit, moved, scale_of
from pipeline.descriptors.comparison.allowance import Allowance, have_same_facets
from pipeline.descriptors.comparison.moments import lengths
from pipeline.descriptors.comparison.probes import Probes, all_probes, at_vertices

STEERING_PROBES = 64
WITNESSES = 8
STEPS = 12
HOPELESS = 1.25  # In allowances. Nearer than this, the error of a linear model may hide a pose that fits.


class Gaps(NamedTuple):
    points: np.ndarray  # (n, 3), in the frame of the surface that they were measured against
    offsets: np.ndarray  # (n, 3), from that surface
    allowed: np.ndarray

    @property
    def ratios(self) -> np.ndarray:
        return lengths(self.offsets) / self.allowed


@dataclass(frozen=True)
class Fit:
    pose: np.ndarray
    deviation: float = np.inf  # In radii of the fixed surface. It is infinite if the pose does not fit.
    witnesses: np.ndarray | None = None  # Points that do not fit, worst first, in their own frame.
    on_fixed: bool = False  # Whether they are the fixed surface's.
    share: float = 0.0  # How much of the surface does not fit.
    subtle: bool = False  # Whether the witnesses are all within the reach of facets.


def fit_at(pose: np.ndarray, forward: Direction, backward: Direction) -> Fit | None:
    """`forward` probes the moving surface, which `pose` lays over the fixed one, and `backward` the fixed."""
    if (deviation := forward.check(pose)) < np.inf:
        deviation = max(deviation, scale_of(pose) * backward.check(np.linalg.inv(pose)))
    return Fit(pose, deviation) if deviation < np.inf else None


def fit_near(pose: np.ndarray, forward: Direction, backward: Direction, scaling: bool) -> Fit:
    """Moves the pose until it fits, or until it is clear that no pose nearby will."""
    failed = Fit(pose)
    for _ in range(STEPS):
        inverse, scale = np.linalg.inv(pose), scale_of(pose)
        there, back = forward.steering_gaps(pose), backward.steering_gaps(inverse)
        if max(there.ratios.max(), back.ratios.max()) <= 1:
            if fit := fit_at(pose, forward, backward):
                return fit
            there, back = forward.steering_gaps(pose), backward.steering_gaps(inverse)
        on_fixed = bool(back.ratios.max() > there.ratios.max())
        gaps = back if on_fixed else there
        worst = _worst(gaps.ratios)
        share = float(np.mean(gaps.ratios[:STEERING_PROBES] > 1))
        subtle = bool((backward if on_fixed else forward).allowance.is_subtle(gaps.points[worst]).all())
        witnesses = moved(gaps.points[worst], pose if on_fixed else inverse)
        failed = Fit(pose, np.inf, witnesses, on_fixed, share, subtle)
        points = np.concatenate([there.points, moved(back.points, pose)])
        offsets = np.concatenate([there.offsets, -back.offsets @ pose[:3, :3].T])
        model = LinearFit(points, offsets, np.concatenate([there.allowed, back.allowed * scale]), scaling)
        if (step := model.minimax(HOPELESS)) is None:
            step = model.robust()
            excess = (lengths(gaps.offsets) - gaps.allowed)[worst].max()
            if lengths(moved(points, step) - points).mean() < excess / 4:
                break
        pose = step @ pose
    return failed


def _worst(ratios: np.ndarray) -> np.ndarray:
    """A few of those above 1, from the worse half, so that they are not all in one spot."""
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
        placed = moved(self._steering.points, pose)
        offsets, faces = self.other.offsets_and_faces(placed)
        distances, allowance = lengths(offsets), self.allowance
        if distances.max() <= allowance.least:
            return Gaps(placed, offsets, np.full(len(placed), allowance.least))
        if not self._has_vertices:
            self._steer_by_vertices()
            return self.steering_gaps(pose)
        gaps = Gaps(placed, offsets, allowance.at(self._steering, pose, offsets, faces))
        more = [
            self._circle_gaps(kind, some, pose)[1] for kind, some in enumerate(self._on_circles) if len(some)
        ]
        return Gaps(*map(np.concatenate, zip(gaps, *more)))

    def check(self, pose: np.ndarray) -> float:
        """The largest gap of any probe. If one is too large it is infinite, and the worst probes steer."""
        deviation, allowance = 0.0, self.allowance
        for probes in all_probes(
            self._vertices, self.own, self.other, pose, allowance.flat, allowance.has_facets
        ):
            offsets, faces = self.other.offsets_and_faces(moved(probes.points, pose))
            gaps = lengths(offsets)
            deviation = max(deviation, float(gaps.max(initial=0)))
            if len(over := np.flatnonzero(gaps > allowance.least)):
                ratios = gaps[over] / allowance.at(probes.take(over), pose, offsets[over], faces[over])
                if ratios.max() > 1:
                    self._steering = self._steering.joined(probes.take(over[_worst(ratios)]))
                    return np.inf
        if allowance.has_facets and deviation > allowance.least:
            for kind, circles in enumerate(self.own.circles):
                matched, found = self._circle_gaps(kind, np.arange(len(circles.points)), pose)
                if found.ratios.max(initial=0) > 1:
                    self._on_circles[kind] = np.union1d(self._on_circles[kind], matched[_worst(found.ratios)])
                    return np.inf
        return deviation

    def _steer_by_vertices(self) -> None:
        """Nodes and circles pin the pose where facets cannot. An exact copy never needs them."""
        self._has_vertices = True
        self._steering = self._steering.joined(self._vertices.take(_spread(len(self._vertices.points))))
        if self.allowance.has_facets:
            self._on_circles[0] = np.union1d(self._on_circles[0], _spread(len(self.own.circles[0].points)))

    def _circle_gaps(self, kind: int, chosen: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, Gaps]:
        own, other = self.own.circles[kind], self.other.circles[kind]
        if len(chosen) == 0 or len(other.points) == 0:
            return chosen[:0], Gaps(np.empty((0, 3)), np.empty((0, 3)), np.empty(0))
        placed, centres = moved(own.points[chosen], pose), moved(own.centres[chosen], pose)
        found = other.gaps(placed, centres, lambda: self.other.offsets_and_faces(placed)[1])
        placed = placed[found.matched]
        return chosen[found.matched], Gaps(placed, found.offsets, self.allowance.at_circles(placed, found))

    @cached_property
    def _vertices(self) -> Probes:
        if not self.allowance.has_facets:
            return Probes.plain(self.own.corners)
        return at_vertices(self.own, have_same_facets(self.own, self.other))


def _spread(count: int) -> np.ndarray:
    """Up to `STEERING_PROBES` of `count` places, in no rhythm that a mesh's numbering could share."""
    golden = np.arange(STEERING_PROBES) * (np.sqrt(5) - 1) / 2 % 1
    return np.arange(count) if count <= STEERING_PROBES else (golden * count).astype(int)
