"""The largest distance between two aligned surfaces, measured from each to the other's triangles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.descriptors.comparison.alignment import moved, scale_of
from pipeline.descriptors.comparison.moments import lengths
from pipeline.descriptors.comparison.surface import Surface
from pipeline.descriptors.comparison.tolerance import COARSEST_FACETS, Tolerance

SPREAD_PROBES = (128, 1024)
PROBES_AT_ONCE = 65_536
LOOKOUT_STEPS = np.array([2.0, 4.0, 8.0])  # In tolerances.
WITNESSES = 8


@dataclass(frozen=True)
class Verdict:
    deviation: float  # In radii of the fixed surface. A lower bound when there are witnesses.
    witnesses: np.ndarray | None = None  # Points that are out of tolerance, worst first, in their own frame.
    on_fixed: bool = False  # Whether they are the fixed surface's.
    share: float = 0.0  # Of the probes among which they were found, how many are out of tolerance.


def measure(moving: Surface, fixed: Surface, pose: np.ndarray, tolerance: Tolerance) -> Verdict:
    """Stops at the first probes that are out of tolerance."""
    deviation, directions = 0.0, ((moving, fixed, pose), (fixed, moving, np.linalg.inv(pose)))
    for own, other, there in directions:
        unit = scale_of(pose) if other is moving else 1.0
        limit = tolerance.in_radii(fixed.length, fixed.radius) / unit
        for probes in _probes(own, other, there, limit):
            placed = moved(probes, there)
            distances = lengths(other.offsets(placed))
            deviation = max(deviation, unit * float(distances.max(initial=0)))
            over = np.flatnonzero(distances > limit)
            if tolerance.auto and len(over) and not (own.is_cloud or other.is_cloud):
                over = over[
                    distances[over] > limit + _faceting(own, other, probes[over], placed[over], limit)
                ]
            if len(over):
                worst = over[np.argsort(-distances[over])][:: len(over) // (2 * WITNESSES) + 1][:WITNESSES]
                return Verdict(deviation, probes[worst], own is fixed, len(over) / len(probes))
    return Verdict(deviation)


def _faceting(
    own: Surface, other: Surface, probes: np.ndarray, placed: np.ndarray, limit: float
) -> np.ndarray:
    """What the coarser mesh by each probe explains."""
    leeway = np.maximum(own.edges.leeway(probes, limit), other.edges.leeway(placed, limit))
    return np.minimum(leeway, COARSEST_FACETS * other.length)


def _probes(own: Surface, other: Surface, there: np.ndarray, limit: float) -> Iterator[np.ndarray]:
    """Points of `own`, placed so that no feature goes unseen, however little area it has."""
    if own.is_cloud:
        yield from np.split(own.vertices, range(SPREAD_PROBES[0], len(own.vertices), PROBES_AT_ONCE))
        return
    yield from np.split(own.sample[0], SPREAD_PROBES)[:-1]
    # Every triangle is probed, so the wall of any hole is.
    everywhere = np.concatenate([own.corners, own.vertices[own.faces].mean(axis=1), own.edges.creases[0]])
    yield from np.array_split(everywhere, len(everywhere) // PROBES_AT_ONCE + 1)
    if not other.is_cloud:
        yield _across_creases(own, other, np.linalg.inv(there), limit)


def _across_creases(own: Surface, other: Surface, back: np.ndarray, limit: float) -> np.ndarray:
    """Where `own` runs on past an edge of `other`.

    A hole in a thin sheet has hardly any wall. It shows only from the sheet that lacks it, in the middle
    of some large triangle, and the rim of the hole tells where to look.
    """
    middles, outward = other.edges.creases
    steps = limit * np.resize(LOOKOUT_STEPS, len(middles))
    beyond = moved(middles + outward * steps[:, None], back)
    offsets = own.offsets(beyond)
    return (beyond - offsets)[lengths(offsets) < steps * scale_of(back) / 2]
