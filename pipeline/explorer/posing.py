"""The pose in which a shape is shown."""

from typing import Any

import numpy as np

from pipeline.shapes.pose import frames

POINTS, NORMALS = 1024, 256


def poses(points: np.ndarray, normals: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    """(shapes, 3, 3) rotations; `points @ pose` is how a shape is shown, with z up.

    A shape that was drawn along the axes stays as it is. Any other lies flat in its canonical frame.
    """
    as_drawn = np.roll(np.eye(3, dtype=np.float32), 2 - "xyz".index(settings["up"]), axis=1)
    if settings["pose"] != "any":
        return np.tile(as_drawn, (len(points), 1, 1))
    points, normals = points[:, :POINTS], normals[:, :POINTS]
    laid = [_laid_flat(*shape) for shape in zip(points, normals, frames(points, normals))]
    return np.array([as_drawn if _is_square(pose) else pose for pose in laid], np.float32)


def _is_square(frame: np.ndarray) -> bool:
    """One axis within a degree of the file's, or all within five: rare by chance."""
    cosines = np.abs(frame).max(0)
    return cosines.max() > 0.9999 or cosines.min() > 0.997


def _laid_flat(points: np.ndarray, normals: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The canonical frame follows faces only on average. Lengths need it to lie on one exactly."""
    normals = normals[:NORMALS]
    cosines = np.abs(normals @ normals.T)
    support = (cosines > 1 - 1e-5).sum(1)
    first = support.argmax()
    seconds = [frame[:, np.abs(normals[first] @ frame).argmin()]]
    if (across := cosines[first] < 1e-2).any():
        seconds.append(normals[(support * across).argmax()])
    candidates = [_frame_of(normals[first], second) for second in seconds[::-1]]
    boxes = [np.ptp(candidate.T @ points.T, axis=1).prod() for candidate in [*candidates, frame]]
    # The tightest box decides, but faces win a near tie, and the more so the larger they are.
    handicap = 1.04 + 2 * support[first] / len(normals)
    frame = [*candidates, frame][np.argmin(boxes * handicap ** np.arange(len(boxes)))]

    posed = points @ frame
    order = np.argsort(-(posed * posed).mean(0))
    # The heavy end goes left, back and down, so that like parts face the same way.
    skew = (posed * posed * posed).mean(0)[order] * [1, -1, 1]
    frame = frame[:, order] * np.where(skew < 0, -1, 1)
    frame[:, np.abs(skew).argmin()] *= np.sign(np.linalg.det(frame))  # never a mirror image
    return frame


def _frame_of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.qr(np.column_stack([first, second]), mode="complete").Q
