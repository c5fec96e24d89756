"""Which shapes can lie within a stated distance of each other, judged by their convex hulls.

If two shapes are within t, each hull fits inside the other one grown by t. Steiner's formula gives the mean
width, area and volume of the grown hull, whatever the pose. So this test never loses a pair.
"""

from collections.abc import Iterator

import numpy as np

from pipeline.geometry.registration.moments import dots, lengths
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance

# In mm. `radius` is half the mean width. `error` is how far the measured hull may lie inside the true one.
HULL = np.dtype([(name, float) for name in ("radius", "area", "volume", "tolerance", "error")])
MOST_POINTS, CELLS = 50_000, 128  # A larger mesh is thinned to a point in each cell of a grid.
SCALE_DOUBT = 3  # When the scale is free, matching the mean widths can widen a gap this many times.


def measure_hull(surface: Surface, tolerance: Tolerance) -> tuple[float, ...]:
    from scipy.spatial import ConvexHull

    points, error = surface.corners, 1e-5
    if len(points) > MOST_POINTS:
        cell = surface.length / CELLS
        keys = np.floor(points / cell).astype(np.int64) @ (4 * CELLS) ** np.arange(3)
        points, error = points[np.unique(keys, return_index=True)[1]], cell * np.sqrt(3)
    # A speck of a tetrahedron gives even a flat shape a solid hull, and Qhull's joggle a sound one.
    hull = ConvexHull(np.concatenate([points, points[0] + 1e-6 * np.eye(3)]), qhull_options="QJ")
    corners, normals = hull.points[hull.simplices], hull.equations[:, :3]
    sides = lengths(np.roll(corners, 1, axis=1) - np.roll(corners, 2, axis=1))
    angles = np.arccos(np.clip(dots(normals[:, None], normals[hull.neighbors]), -1, 1))
    radius, size = (sides * angles).sum() / (16 * np.pi), surface.radius
    limit = tolerance.in_radii(surface.length, size)
    return radius * size, hull.area * size**2, hull.volume * size**3, limit * size, error * size


def possible_pairs(hulls: np.ndarray, scaled: bool) -> Iterator[tuple[int, int]]:
    """Yields pairs of indices into `hulls`, the lower first. A pair has the tolerance of its first shape."""
    from scipy.spatial import cKDTree

    if scaled:
        hulls, radii = hulls.copy(), hulls["radius"]
        for name, power in zip(HULL.names or (), (1, 2, 3, 1, 1)):
            hulls[name] /= radii**power
        hulls["tolerance"] *= SCALE_DOUBT
        hulls["error"] *= SCALE_DOUBT
    # Growing a hull by a share of its radius moves neither coordinate by more than that share.
    embedding = np.column_stack(
        [np.log(hulls["radius"]), hulls["area"] / (32 * np.pi * hulls["radius"] ** 2)]
    )
    tree, error = cKDTree(embedding), (hulls["error"] / hulls["radius"]).max()
    for first, own in enumerate(hulls):
        share = own["tolerance"] / own["radius"] + 2 * error
        reach = share / (1 - share) if share < 1 else np.inf
        others = np.array(tree.query_ball_point(embedding[first], reach, p=np.inf, return_sorted=True))
        others = others[others > first]
        gap = own["tolerance"] + own["error"] + hulls["error"][others]
        for second in others[_fits(own, hulls[others], gap) & _fits(hulls[others], own, gap)]:
            yield first, int(second)


def _fits(inner: np.ndarray, outer: np.ndarray, gap: np.ndarray) -> np.ndarray:
    radius, area, volume = outer["radius"], outer["area"], outer["volume"]
    return (
        (inner["radius"] <= radius + gap)
        & (inner["area"] <= area + 4 * np.pi * gap * (2 * radius + gap))
        & (inner["volume"] <= volume + area * gap + 4 * np.pi * gap**2 * (radius + gap / 3))
    )
