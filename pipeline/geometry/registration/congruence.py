"""Whether one shape is a copy of another, and the pose that shows it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pipeline.geometry.registration import icp
from pipeline.geometry.registration.allowance import SAME_SIZE, Allowance, have_same_facets, moments_agree
from pipeline.geometry.registration.hausdorff import Direction, Fit, Misfit, fit_at, fit_near
from pipeline.geometry.registration.icp import moved
from pipeline.geometry.registration.moments import blocks, lengths
from pipeline.geometry.registration.probes import PROBES_AT_ONCE
from pipeline.geometry.registration.proposals import Proposals
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance

RESIZED = 1e-3  # The least change of size that is worth a search of its own, as a log ratio.
EXACT = 0.1  # Rounding counts as no gap only if it is below this share of a stated tolerance.
PROCRUSTES_FACES = 4096
ROUNDINGS = 4  # A change of size that moves the ends by this many allowances is beyond doubt.


@dataclass(frozen=True)
class Overlay:
    hausdorff_distance: float  # In mm, at the size of the fixed shape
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
        return self.mirrored + self.scaled, not self.exported, self.hausdorff_distance

    @property
    def inverse(self) -> Overlay:
        transform = np.linalg.inv(self.transform)
        return replace(
            self, transform=transform, hausdorff_distance=self.hausdorff_distance * icp.scale_of(transform)
        )

    def then(self, other: Overlay) -> Overlay:
        """Composes this overlay with a later one. One of the two must be exact."""
        rougher = other if self.exact else self
        hausdorff_distance = max(
            self.hausdorff_distance * icp.scale_of(other.transform), other.hausdorff_distance
        )
        return replace(
            rougher, hausdorff_distance=hausdorff_distance, transform=other.transform @ self.transform
        )


IDENTICAL = Overlay(0.0, np.eye(4), mirrored=False, scaled=False, exact=True)


def overlay(
    moving: Surface, fixed: Surface, tolerance: Tolerance, mirrored: bool = False, scaled: bool = False
) -> Overlay | None:
    """Finds the plainest way in which two shapes coincide, so a symmetric part mirrored is a true copy."""
    stated = None if tolerance.auto else tolerance.in_radii(fixed.length, fixed.radius)
    scaled = scaled and bool(abs(np.log(moving.radius / fixed.radius)) > RESIZED)
    scalings = (False, True)[: 1 + scaled]
    if scaled and stated is None and _is_plainly_resized(moving, fixed):
        scalings = (True,)
    for scaling, handedness in product(scalings, (1, -1)[: 1 + mirrored]):
        search = _Search(moving, fixed, None, handedness, scaling)
        fit = exported = search.run()
        if stated is not None and (fit is None or fit.hausdorff_distance > stated):
            fit = _Search(moving, fixed, stated, handedness, scaling).run()
        if fit is not None:
            transform = fixed.to_mm @ fit.pose @ np.linalg.inv(moving.to_mm)
            found = Overlay(
                fit.hausdorff_distance * fixed.radius, transform, handedness < 0, scaling, bool(exported)
            )
            coincides = fit.hausdorff_distance <= min(search.allowance.least, EXACT * (stated or np.inf))
            return replace(found, exact=bool(coincides and found.is_plain))
    return None


def is_same_mesh(moving: Surface, fixed: Surface) -> bool:
    """Tells whether a rotation, a shift and a change of size lay one mesh on the other, vertex for vertex."""
    return _Search(moving, fixed, None, handedness=1, scaling=True).by_vertex_order() is not None


def _is_plainly_resized(moving: Surface, fixed: Surface) -> bool:
    """The same mesh at a nearby size is no copy, and ICP would take long to show that."""
    change = abs(np.log(moving.radius / fixed.radius))
    if change >= SAME_SIZE or moving.stored_faces.shape != fixed.stored_faces.shape:
        return False  # The moments refuse these quickly, or nothing can be said without ICP.
    is_beyond_rounding = change * fixed.length / 2 > ROUNDINGS * Allowance(moving, fixed, 1.0, None).flat
    return bool(is_beyond_rounding) and is_same_mesh(moving, fixed)


class _Search:
    """Searches the poses of one handedness. `stated` is a tolerance in radii, or None for `auto`."""

    def __init__(self, moving: Surface, fixed: Surface, stated: float | None, handedness: int, scaling: bool):
        self.moving, self.fixed, self.stated = moving, fixed, stated
        self.handedness, self.scaling = handedness, scaling
        self.scale = 1.0 if scaling else moving.radius / fixed.radius
        self.allowance = Allowance(moving, fixed, self.scale, stated)

    def run(self) -> Fit | None:
        if self.stated is not None:
            return self.by_icp()
        if not moments_agree(self.moving, self.fixed, self.scale):
            return None
        return self.by_vertex_order() or self.by_icp()

    def by_vertex_order(self) -> Fit | None:
        """A file that was only moved keeps its triangles, and no point strays further than their corners."""
        moving, fixed = self.moving, self.fixed
        own, theirs = (np.arange(len(s.vertices)) if s.is_cloud else s.stored_faces for s in (moving, fixed))
        if own.shape != theirs.shape:
            return None
        some = slice(None, None, len(own) // PROCRUSTES_FACES + 1)
        points, targets = moving.vertices[own[some].ravel()], fixed.vertices[theirs[some].ravel()]
        pose, hausdorff_distance = icp.procrustes(points, targets, self.handedness, self.scale), 0.0
        for block in blocks(len(own), PROBES_AT_ONCE):
            gaps = moved(moving.vertices[own[block].ravel()], pose) - fixed.vertices[theirs[block].ravel()]
            if (
                hausdorff_distance := max(hausdorff_distance, float(lengths(gaps).max()))
            ) > self.allowance.least:
                return None
        return Fit(pose, hausdorff_distance)

    def by_icp(self) -> Fit | None:
        """Tries poses until one fits."""
        if self.allowance.has_facets and self._differ_in_holes():
            return None
        stated = None if self.stated is None else self.stated / self.scale
        backward = Allowance(self.fixed, self.moving, 1 / self.scale, stated)
        directions = Direction(self.allowance), Direction(backward)
        proposals = Proposals(self.allowance, self.handedness, self.scaling)
        saved = proposals.as_saved() if self.stated is None else None
        if saved is not None and (fit := fit_at(saved, *directions)) and not self._hides_a_gap(fit):
            return fit
        pose = proposals.first()
        while pose is not None:
            if isinstance(outcome := fit_near(pose, *directions, self.scaling), Fit):
                if not self._hides_a_gap(outcome):
                    return outcome
                outcome = Misfit(outcome.pose, np.empty((0, 3)), subtle=True)
            pose = proposals.after(outcome)
        return None

    def _hides_a_gap(self, fit: Fit) -> bool:
        """Whether the same facets, once brought into step, have their corners above one another.

        A ring's coarse facets would explain a thicker section if the pose rotated them out of step.
        """
        moving, fixed, allowance = self.moving, self.fixed, self.allowance
        if (
            not allowance.has_facets
            or fit.hausdorff_distance <= allowance.flat
            or not have_same_facets(moving, fixed)
        ):
            return False
        corners, pose = moving.facets.corners[:: len(moving.facets.corners) // 256 + 1], fit.pose
        for _ in range(4):
            partners = fixed.facets.corners[fixed.facets.nearest_corners(moved(corners, pose))[1]]
            pose = icp.procrustes(corners, partners, self.handedness, icp.scale_of(fit.pose))
        apart = np.sqrt(np.mean(lengths(moved(corners, pose) - partners) ** 2))
        return bool(icp.rms_distances(corners, fixed, pose[None])[0] > max(allowance.flat, apart / 2))

    def _differ_in_holes(self) -> bool:
        """A hole counts even if it is finer than rounding."""
        counts = {self.moving.edges.euler_characteristic, self.fixed.edges.euler_characteristic}
        return None not in counts and len(counts) == 2
