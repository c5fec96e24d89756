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
SHARED = 3  # The weight of the triangles that it shares with the piece.
SPAN = 4  # A scan of a whole side is as long as the shape, which says more than its noisy normals do.


def propose_regions(
    index: RegionIndex, piece: Piece, allowed: np.ndarray, shared: np.ndarray, count: int
) -> np.ndarray:
    """Returns up to `count` of the `allowed` regions, the likeliest first.

    `shared` is the share of the piece's kinds of triangle that each region has.
    """
    by_size = size_costs(index, piece)
    possible = np.flatnonzero(allowed & np.isfinite(by_size[0]))
    if len(possible) == 0:
        return possible
    shortfalls = index.bags.shortfalls(piece.samples, possible[0])[:, possible]
    channels = (NOISY, NOISY, EXACT) if piece.is_scan else (EXACT,)
    bonus = SHARED * np.sqrt(shared[possible])
    costs = [weights @ shortfalls + cost[possible] - bonus for weights, cost in zip(channels, by_size)]
    # The rankings take turns. Of a scan's, the first has three for each of the others' one.
    rankings = [highest(-cost, count)[0] for cost in costs]
    turns = [np.arange(len(ranking)) * (1 if number == 0 else 3) for number, ranking in enumerate(rankings)]
    merged = np.concatenate(rankings)[np.argsort(np.concatenate(turns), kind="stable")]
    return possible[list(dict.fromkeys(merged.tolist()))[:count]]


def size_costs(index: RegionIndex, piece: Piece) -> list[np.ndarray]:
    """Returns what each region's size counts against it in each ranking. It is infinite if too small."""
    excess = np.log(np.maximum(index.areas / piece.samples.area, 1))
    excess[index.diameters < SHORTER * piece.diameter - 6 * piece.noise] = np.inf
    excess[index.areas < SMALLER * piece.samples.area] = np.inf
    if not piece.is_scan:
        return [EXACT_AREA * excess]
    spanning = SPAN * np.abs(np.log(index.diameters / piece.diameter))
    return [NOISY_AREA * excess + spanning, NOISY_AREA * excess, EXACT_AREA * excess]
