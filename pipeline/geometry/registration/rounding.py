"""How far writing a mesh to a file may have moved its vertices."""

import numpy as np

from pipeline.geometry.sampling import MILLIMETRES

UNITS = (MILLIMETRES["mm"], MILLIMETRES["in"])  # Other metric units have the same decimal grids.
COARSEST_GRID = 1e-3  # As a share of the length. Coarser numbers were chosen by the designer.
DIGITS_SEEN = 7
SINGLE = float(np.finfo(np.float32).eps)
FAR = 100  # In lengths of the shape.


def binary_rounding(points: np.ndarray, distance: float, length: float) -> float:
    """In mm: how far single precision may have moved the points of a shape at this distance from the origin.

    Most files hold single-precision numbers, and so does a data set. Far from the origin they would excuse
    real differences, so there the points must show that they were rounded: a CAD file's are not.
    """
    assumed = SINGLE * (min(distance, FAR * length) + length)
    if distance > FAR * length:
        for unit in MILLIMETRES.values():
            values = points / unit
            if np.abs(values - values.astype(np.float32)).max() * unit <= 2 * SINGLE * length:
                return min(SINGLE * (distance + length), COARSEST_GRID * length)
    return assumed


def decimal_rounding(points: np.ndarray, noise: float, length: float) -> float:
    """In mm: the step of the last digit, if the points were written with few decimals or significant digits.

    Round numbers alone prove nothing, since designers choose them too. Rounding shows in a last digit that
    takes nearly every value. `noise` is the error that the coordinates have gained since.
    """
    worst = 0.0
    for unit in UNITS:
        values = np.abs(points.ravel()) / unit
        decades = np.floor(np.log10(values + noise / unit))
        fixed, significant = np.ones_like(values), 10 ** (decades - decades.max())
        for power in range(int(np.log10(COARSEST_GRID * length / unit) // 1), -12, -1):
            step = 10.0**power
            if step * unit < 6 * noise:
                break
            if any(_on_grid(values, step * shares, noise / unit) for shares in (fixed, significant)):
                worst = max(worst, step * unit)
                break
    return worst


def _on_grid(values: np.ndarray, steps: np.ndarray, noise: float) -> bool:
    multiples = np.rint(values / steps)
    if (np.abs(values - multiples * steps) > noise).any():
        return False
    return len(np.unique(multiples[steps > 6 * noise] % 10)) >= DIGITS_SEEN
