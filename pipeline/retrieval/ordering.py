"""The order of a query's close matches."""

from dataclasses import replace

import numpy as np

from pipeline.retrieval.candidates import SAME_SIZE
from pipeline.retrieval.verdicts import VERDICTS, Finding

# Sampling moves an RMS distance by this share, and facets by this much.
DISTANCE_NOISE, LEAST_DISTANCE_NOISE = 0.15, 0.002
SIMILARITY_NOISE = 0.001
# Geometry overrules the descriptor's choice if that one is this many times as far as the nearest, plus this.
OVERRULING_FACTOR, OVERRULING_DISTANCE = 3, 0.01


def in_order(findings: dict[int, Finding], similarity: dict[int, float]) -> dict[int, Finding]:
    """Sorts the findings as they are to be listed. Both arguments are keyed by row."""
    findings = _by_verdict_and_distance(findings)
    if not findings:
        return findings
    nearest, favourite = next(iter(findings)), max(findings, key=similarity.__getitem__)
    if similarity[favourite] > similarity[nearest] + SIMILARITY_NOISE and _may_overtake(
        findings[favourite], findings[nearest]
    ):
        return {favourite: findings[favourite]} | findings
    return findings


def _may_overtake(favourite: Finding, nearest: Finding) -> bool:
    """A keyway hardly adds to a distance, yet it makes another kind of shaft. The descriptor sees it."""
    if nearest.verdict != "similar" or nearest.rms_distance < LEAST_DISTANCE_NOISE:
        return False
    if (
        _are_equal(nearest.rms_distance, favourite.rms_distance)
        and _has_same_size(nearest)
        and not _has_same_size(favourite)
    ):
        return False
    return favourite.rms_distance < OVERRULING_FACTOR * nearest.rms_distance + OVERRULING_DISTANCE


def _by_verdict_and_distance(findings: dict[int, Finding]) -> dict[int, Finding]:
    """Among equals the same size comes first.

    Distances that differ only by noise are equal, and so are all those of the query's own shape. A match
    that is put ahead of its equal takes that one's distance, so that noise makes no score rise down the list.
    """
    keys: dict[int, tuple[float, ...]] = {}
    least_equal = -np.inf
    for row, found in sorted(findings.items(), key=lambda item: item[1].rms_distance):
        if found.verdict != "similar":
            keys[row] = (VERDICTS.index(found.verdict), abs(np.log(found.scale)), found.rms_distance)
            continue
        if not _are_equal(least_equal, found.rms_distance):
            least_equal = found.rms_distance
        keys[row] = (
            VERDICTS.index(found.verdict),
            least_equal,
            not _has_same_size(found),
            found.rms_distance,
        )
    rows = sorted(keys, key=keys.__getitem__)
    distances = np.minimum.accumulate([findings[row].rms_distance for row in reversed(rows)])[::-1]
    return {
        row: replace(findings[row], rms_distance=float(rms_distance))
        for row, rms_distance in zip(rows, distances)
    }


def _are_equal(lesser_distance: float, rms_distance: float) -> bool:
    return rms_distance <= (1 + DISTANCE_NOISE) * lesser_distance + LEAST_DISTANCE_NOISE


def _has_same_size(found: Finding) -> bool:
    return abs(np.log(found.scale)) < SAME_SIZE
