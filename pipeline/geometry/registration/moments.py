"""Averages over a surface. They depend on its shape, not on how it was cut into triangles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.geometry.triangles import cross

# The symmetric six-point rule for a triangle, exact for polynomials up to degree 4.
_NEAR_EDGE, _NEAR_CORNER = 0.445948490915965, 0.091576213509771
RULE_POINTS = np.concatenate([a + (1 - 3 * a) * np.eye(3) for a in (_NEAR_EDGE, _NEAR_CORNER)])
RULE_WEIGHTS = np.repeat([0.223381589678011, 0.109951743655322], 3)
INVARIANTS = 15
THINNEST = 1e-3  # Added to extents, in radii, so that a flat shape has finite proportions.
FACES_AT_ONCE = 2048  # Sums run over blocks, so that a huge mesh needs little memory beyond its own.

# Points (3, n), centred and in radii; their shares of the surface (n,); and their normals (3, n).
Block = tuple[np.ndarray, np.ndarray, np.ndarray]


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...x,...x->...", vectors, vectors))


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...x,...x->...", first, second)


def unit(vectors: np.ndarray) -> np.ndarray:
    """The directions of the vectors. A zero vector stays zero."""
    return vectors / (lengths(vectors)[..., None] + 1e-30)


def blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


@dataclass(frozen=True)
class Moments:
    centre: np.ndarray
    radius: float  # root mean square
    covariance: np.ndarray  # in radii
    quadrature: Callable[[], Iterable[Block]]  # Weighted points that have the shape's moments.

    @classmethod
    def of(cls, points: np.ndarray) -> Moments:
        """The moments of an (n, 3) cloud."""
        weights = np.full(len(points), 1 / len(points))
        centred = np.array(points.T, np.float64, order="C")
        centre = centred @ weights
        centred -= centre[:, None]
        radius = float(np.sqrt(np.einsum("xn,xn->n", centred, centred) @ weights)) or 1.0
        centred /= radius
        covariance = (centred * weights) @ centred.T
        return cls(centre, radius, covariance, lambda: [(centred, weights, np.zeros_like(centred))])

    @classmethod
    def of_mesh(cls, vertices: np.ndarray, faces: np.ndarray, areas: np.ndarray) -> Moments:
        """Exact integrals over the triangles."""
        shares, axes = areas / areas.sum(), np.ascontiguousarray(vertices.T)
        centre = axes @ sum(np.bincount(corner, shares, len(vertices)) for corner in faces.T) / 3

        def triangles() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for block in blocks(len(faces), FACES_AT_ONCE):
                yield axes.take(faces[block].T, axis=1) - centre[:, None, None], shares[block]

        covariance = np.zeros((3, 3))
        for corners, weights in triangles():
            for points in (*corners.transpose(1, 0, 2), corners.sum(axis=1)):
                covariance += (points * weights) @ points.T / 12
        radius = float(np.sqrt(np.trace(covariance)))

        def quadrature() -> Iterator[Block]:
            for corners, weights in triangles():
                normals = np.array(cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
                yield (
                    (RULE_POINTS / radius @ corners).reshape(3, -1),
                    np.outer(RULE_WEIGHTS, weights).ravel(),
                    np.tile(unit(normals.T).T, len(RULE_WEIGHTS)),
                )

        return cls(centre, radius, covariance / radius**2, quadrature)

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
        return np.sum([_skew(points, weights) for points, weights, _ in self.quadrature()], axis=0)

    def invariants(self, normals: np.ndarray | None = None) -> np.ndarray:
        """Returns (INVARIANTS,) numbers that no shift, rotation, mirroring or scaling changes.

        A cloud may give (n, 3) normals. The first three numbers are the logarithms of the extents. All are
        weighted so that a stretch of 1% moves them by about 0.01 or less, and none jumps where two axes
        are equal.
        """
        sums = [
            _higher_moments(
                points, weights, own if normals is None else np.array(normals.T, float, order="C")
            )
            for points, weights, own in self.quadrature()
        ]
        outer, facing, heights, skew = (np.sum(parts, axis=0) for parts in zip(*sums))
        return np.concatenate(
            [
                np.log(self.extents),
                np.log(_spreads(outer) / self.extents),
                np.linalg.eigvalsh(facing),
                [np.sqrt(abs(np.vdot(facing, self.covariance)))],
                [heights[0], np.sqrt(heights[1]), heights[2] / 2],
                [np.linalg.norm(np.trace(skew)) / 2, np.linalg.norm(skew) / 2],
            ]
        )


def _higher_moments(points: np.ndarray, weights: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, ...]:
    squares = np.einsum("xn,xn->n", points, points)
    heights = np.abs(np.einsum("xn,xn->n", points, normals))
    return (
        (points * (squares * weights)) @ points.T,
        (normals * weights) @ normals.T,
        np.array([heights @ weights, heights**2 @ weights, (heights * squares) @ weights]),
        _skew(points, weights),
    )


def _skew(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.array([(points * (row * weights)) @ points.T for row in points])


def _spreads(covariance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(np.linalg.eigvalsh(covariance))) + THINNEST
