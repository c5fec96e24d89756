"""The sketches and solids that the families are built from. Round things turn about z."""

from collections.abc import Iterable, Sequence

import numpy as np
from manifold3d import CrossSection, Manifold, OpType

SEGMENTS = 32
HOLE_SEGMENTS = 16

Outline = Sequence[Sequence[float]] | np.ndarray


def polygon(outline: Outline) -> CrossSection:
    """The outline runs anticlockwise."""
    return CrossSection([np.asarray(outline, float)])


def circle(radius: float, x: float = 0, y: float = 0, segments: int = SEGMENTS) -> CrossSection:
    return CrossSection.circle(radius, segments).translate((x, y))


def rectangle(width: float, height: float, x: float = 0, y: float = 0) -> CrossSection:
    return CrossSection.square((width, height), True).translate((x, y))


def rounded(width: float, height: float, radius: float) -> CrossSection:
    x, y = width / 2 - radius, height / 2 - radius
    return holes(radius, [(x, y), (-x, y), (x, -y), (-x, -y)]).hull()


def holes(radius: float, centres: Iterable[Sequence[float]]) -> CrossSection:
    circles = [circle(radius, x, y, HOLE_SEGMENTS) for x, y in centres]
    return CrossSection.batch_boolean(circles, OpType.Add)


def around(sketch: CrossSection, count: int) -> CrossSection:
    return CrossSection.batch_boolean([sketch.rotate(360 * i / count) for i in range(count)], OpType.Add)


def hole_circle(radius: float, distance: float, count: int) -> CrossSection:
    return around(circle(radius, distance, segments=HOLE_SEGMENTS), count)


def toothed(root: float, tip: float, count: int) -> CrossSection:
    """A wheel of trapezoid teeth."""
    angles = 2 * np.pi / count * (np.arange(count)[:, None] + [0, 0.2, 0.45, 0.65]).ravel()
    radii = np.tile([root, tip, tip, root], count)
    return polygon(np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]))


def slab(sketch: CrossSection, bottom: float, top: float) -> Manifold:
    return sketch.extrude(top - bottom).translate((0, 0, bottom))


def turned(profile: Outline) -> Manifold:
    """What a lathe makes of a closed outline of (radius, z)."""
    return polygon(profile).revolve(SEGMENTS)


def along_x(solid: Manifold) -> Manifold:
    return solid.rotate((0, 90, 0))
