"""The motions that may have swept out a part: their axes, and the pitch of a thread."""

from operator import itemgetter

import numpy as np
from scipy.spatial.transform import Rotation

from pipeline.geometry.frames import frames
from pipeline.geometry.normals.patches import Patches
from pipeline.geometry.normals.views import Extrusion, Revolution, Screw, View

SEEDS = 512
SLENDER = 0.3  # A rod or a plate with such proportions is swept along or about its odd axis.
SHEET = 0.85  # With this share of its points on its two faces, the rest of a plate is its cut edge.
ROUND = 0.2  # With fewer of its normals meeting the axis, a part is no solid of revolution.
HEIGHTS, PADDING = 1024, 16  # Of the periodogram.
FEWEST_TURNS, LEAST_PEAK = 3, 5  # The peak is in multiples of the noise.


def likely_views(points: np.ndarray, normals: np.ndarray) -> list[View]:
    """Proposes views for the centred `points` whose `normals` are still zero. Any `Screw` comes last."""
    settled = np.count_nonzero(normals, axis=1) > 0
    at, facing = _surest_normals(points, normals, settled)
    by_faces = frames(points[None], facing[None])[0].astype(np.float64)
    variances, by_spread = (part[..., ::-1] for part in np.linalg.eigh(points.T @ points))
    odd = [axis for axis, rank in ((0, 0), (2, 1)) if variances[rank + 1] < SLENDER**2 * variances[rank]]
    pairs = [(frame, axis) for axis in odd for frame in (by_faces, by_spread)]
    axes = [
        np.roll(frame, 2 - axis, axis=1) for frame, axis in pairs or [(by_faces, axis) for axis in range(3)]
    ]
    extrusions: list[View] = [Extrusion(frame) for frame in axes]
    # In any other view, so thin an edge would look like a part of the faces.
    if 2 in odd and np.mean(np.abs(normals @ by_spread[:, 2]) > 0.999) > SHEET:
        return extrusions[-2:]
    revolution, share = max((_revolution(frame, points, at, facing) for frame in axes), key=itemgetter(1))
    cylinder = _cylinder(revolution, points[~settled])
    screw, peak = max((_thread(axis, points[~settled]) for axis in (revolution, cylinder)), key=itemgetter(1))
    rotational = [revolution] * (share > ROUND) + [screw] * (peak > LEAST_PEAK)
    return [View(), *extrusions, Extrusion(cylinder.frame), *rotational]


def _surest_normals(
    points: np.ndarray, normals: np.ndarray, settled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns some points of the planes and of the best patches, with their normals."""
    patches, flat = Patches(View(), points[~settled], SEEDS), np.flatnonzero(settled)[: 2 * SEEDS]
    sure = np.flatnonzero(patches.errors <= max(0.02, np.quantile(patches.errors, 0.3)))
    return np.vstack([points[flat], points[~settled][sure]]), np.vstack(
        [normals[flat], patches.gradients[sure]]
    )


def _revolution(
    frame: np.ndarray, points: np.ndarray, at: np.ndarray, facing: np.ndarray
) -> tuple[Revolution, float]:
    """Fits the axis that the normals meet, by reweighted least squares, and estimates the share that do."""
    section = points @ frame[:, :2]
    middle = (section.max(axis=0) + section.min(axis=0)) / 2
    offsets, tangents = at @ frame[:, :2] - middle, facing @ frame[:, [1, 0]] * [1, -1]
    moments, shift = np.einsum("nx,nx->n", tangents, offsets), np.zeros(2)
    for scale in (0.1, 0.03, 0.01, 0.005, 0.005):
        weighted = tangents.T / (1 + ((tangents @ shift - moments) / scale) ** 2)
        shift = np.linalg.solve(weighted @ tangents + 1e-3 * np.eye(2), weighted @ moments)
    angles = (moments - tangents @ shift) / (np.linalg.norm(offsets - shift, axis=1) + 1e-9)
    return Revolution(frame, middle + shift), float(np.mean(1 / (1 + (angles / 0.02) ** 2)))


def _cylinder(start: Revolution, points: np.ndarray) -> Revolution:
    """Fits the axis that most points are equally far from. Normals mislead on threads and thin walls."""
    radius, angle, height = start.cylindrical(points)
    outwards = np.c_[np.cos(angle), np.sin(angle)]
    terms = np.c_[outwards, outwards * height[:, None], np.ones(len(points))]
    fit = np.r_[np.zeros(4), np.median(radius)]
    for _ in range(5):
        gaps = radius - terms @ fit
        weighted = terms.T / (1 + (gaps / (3 * np.median(np.abs(gaps)) + 1e-9)) ** 2) ** 2
        fit = np.linalg.solve(weighted @ terms + 1e-9 * np.eye(5), weighted @ radius)
    frame = start.frame @ Rotation.from_rotvec([-fit[3], fit[2], 0]).as_matrix()
    return Revolution(frame, (start.frame[:, :2] @ (start.centre + fit[:2])) @ frame[:, :2])


def _thread(revolution: Revolution, points: np.ndarray) -> tuple[Screw, float]:
    """Returns the likeliest thread and its peak. A thread's radius is periodic in `angle - height / rise`."""
    radius, angle, height = revolution.cylindrical(points)
    relief = np.clip(radius, *np.quantile(radius, [0.25, 0.75]))
    waves, length = (relief - relief.mean()) * np.exp(1j * angle), np.ptp(height) + 1e-9
    by_height = np.zeros(HEIGHTS * PADDING, complex)
    np.add.at(by_height, ((height - height.min()) * (HEIGHTS / length)).astype(int), waves)
    frequencies = np.fft.fftfreq(len(by_height), length / HEIGHTS)
    # A pitch is well below the radius. Slower waves come from a keyway, or an axis that is off.
    plausible = np.abs(frequencies) > max(FEWEST_TURNS / length, 1 / (np.median(radius) + 1e-9))
    strengths = np.abs(np.fft.fft(by_height)) * plausible
    rise = 1 / (2 * np.pi * (frequencies[strengths.argmax()] or 1))
    peak = float(strengths.max() / (np.linalg.norm(waves) + 1e-12))
    return Screw(revolution.frame, revolution.centre, rise), peak
