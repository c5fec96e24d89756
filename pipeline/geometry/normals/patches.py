"""Local fits: planes, and quadrics, which also follow an edge or both sides of a thin wall."""

import numpy as np
from scipy.spatial import cKDTree

from pipeline.geometry.normals.views import View, unit

SEEDS = 1024
RIDGE = 1e-5  # On the curvature, so that a flat patch stays flat.
# A point may join one of its nearest patches, if it lies within so many of that patch's radii and residuals.
CANDIDATES, REACH, RESIDUALS = 5, 1.3, 2.5
PLANE_NEIGHBOURS, GAP_WEIGHT = 16, 0.3
TINY = 1e-30


def plane_fits(neighbourhoods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits planes to (n, neighbours, dimensions), and returns each normal and the variance along it."""
    offsets = neighbourhoods - neighbourhoods.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(offsets.mT @ offsets / offsets.shape[1])
    return axes[..., 0], variances[:, 0]


def flattest_planes(points: np.ndarray, count: int) -> np.ndarray:
    """Gives each of the first points the normal of the flattest neighbour's plane that passes near it.

    Like Kuwahara's filter, this keeps an edge sharp where a plane of the point's own would straddle it.
    """
    own = points[:count]
    neighbours = round(
        PLANE_NEIGHBOURS * (len(points) / len(own)) ** 0.5
    )  # More points average more noise out.
    neighbourhoods = points[cKDTree(points, balanced_tree=False).query(own, min(neighbours, len(points)))[1]]
    normals, variances = plane_fits(neighbourhoods)
    ranks = range(1, max(neighbours * len(own) // len(points), 1) + 1)
    nearest = cKDTree(own, balanced_tree=False).query(own, ranks)[1]
    gaps = np.einsum("nkx,nkx->nk", own[:, None] - neighbourhoods.mean(axis=1)[nearest], normals[nearest])
    return normals[nearest[np.arange(len(own)), (variances[nearest] + GAP_WEIGHT * gaps**2).argmin(axis=1)]]


class Patches:
    """Through each of the first points, the quadric `g.x + x.Hx / 2 = 0` that its neighbours fit best.

    Here x is the offset from that seed, in the patch's radii. With `|g| = 1`, regressing the offsets on their
    squares leaves an eigenproblem for g, as in a plane fit.
    """

    def __init__(self, view: View, points: np.ndarray, seeds: int = SEEDS) -> None:
        self._view, self._points = view, points
        self._profile, self._space = profile, space = view.coordinates(points)
        distances, nearest = cKDTree(space, balanced_tree=False).query(space[:seeds], view.neighbours + 1)
        offsets = profile[nearest[:, 1:]] - profile[:seeds, None]
        self._reaches = REACH * distances[:, -1]
        self._radii = np.linalg.norm(offsets, axis=2).max(axis=1) + TINY
        offsets /= self._radii[:, None, None]

        dimensions = profile.shape[1]
        i, j = np.triu_indices(dimensions)
        weights = np.where(i == j, 1, 2**0.5)  # So that the ridge has no favourite direction.
        squares = offsets[..., i] * offsets[..., j] * weights
        slopes = np.linalg.solve(squares.mT @ squares + RIDGE * np.eye(len(i)), squares.mT @ offsets)
        rest = offsets - squares @ slopes
        variances, axes = np.linalg.eigh(rest.mT @ rest + RIDGE * slopes.mT @ slopes)
        self.gradients = axes[..., 0]
        upper = np.zeros((len(offsets), dimensions, dimensions))
        upper[:, i, j] = -(slopes @ axes[..., :1])[..., 0] * weights
        self._hessians = upper + upper.mT

        freedom = view.neighbours - len(i) - dimensions + 1
        misfit = np.square(rest @ axes[..., :1]).sum(axis=(1, 2)) / freedom
        steepness = np.square(self.gradients[:, None] + offsets @ self._hessians).sum(axis=2).mean(axis=1)
        self.residuals = self._radii * np.sqrt(misfit / (steepness + TINY))
        # The uncertainty of each seed's normal, in radians.
        self.errors = view.handicap * np.sqrt((misfit + TINY) / (np.abs(variances[:, 1]) + TINY))

    def normals(self, limit: float) -> np.ndarray:
        """Returns normals in space for the points on a patch whose error is below `limit`, and else zeros."""
        good = np.flatnonzero(self.errors < limit)
        ranks = range(1, min(CANDIDATES, len(good)) + 1)
        distances, nearest = cKDTree(self._space[good], balanced_tree=False).query(self._space, ranks)
        seeds = good[nearest]
        offsets = (self._profile[:, None] - self._profile[seeds]) / self._radii[seeds][..., None]
        bends = np.einsum("ncij,ncj->nci", self._hessians[seeds], offsets)
        gradients = self.gradients[seeds] + bends
        steepness = np.linalg.norm(gradients, axis=2) + TINY
        gaps = np.abs(np.einsum("nci,nci->nc", gradients - bends / 2, offsets)) / steepness
        on = (gaps < RESIDUALS * (self.residuals / self._radii)[seeds] + 1e-4) & (
            distances < self._reaches[seeds]
        )
        on &= (steepness > 0.5) & (steepness < 2)  # Where two sheets of a quadric cross, it has no normal.
        best = np.where(on, self.errors[seeds] + gaps, np.inf).argmin(axis=1)
        fitted = unit(gradients[np.arange(len(best)), best])
        return self._view.normals(self._points, fitted) * on.any(axis=1, keepdims=True)
