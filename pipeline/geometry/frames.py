"""Canonical frames, which put a shape's flat faces along the axes, or else its principal axes."""

from itertools import combinations

import numpy as np

# How much the spread of the points counts beside the directions of the faces. It decides only
# where the faces do not: on organic shapes, and between equally good sets of faces.
SPREAD_WEIGHT = 0.1
SWEEPS = 6


def frames(points: np.ndarray, normals: np.ndarray, up: int | None = None) -> np.ndarray:
    """Returns rotations, (shapes, 3, 3), such that `points @ frame` is a centred shape's canonical pose.

    `points` and `normals` are (shapes, points, 3).
    The longest axis comes first. With `up`, that axis is kept and comes last.
    The axes' signs are arbitrary, as are the order of equal axes and a round part's angle about its axis.
    """
    covariance = (points.mT @ points).astype(np.float64)
    covariance /= np.trace(covariance, axis1=1, axis2=2)[:, None, None] + 1e-30
    pairs = (normals[..., :, None] * normals[..., None, :]).reshape(*normals.shape[:2], 9)
    flat = covariance.reshape(-1, 9)
    # The quartic form u -> mean (n.u)^4 + weight (u'Cu)^2; the best frame maximises its sum over the axes.
    form = pairs.mT @ pairs / normals.shape[1] + SPREAD_WEIGHT * flat[:, :, None] * flat[:, None, :]
    if up is None:
        normal_covariance = pairs.mean(1, dtype=np.float64).reshape(-1, 3, 3)
        # Both starts rotate with the shape, so a rotated copy climbs to the same maximum.
        starts = np.linalg.eigh(np.stack([covariance, normal_covariance]))[1]
        climbed = _climb(form, starts, list(combinations(range(3), 2)) * SWEEPS)
        value = sum(_apply(form, *[climbed[..., axis]] * 4) for axis in range(3))
        frame = climbed[np.argmax(value, axis=0), np.arange(len(points))]
    else:
        start = np.tile(np.roll(np.eye(3), 2 - up, axis=1), (len(points), 1, 1))
        frame = _climb(form, start, [(0, 1)])
    spread = np.einsum("sia,sij,sja->sa", frame, covariance, frame)
    if up is not None:
        spread[:, 2] = -1
    frame = np.take_along_axis(frame, np.argsort(-spread, axis=1)[:, None], axis=2)
    frame[:, :, 0] *= np.sign(np.linalg.det(frame))[:, None]
    return frame.astype(np.float32)


def _climb(form: np.ndarray, frame: np.ndarray, planes: list[tuple[int, int]]) -> np.ndarray:
    """Maximises the quartic form by Jacobi rotations. The best angle in each plane has a closed form."""
    for first, second in planes:
        u, v = frame[..., first].copy(), frame[..., second].copy()
        z = u + 1j * v
        angle = np.angle(_apply(form, z, z, z, z))[..., None] / 4
        frame[..., first] = np.cos(angle) * u + np.sin(angle) * v
        frame[..., second] = np.cos(angle) * v - np.sin(angle) * u
    return frame


def _apply(form: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    left = (a[..., :, None] * b[..., None, :]).reshape(*a.shape[:-1], 1, 9)
    right = (c[..., :, None] * d[..., None, :]).reshape(*a.shape[:-1], 9, 1)
    return (left @ form @ right)[..., 0, 0]
