"""Draws a sparse cloud as a closed surface, by blending a disc about each point (Zwicker et al. 2001)."""

import numpy as np
from scipy import ndimage

from pipeline.geometry.shading import shades

BACKGROUND = np.float32(-1e3)
LEAST_FACING = 0.3  # A disc that is seen edge-on is tilted this far, so that it still covers some pixels.
BLUR = 0.7  # In pixels.


def draw_discs(
    points: np.ndarray, normals: np.ndarray, radius: float, side: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each pixel's depth, its shade from 0 to 1, and how much of it is covered.

    `points`, (n, 3), are in the coordinates of `raster`, and keep `radius` clear of the border.
    """
    dy, dx = np.nonzero(_disc(radius + 0.5)) - np.array(int(radius + 0.5))
    slopes = -normals[:, :2] / np.copysign(np.abs(normals[:, 2:]).clip(LEAST_FACING), normals[:, 2:])
    rise = slopes @ np.array([dx, dy], np.float32)
    offsets = (np.square(rise) + (dx * dx + dy * dy).astype(np.float32)) / np.float32(radius**2)
    x, y = points[:, :2].astype(np.intp).T
    pixels = ((y * side + x)[:, None] + (dy * side + dx)).clip(0, side * side - 1).ravel()
    depths = np.where(offsets < 1, points[:, 2:] + rise, 2 * BACKGROUND).ravel()
    nearest = np.full(side * side, BACKGROUND)
    np.maximum.at(nearest, pixels, depths)
    # The discs are wide, to leave no holes. Eroding takes back what they overhang at the edges.
    surface = ndimage.grey_closing(nearest.reshape(side, side), 3)
    surface = ndimage.grey_erosion(surface, footprint=_disc(max(round(0.45 * radius), 1) + 0.2))
    behind = (depths - surface.take(pixels)) / np.float32(radius)
    seen = np.flatnonzero(np.abs(behind) < 3)
    weights = np.exp(-4 * offsets.take(seen) - np.square(behind.take(seen)))

    def blended(values: np.ndarray | float) -> np.ndarray:
        sums = np.bincount(pixels.take(seen), weights * values, side * side)
        return ndimage.gaussian_filter(sums.reshape(side, side), BLUR)

    total, lit = blended(1) + 1e-12, (shades(normals) / 255).take(seen // len(dx))
    covered = ndimage.gaussian_filter((surface > BACKGROUND).astype(np.float32), BLUR)
    return blended(depths.take(seen)) / total, blended(lit) / total, (2 * covered - 0.5).clip(0, 1)


def _disc(radius: float) -> np.ndarray:
    steps = np.arange(-int(radius), int(radius) + 1)
    return np.hypot(steps[:, None], steps) <= radius
