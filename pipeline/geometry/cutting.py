"""Cuts a piece out of a shape."""

import numpy as np

from pipeline.geometry.types import Geometry

FINEST = 1 / 8  # Triangles that cross a ball's border are halved until they are this short, in its radii.


def depths(points: np.ndarray, balls: np.ndarray) -> np.ndarray:
    """Returns the signed depth of (..., 3) points in the (k, 4) balls, each a centre and a radius."""
    deepest = np.full(points.shape[:-1], -np.inf)
    for ball in balls:
        deepest = np.maximum(deepest, ball[3] - np.linalg.norm(points - ball[:3], axis=-1))
    return deepest


def within_balls(shape: Geometry, balls: np.ndarray) -> Geometry:
    """Returns what lies in any of the balls. Triangles that are wholly inside stay as they are."""
    if shape.is_cloud:
        return Geometry(shape.vertices[depths(shape.vertices, balls) >= 0], unit_mm=shape.unit_mm)
    corners, kept = shape.vertices[shape.faces], []
    while len(corners):
        inside = np.any([(depths(corners, ball[None]) >= 0).all(axis=1) for ball in balls], axis=0)
        sides = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2)
        centres, longest = corners.mean(axis=1), sides.max(axis=1)
        crosses = [(depths(centres, ball[None]) > -longest) & (longest > FINEST * ball[3]) for ball in balls]
        split = ~inside & np.any(crosses, axis=0)
        kept.append(corners[~split & (depths(corners, balls) >= 0).all(axis=1)])
        order = (sides[split].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(corners[split], order[..., None], axis=1).swapaxes(0, 1)
        corners = np.concatenate([np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)])
    vertices = np.concatenate(kept).reshape(-1, 3)
    return Geometry(vertices, np.arange(len(vertices), dtype=np.int32).reshape(-1, 3), unit_mm=shape.unit_mm)
