"""Averages over a surface. They depend on its shape, not on how it was cut into triangles."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# The symmetric six-point rule for a triangle, exact for polynomials up to degree 4.
_NEAR_EDGE, _NEAR_CORNER = 0.445948490915965, 0.091576213509771
RULE_POINTS = np.concatenate([a + (1 - 3 * a) * np.eye(3) for a in (_NEAR_EDGE, _NEAR_CORNER)])
RULE_WEIGHTS = np.repeat([0.223381589678011, 0.109951743655322], 3)
INVARIANTS = 15
THINNEST = 1e-3  # Added to extents, in radii, so that a flat shape has finite proportions.


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...x,...x->...", vectors, vectors))


def quadrature(triangles: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted points with the moments of (n, 3, 3) triangles: six blocks of n."""
    points = RULE_POINTS @ triangles.transpose(1, 0, 2).reshape(3, -1)
    return points.reshape(-1, 3), np.outer(RULE_WEIGHTS, areas).ravel()


@dataclass(frozen=True)
class Moments:
    centre: np.ndarray
    radius: float  # root mean square
    points: np.ndarray  # (3, n), centred, in radii
    weights: np.ndarray  # sum to 1

    @classmethod
    def of(cls, points: np.ndarray, weights: np.ndarray | None = None) -> Moments:
        weights = np.full(len(points), 1 / len(points)) if weights is None else weights / weights.sum()
        centred = np.array(points.T, np.float64, order="C")
        centre = centred @ weights
        centred -= centre[:, None]
        radius = float(np.sqrt(np.einsum("xn,xn->n", centred, centred) @ weights)) or 1.0
        centred /= radius
        return cls(centre, radius, centred, weights)

    @cached_property
    def covariance(self) -> np.ndarray:
        return (self.points * self.weights) @ self.points.T

    @cached_property
    def extents(self) -> np.ndarray:
        """The spread along each principal axis, in radii, thinnest first."""
        return _spreads(self.covariance)

    @cached_property
    def axes(self) -> np.ndarray:
        """The principal axes, as columns."""
        return np.linalg.eigh(self.covariance)[1]

    @cached_property
    def skew(self) -> np.ndarray:
        """(3, 3, 3) third moments, which tell the two ends of an axis apart."""
        return np.stack([(self.points * (row * self.weights)) @ self.points.T for row in self.points])

    def invariants(self, normals: np.ndarray) -> np.ndarray:
        """Numbers that no move, turn, mirroring or scaling changes, given a normal for each point.

        The first three are the logarithms of the extents. All are weighted so that a stretch of 1% moves
        them by about 0.01 or less, and none jumps where two axes are equal.
        """
        points, weights, normals = self.points, self.weights, np.ascontiguousarray(normals.T, np.float64)
        squares = np.einsum("xn,xn->n", points, points)
        heights = np.abs(np.einsum("xn,xn->n", points, normals))
        facing = (normals * weights) @ normals.T
        outer = _spreads((points * (squares * weights)) @ points.T)
        return np.r_[
            np.log(self.extents),
            np.log(outer / self.extents),
            np.linalg.eigvalsh(facing),
            np.sqrt(abs(np.vdot(facing, self.covariance))),
            heights @ weights,
            np.sqrt(heights**2 @ weights),
            (heights * squares) @ weights / 2,
            np.linalg.norm(points @ (squares * weights)) / 2,
            np.linalg.norm(self.skew) / 2,
        ]


def _spreads(covariance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(np.linalg.eigvalsh(covariance))) + THINNEST
