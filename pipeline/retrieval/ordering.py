"""The order of a query's close matches."""

from dataclasses import replace

import numpy as np

from pipeline.retrieval.candidates import SAME_SIZE
from pipeline.retrieval.verdicts import VERDICTS, Finding

GAP_NOISE, LEAST_GAP_NOISE = 0.15, 0.002  # Sampling moves a gap by this share, and facets by this much.
SIMILARITY_NOISE = 0.001
# Geometry overrules the descriptor's first choice if that one's gap is this many times the least, plus this.
OVERRULING_FACTOR, OVERRULING_GAP = 3, 0.01


def in_order(findings: dict[int, Finding], similarity: dict[int, float]) -> dict[int, Finding]:
    """Both are keyed by row."""
    findings = _by_verdict_and_gap(findings)
    if not findings:
        return findings
    nearest, favourite = next(iter(findings)), max(findings, key=similarity.__getitem__)
    if similarity[favourite] > similarity[nearest] + SIMILARITY_NOISE and _may_overtake(
        findings[favourite], findings[nearest]
    ):
        return {favourite: findings[favourite]} | findings
    return findings


def _may_overtake(favourite: Finding, nearest: Finding) -> bool:
    """A keyway hardly adds to a gap, yet it makes another kind of shaft. The descriptor sees it."""
    if nearest.verdict != "similar" or nearest.gap < LEAST_GAP_NOISE:
        return False
    if _are_equal(nearest.gap, favourite.gap) and _has_same_size(nearest) and not _has_same_size(favourite):
        return False
    return favourite.gap < OVERRULING_FACTOR * nearest.gap + OVERRULING_GAP


def _by_verdict_and_gap(findings: dict[int, Finding]) -> dict[int, Finding]:
    """Among equals the same size comes first.

    Gaps that differ only by noise are equal, and so are all gaps of the query's own shape. A match that
    is put ahead of its equal takes that one's gap, so that noise makes no score rise down the list.
    """
    keys: dict[int, tuple[float, ...]] = {}
    least_equal = -np.inf
    for row, found in sorted(findings.items(), key=lambda item: item[1].gap):
        if found.verdict != "similar":
            keys[row] = (VERDICTS.index(found.verdict), abs(np.log(found.scale)), found.gap)
            continue
        if not _are_equal(least_equal, found.gap):
            least_equal = found.gap
        keys[row] = (VERDICTS.index(found.verdict), least_equal, not _has_same_size(found), found.gap)
    rows = sorted(keys, key=keys.__getitem__)
    gaps = np.minimum.accumulate([findings[row].gap for row in reversed(rows)])[::-1]
    return {row: replace(findings[row], gap=float(gap)) for row, gap in zip(rows, gaps)}


def _are_equal(lesser_gap: float, gap: float) -> bool:
    return gap <= (1 + GAP_NOISE) * lesser_gap + LEAST_GAP_NOISE


def _has_same_size(found: Finding) -> bool:
    return abs(np.log(found.scale)) < SAME_SIZE
