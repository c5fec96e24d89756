"""Rotations, mirrored ones included, that may lay one shape over another. ICP starts from them.

Principal axes settle most shapes. Where two extents are equal, as on round and n-fold symmetric parts,
the angle about the third axis comes from correlating the shapes around it. Where all three are equal,
the directions of the farthest corners serve as axes.
"""

from itertools import permutations, product

import numpy as np

from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.surface import Surface

AXIS_SWAPS = np.array(
    [
        np.eye(3)[list(order)] * signs
        for order in permutations(range(3))
        for signs in product((1, -1), repeat=3)
    ]
)
EQUAL_EXTENTS = 0.12  # Extents this close, as a log ratio, leave their axes in doubt.
EXTENT_MARGIN = 0.1
SAME_ROTATION = 1 + 2 * np.cos(np.radians(2))  # The trace of a rotation by 2 degrees.
SAME_CORNER = 1e-4
SPINS = 360
ANCHORS = 12
PEAKS = 3
SECTORS, HARMONICS, ANGLES = 256, 48, 720

AxisPair = tuple[np.ndarray, np.ndarray]  # Two frames, whose last columns are to coincide.


def likely_rotations(moving: Surface, fixed: Surface, handedness: int | None) -> np.ndarray:
    """Returns (k, 3, 3) rotations, best first by moments. `handedness` is their determinant, or None."""
    rotations = [fixed.moments.axes @ AXIS_SWAPS @ moving.moments.axes.T]
    rotations += [_correlated_spins(moving, fixed, pair) for pair in _spin_axes(moving, fixed)]
    found = _with_handedness(np.concatenate(rotations), handedness)
    spread = np.linalg.norm(found @ _spread(moving) @ found.mT - _spread(fixed), axis=(1, 2))
    plausible = spread <= spread.min() + EXTENT_MARGIN
    found = found[plausible]
    skew = (found @ moving.moments.skew.reshape(3, 9)).reshape(-1, 3, 3, 3)
    skew = found[:, None] @ skew @ found.mT[:, None] - fixed.moments.skew
    found = found[np.argsort(spread[plausible] + lengths(skew.reshape(-1, 27)), kind="stable")]
    flat = found.reshape(-1, 9)
    return found[~np.triu(flat @ flat.T > SAME_ROTATION, 1).any(axis=0)]


def corner_spins(moving: Surface, fixed: Surface, handedness: int) -> np.ndarray:
    """Returns the (k, 3, 3) rotations about a round part's axis that bring its facets into step."""
    rotations = [np.empty((0, 3, 3))]
    for pair, flip, mirror in _ways_up(moving, fixed, handedness):
        own, others = (shape.corners @ frame for shape, frame in zip((moving, fixed), pair))
        x, y, z = own[lengths(own[:, :2]).argmax()]
        apart = np.hypot(lengths(others[:, :2]) - np.hypot(x, y), others[:, 2] - flip * z)
        alike = others[apart < apart.min() + SAME_CORNER]
        angles = np.unique(np.arctan2(alike[:, 1], alike[:, 0]).round(7))[:SPINS] - mirror * np.arctan2(y, x)
        rotations.append(_spins(pair, angles, flip, mirror))
    return np.concatenate(rotations)


def every_spin(moving: Surface, fixed: Surface, handedness: int) -> np.ndarray:
    """Returns (k, 3, 3) rotations by each degree about a round part's axis. Other shapes get none."""
    angles = np.linspace(0, 2 * np.pi, SPINS, endpoint=False)
    rotations = [
        _spins(pair, angles, flip, mirror) for pair, flip, mirror in _ways_up(moving, fixed, handedness)
    ]
    return np.concatenate([corner_spins(moving, fixed, handedness), *rotations])


def _ways_up(moving: Surface, fixed: Surface, handedness: int) -> list[tuple[AxisPair, int, int]]:
    return [
        (pair, flip, flip * handedness * round(np.linalg.det(pair[0] @ pair[1])))
        for pair in _spin_axes(moving, fixed)[:1]
        for flip in (1, -1)
    ]


def _with_handedness(rotations: np.ndarray, handedness: int | None) -> np.ndarray:
    return rotations if handedness is None else rotations[np.linalg.det(rotations) * handedness > 0]


def _spread(surface: Surface) -> np.ndarray:
    return (surface.moments.axes * surface.moments.extents) @ surface.moments.axes.T


def _spin_axes(moving: Surface, fixed: Surface) -> list[AxisPair]:
    gaps = np.minimum(*(np.diff(np.log(surface.moments.extents)) for surface in (moving, fixed)))
    if gaps.min() > EQUAL_EXTENTS:
        return []
    order = [0, 1, 2] if gaps[0] < gaps[1] else [1, 2, 0]
    pairs = [(moving.moments.axes[:, order], fixed.moments.axes[:, order])]
    if gaps.max() < EQUAL_EXTENTS:
        anchor = _anchors(moving, 1)[0]
        pairs += [(anchor, other) for other in _anchors(fixed, ANCHORS)]
    return pairs


def _anchors(surface: Surface, most: int) -> list[np.ndarray]:
    """Returns (3, 3) frames about the directions of the farthest corners."""
    reach = lengths(surface.corners)
    far = np.flatnonzero(reach > 0.9 * reach.max())
    directions = (surface.corners[far] / reach[far, None])[np.argsort(-reach[far])]
    frames: list[np.ndarray] = []
    while len(directions) and len(frames) < most:
        frames.append(np.linalg.eigh(np.outer(directions[0], directions[0]))[1])
        # Spins try both ends of an axis, so the opposite corner is covered too.
        directions = directions[np.abs(directions @ directions[0]) < 0.95]
    return frames


def _correlated_spins(moving: Surface, fixed: Surface, pair: AxisPair) -> np.ndarray:
    first, second = _harmonics(moving, pair[0]), _harmonics(fixed, pair[1])
    ways = list(product((1, -1), repeat=2))
    products = {1: second * first.conj(), -1: second * first}
    spectra = [(products[mirror][0] + flip * products[mirror][1]).sum(axis=0) for flip, mirror in ways]
    agreements = np.fft.irfft(spectra, ANGLES)
    are_peaks = (agreements >= np.roll(agreements, 1, axis=1)) & (
        agreements >= np.roll(agreements, -1, axis=1)
    )
    rotations = []
    for (flip, mirror), agreement, is_peak in zip(ways, agreements, are_peaks):
        peaks = np.flatnonzero(is_peak)
        best = peaks[np.argsort(-agreement[peaks])[:PEAKS]]
        rotations.append(_spins(pair, best * (2 * np.pi / ANGLES), flip, mirror))
    return np.concatenate(rotations)


def _harmonics(surface: Surface, frame: np.ndarray) -> np.ndarray:
    if (key := frame.tobytes()) not in surface.harmonics:
        surface.harmonics[key] = _circular_spectrum(surface, frame)
    return surface.harmonics[key]


def _circular_spectrum(surface: Surface, frame: np.ndarray) -> np.ndarray:
    """Returns (2, rings, harmonics) around the frame's last axis: the even part along it, then the odd."""
    (x, y, z), (normal_x, normal_y, _) = (frame.T @ part.T for part in surface.sample)
    radii = np.sqrt(x * x + y * y) + 1e-12
    sectors = (np.arctan2(y, x) * (SECTORS / 2 / np.pi)).round().astype(int) % SECTORS
    # A surface of revolution never faces sideways, so this weight picks out holes, teeth and flats.
    weights = 0.02 + ((x * normal_y - y * normal_x) / radii) ** 2
    rings = weights * np.cos(np.outer(np.arange(3), np.pi * radii / radii.max()))
    rows = [
        np.bincount(sectors, ring * factor, SECTORS) for factor in (1, z / (z.std() + 1e-3)) for ring in rings
    ]
    return np.fft.rfft(rows)[:, :HARMONICS].reshape(2, len(rings), -1)


def _spins(pair: AxisPair, angles: np.ndarray, flip: int, mirror: int) -> np.ndarray:
    spins = np.zeros((len(angles), 3, 3))
    spins[:, 0, 0], spins[:, 0, 1] = np.cos(angles), -np.sin(angles) * mirror
    spins[:, 1, 0], spins[:, 1, 1] = np.sin(angles), np.cos(angles) * mirror
    spins[:, 2, 2] = flip
    return pair[1] @ spins @ pair[0].T
