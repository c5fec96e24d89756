"""How far writing a mesh to a file may have moved its vertices."""

import numpy as np

from pipeline.geometry.sampling import MILLIMETRES

UNITS = (MILLIMETRES["mm"], MILLIMETRES["in"])  # Other metric units have the same decimal grids.
COARSEST_GRID = 1e-3  # As a share of the length. Coarser numbers were chosen by the designer.
DIGITS_SEEN = 7


def binary_rounding(magnitude: float) -> float:
    """Coordinates of this magnitude are single-precision numbers in most files, and again in a data set."""
    return float(np.finfo(np.float32).eps) * magnitude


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
