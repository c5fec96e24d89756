"""The pose in which a shape is shown."""

from itertools import permutations
from typing import Any

import numpy as np

from pipeline.geometry.box import NEAR_TIE, Box
from pipeline.geometry.modality import modality_of
from pipeline.geometry.types import Geometry

PARALLEL = 0.9999  # The cosine of a little under a degree, which is rare by chance.


def pose_of(shape: Geometry, points: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    """Returns a rotation that squares the shape's box with the view: `vertices @ pose` has z up.

    `points` are drawn evenly from the shape, and are centred. A shape that was drawn along the axes stays as
    it is, and so does every shape of a run in which the pose has a meaning.
    """
    as_drawn = np.roll(np.eye(3, dtype=np.float32), 2 - "xyz".index(settings["up"]), axis=1)
    if settings["pose"] != "any":
        return as_drawn
    box, own_extents = Box.of(shape), np.ptp(shape.vertices[shape.used_vertices()], axis=0)
    if (np.sort(own_extents)[::-1] <= NEAR_TIE * box.extents).all():
        return as_drawn
    if np.abs(box.axes).max() > PARALLEL:
        return (_nearest_to_file(box.axes) @ as_drawn).astype(np.float32)
    return _laid_flat(box.axes, modality_of(shape).sites(shape, points)).astype(np.float32)


def _nearest_to_file(axes: np.ndarray) -> np.ndarray:
    """Orders and signs the axes so that they rotate the shape least."""
    axes = max((axes[:, order] for order in permutations(range(3))), key=lambda own: np.abs(own).trace())
    return axes * np.sign(axes.diagonal())


def _laid_flat(axes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Signs the axes so that the heavy end goes left, back and down, and like parts face the same way."""
    posed = points @ axes
    skew = (posed * posed * posed).mean(0) * [1, -1, 1]
    axes = axes * np.where(skew < 0, -1, 1)
    axes[:, np.abs(skew).argmin()] *= np.sign(np.linalg.det(axes))  # A picture is never a mirror image.
    return axes
