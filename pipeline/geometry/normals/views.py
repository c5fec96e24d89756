"""Coordinates in which to fit a surface.

A surface that is swept out by a uniform motion is a curve once that motion is divided out: its profile.
Points that are too sparse to show a tooth or a thread in space lie densely along the profile.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

# How much a distance along the motion counts when neighbours are chosen. It must count a little, since an
# axis is never found exactly, and the facets of a round part blur its profile.
ALONG_AXIS, AROUND_AXIS = 0.01, 0.1


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.finfo(float).tiny)


class View:
    """Plain space, in which any surface can be fitted."""

    neighbours: ClassVar[int] = 18  # Of a patch.
    # A factor on a patch's uncertainty. A sweep that fits as well is the simpler explanation.
    handicap: ClassVar[float] = 2

    def coordinates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the coordinates in which the surface is fitted, and those that choose the neighbours."""
        return points, points

    def normals(self, points: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Converts unit normals from the coordinates of the fit to normals in space."""
        return fitted


@dataclass(frozen=True)
class Extrusion(View):
    frame: np.ndarray  # (3, 3), whose last column is the axis
    neighbours, handicap = 10, 1

    def coordinates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rotated = points @ self.frame
        return rotated[:, :2], rotated * [1, 1, ALONG_AXIS]

    def normals(self, points: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return fitted @ self.frame[:, :2].T


@dataclass(frozen=True)
class Revolution(View):
    frame: np.ndarray  # (3, 3), whose last column is the axis
    centre: np.ndarray  # (2,): where the axis lies along the other two
    neighbours, handicap = 12, 1

    def cylindrical(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each point's radius, angle and height."""
        x, y, height = (points @ self.frame - [*self.centre, 0]).T
        return np.hypot(x, y), np.arctan2(y, x), height

    def coordinates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radius, angle, height = self.cylindrical(points)
        return np.c_[radius, height], np.c_[radius, height, AROUND_AXIS * radius.mean() * angle]

    def normals(self, points: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        radius, angle, _ = self.cylindrical(points)
        across = (fitted[:, 0] + 1j * self.twist(radius) * fitted[:, 1]) * np.exp(1j * angle)
        return unit(np.c_[across.real, across.imag, fitted[:, 1]] @ self.frame.T)

    def twist(self, radius: np.ndarray) -> np.ndarray:
        """Returns a normal's component around the axis, divided by its component along it."""
        return np.zeros_like(radius)


@dataclass(frozen=True)
class Screw(Revolution):
    rise: float  # Along the axis, for each radian. Negative for a thread of the other hand.
    neighbours = 24

    def coordinates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radius, angle, height = self.cylindrical(points)
        profile = np.c_[radius, (height - self.rise * angle) % (2 * np.pi * abs(self.rise))]
        return profile, np.c_[profile, ALONG_AXIS * height]

    def twist(self, radius: np.ndarray) -> np.ndarray:
        return -self.rise / np.maximum(radius, abs(self.rise))
