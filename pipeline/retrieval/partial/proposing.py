"""Orders a run's regions by how likely each is to hold a piece."""

import numpy as np

from pipeline.geometry.registration.piece import Piece
from pipeline.retrieval.index import highest
from pipeline.retrieval.partial.index import RegionIndex

# A region may be smaller than a piece by these shares, as sampling errs and a cut may have been capped.
SHORTER, SMALLER = 0.85, 0.6
# The weights of the bag's channels for an exact piece and for a noisy one.
EXACT, NOISY = np.array([1, 0, 0.7, 0.7]), np.array([0.3, 1, 0, 0])
# A large surface has some of everything, so the logarithm of its area counts against it by this much.
EXACT_AREA, NOISY_AREA = 0.08, 0.25
SPAN = 4  # A scan of a whole side is as long as the shape, which says more than its noisy normals do.


def propose_regions(index: RegionIndex, piece: Piece, allowed: np.ndarray, count: int) -> np.ndarray:
    """Returns up to `count` of the `allowed` regions, the likeliest first."""
    first = int(index.diameters.searchsorted(SHORTER * piece.diameter - 6 * piece.noise))
    possible = first + np.flatnonzero((allowed & (index.areas > SMALLER * piece.samples.area))[first:])
    shortfalls = index.bags.shortfalls(piece.samples, first)[:, possible]
    excess = np.log(np.maximum(index.areas[possible] / piece.samples.area, 1))
    costs = [EXACT @ shortfalls + EXACT_AREA * excess]
    if piece.is_scan:
        noisy = NOISY @ shortfalls + NOISY_AREA * excess
        spanning = noisy + SPAN * np.abs(np.log(index.diameters[possible] / piece.diameter))
        costs = [spanning, noisy, *costs]
    # The rankings take turns. Of a scan's, the first takes as many as the other two.
    rankings = [highest(-cost, count)[0] for cost in costs]
    turns = [np.arange(len(ranking)) * (1 if number == 0 else 3) for number, ranking in enumerate(rankings)]
    merged = np.concatenate(rankings)[np.argsort(np.concatenate(turns), kind="stable")]
    return possible[list(dict.fromkeys(merged.tolist()))[:count]]
