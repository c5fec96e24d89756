"""Parts with one dimension `k` times as large, and `n` facets on a circle."""

import numpy as np
import trimesh
from manifold3d import CrossSection, Manifold

from benchmarks.planted import geometry_of
from pipeline.geometry.types import Geometry


def rod(radius, length, n):
    return Manifold.cylinder(length, radius, quality=n, center=True)


def box(*sides):
    return Manifold.cube(sides, True)


def washer(outer, inner, height, n):
    return geometry_of(rod(outer / 2, height, n) - rod(inner / 2, 2 * height, n))


def angle(wall, length):
    return geometry_of(box(35, 35, length) - box(35, 35, 2 * length).translate((wall, wall, 0)))


def bent_sheet(k, n):
    turns = np.linspace(0, np.pi / 2, n // 4 + 1)
    arc, outer = np.column_stack([np.cos(turns), np.sin(turns)]), 2 + k
    outline = [[[outer, -40]], arc * outer, [[-60, outer], [-60, 2]], arc[::-1] * 2, [[2, -40]]]
    return geometry_of(CrossSection([np.concatenate(outline)]).extrude(1000))


def spring(k, n):
    turns, around = np.linspace(0, 6 * np.pi, 3 * n + 1)[:, None], np.arange(n)[:, None] * 2 * np.pi / n
    outward = np.hstack([np.cos(turns), np.sin(turns), 0 * turns])
    along = np.hstack([-10 * np.sin(turns), 10 * np.cos(turns), 1 + 0 * turns]) / np.hypot(10, 1)
    wire = np.cos(around) * outward[:, None] + np.sin(around) * np.cross(outward, along)[:, None]
    vertices = (10 * outward + turns * [0, 0, 1])[:, None] + k * wire
    rings = np.arange(len(vertices) * n).reshape(-1, n)
    (a, b), (d, c) = ((rows[:-1], rows[1:]) for rows in (rings, np.roll(rings, -1, axis=1)))
    sides = [np.stack(corners, axis=-1).reshape(-1, 3) for corners in ((a, b, c), (a, c, d))]
    ends = [
        np.column_stack([np.full(n - 2, end[0]), end[1:-1], end[2:]]) for end in (rings[0], rings[-1, ::-1])
    ]
    return Geometry(vertices.reshape(-1, 3), np.concatenate(sides + ends))


def o_ring(k, n):
    ring = trimesh.creation.torus(20, 1.5 * k, n, n)
    return Geometry(np.array(ring.vertices), np.array(ring.faces))


def _plate(k, n):
    # The hole's facets start at another angle for each size, so that no two vertices meet.
    return box(200, 100, 10) - rod(k, 99, n).rotate((0, 0, 777 * k)).translate((30, 10, 0))


BY_DIMENSION = {
    "wall of a 3 m pipe": lambda k, n: washer(48, 48 - 6 * k, 3000, n),
    "wall of a 6 m angle": lambda k, n: angle(3 * k, 6000),
    "thickness of a bent sheet": bent_sheet,
    "wire of a spring": spring,
    "height of a washer": lambda k, n: washer(20, 10, 2 * k, n),
    "diameter of a 1 m rod": lambda k, n: geometry_of(rod(4 * k, 1000, n)),
    "small hole in a large plate": lambda k, n: geometry_of(_plate(k, n)),
    "hole across a shaft": lambda k, n: geometry_of(
        rod(10, 100, n) - rod(2 * k, 99, n).rotate((90, 0, 0)).translate((0, 0, 20))
    ),
    "thin rib on a block": lambda k, n: geometry_of(
        box(200, 100, 80) + box(0.5 * k, 20, 10).translate((30, 10, 44)) - rod(5, 999, n)
    ),
}
