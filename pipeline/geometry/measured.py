"""Measures what a bare point cannot show: walls, hollows and how the surface bends around it.

Everything is measured on the sampled cloud, so a scan and any mesh of one part get the same channels.
None depends on the pose, or on the sign of a normal.
"""

import numpy as np

from pipeline.geometry.sampling import distinct, spacing
from pipeline.geometry.types import Geometry

POINTS, CHANNELS = 768, 15
STEPS = 30  # In one unit of a channel, which is stored as a byte.
OPEN = 4  # The distance to the wall of a ray that leaves the shape.
THINNEST = 0.01  # Nearer surfaces count as the point's own, which noise and rounding would otherwise split.
LEAST_FACING = 0.4  # A ray that grazes a surface more flatly than this cosine cannot locate it.
HULL_DIRECTIONS = 128
PATCH_POINTS = 1024
PATCH_AREAS = (2.5, 12)  # In squared spacings.
ROW, COLUMN = np.triu_indices(3)
TWICE_OFF_DIAGONAL = (2 - (ROW == COLUMN)).astype(np.float32)


def measured_channels(cloud: Geometry) -> np.ndarray:
    """Returns int8 channels, (points, CHANNELS), of the first POINTS of a centred sample of radius 1.

    They are the nearer and the farther wall along the normal, whether either side is open, the depth below
    the convex hull, the distances to the two planes that enclose the shape along the normal, and `_bending`.
    """
    points, normals = distinct(cloud)
    count, radius = min(POINTS, len(points)), max(spacing(points), 1e-3)
    walls = _walls(points, normals, count, radius)
    reach = np.log(walls.clip(max=2) + 0.02)
    # A point's outside is the side with more room.
    outward = np.tanh(2 * (np.log(walls[:, 1] + 0.02) - np.log(walls[:, 0] + 0.02)))
    channels = [
        *(1 + np.array([np.minimum(*reach.T), np.maximum(*reach.T)]) / 1.5),
        np.maximum(*walls.T) == OPEN,
        *_depths(points, normals[:count]),
        *_bending(points, normals, outward, radius),
    ]
    rounded = np.rint(STEPS * np.column_stack(channels)).clip(-127, 127).astype(np.int8)
    return rounded[np.arange(min(POINTS, len(cloud.vertices))) % count]


def _products(vectors: np.ndarray) -> np.ndarray:
    """Returns the six distinct entries of each vector's outer product."""
    return vectors[:, ROW] * vectors[:, COLUMN]


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def _walls(points: np.ndarray, normals: np.ndarray, count: int, radius: float) -> np.ndarray:
    """Casts rays against and along the first `count` normals, at a disc about each point: (count, 2)."""
    origins, rays = points[:count], normals[:count]
    feet = origins - _dots(origins, rays)[:, None] * rays
    # The squared distance from a line is a quadratic form in the point, so one product gives all of them.
    lines = np.column_stack([((ROW == COLUMN) - _products(rays)) * TWICE_OFF_DIAGONAL, -2 * feet])
    squares = lines @ np.column_stack([_products(points), points]).T
    ray, disc = np.divmod(np.flatnonzero(squares < (radius**2 - _dots(feet, feet))[:, None]), len(points))
    offsets = points.take(disc, 0) - origins.take(ray, 0)
    directions, facing = rays.take(ray, 0), normals.take(disc, 0)
    cosines, along = _dots(directions, facing), _dots(offsets, directions)
    across = _dots(offsets, facing) * np.sign(cosines)
    hits = across / np.abs(cosines).clip(1e-3)
    # On the point's own surface, however it curves, `along` and `across` have opposite signs.
    is_wall = (np.abs(cosines) > LEAST_FACING) & (along * across > 0) & (np.abs(hits - along) < 2 * radius)
    along, across = np.abs(along), np.abs(across)
    is_wall &= (along + across > 2 * THINNEST) & (np.minimum(along, across) > 0.7 * THINNEST)
    walls = np.full(2 * count, OPEN, np.float32)
    np.minimum.at(walls, (2 * ray + (hits > 0))[is_wall], np.abs(hits[is_wall]))
    return walls.reshape(count, 2)


def _depths(points: np.ndarray, normals: np.ndarray) -> list[np.ndarray]:
    """The hull is taken to be the slabs that enclose the shape along some of its own normals."""
    heights = normals @ points[:PATCH_POINTS].T
    low, high = heights.min(1, keepdims=True), heights.max(1, keepdims=True)
    own = heights.diagonal()[:, None]
    below, above = (own - low)[:, 0], (high - own)[:, 0]
    some = slice(HULL_DIRECTIONS)
    slabs = heights[some, : len(normals)]
    depth = np.minimum(high[some] - slabs, slabs - low[some]).min(0)
    return [3 * np.sqrt(depth), 2 * np.sqrt(np.minimum(below, above)), 2 * np.sqrt(np.maximum(below, above))]


def _bending(points: np.ndarray, normals: np.ndarray, outward: np.ndarray, radius: float) -> list[np.ndarray]:
    """Describes a small and a large ball about each point, and then how much surface the large one holds.

    A ball gives how far its normals are from the point's own, whether they span two directions and three,
    and whether its points lie outside or inside the tangent plane.
    """
    count, usual = len(outward), min(PATCH_POINTS, len(points)) / len(points)
    own, facing, points = points[:count], normals[:count], points[:PATCH_POINTS]
    squares = (
        np.column_stack([-2 * own, np.ones_like(outward)])
        @ np.column_stack([points, _dots(points, points)]).T
    )
    summed = np.column_stack([_products(normals[:PATCH_POINTS]), points, np.ones(len(points), np.float32)])
    channels = []
    for area in PATCH_AREAS:
        sums = (squares < (area * radius**2 - _dots(own, own))[:, None]).astype(np.float32) @ summed
        held = sums[:, -1].clip(1)
        covariance, centre = sums[:, :6] / held[:, None], sums[:, 6:9] / held[:, None]
        xx, xy, xz, yy, yz, zz = covariance.T
        determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
        channels += [
            2 * np.sqrt((1 - (covariance * _products(facing)) @ TWICE_OFF_DIAGONAL).clip(0)),
            2 * np.sqrt((1 - np.square(covariance) @ TWICE_OFF_DIAGONAL).clip(0)),
            5 * np.cbrt(determinant.clip(0)),
            3 * outward * _dots(centre - own, facing) / (area**0.5 * radius),
        ]
    return [*channels, np.log(held / (4 * PATCH_AREAS[-1] * usual))]
