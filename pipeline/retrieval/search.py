"""The shapes most like a query: descriptors and invariants propose, and real geometry gives the verdict."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.geometry.box import rounded
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.rms_distance import CLOSE
from pipeline.retrieval.candidates import nearest_rows, same_size_rows
from pipeline.retrieval.index import highest
from pipeline.retrieval.ordering import in_order
from pipeline.retrieval.query import Query
from pipeline.retrieval.reranking import reranked
from pipeline.retrieval.verdicts import VERDICTS, Finding, Judge, Support, Verdict

if TYPE_CHECKING:
    from pipeline.retrieval.collection import Collection

FIRST = 10  # This many matches are the same however many are asked for.
BY_INVARIANTS = 4  # Compared by geometry beside the best by descriptor; and as many again, by size too.
# If nothing is close, this many more are compared, whose invariants are at most this far from the query's.
LAST_RESORT, LAST_RESORT_REACH = 20, 0.2
RERANKED_AT_LEAST = 50  # Averaging over neighbours needs more shapes than a neighbourhood has.
MARGIN = 0.02  # A descriptor is as good as the best if its dot product is within this.
OTHER_SHAPE = 0.04  # Invariants further apart than this are seldom those of one shape.


@dataclass(frozen=True)
class Match:
    row: int
    id: str
    verdict: Verdict
    score: float  # Above 0.9 for a close match, by geometry; else by descriptor.
    similarity: float  # The dot product of the descriptors.
    deviation: float | None  # Of a close match: the typical gap once aligned, as a share of its radius.
    scale: float | None  # Its size over the query's, unless the run has lost one of them.
    extents: list[float] | None  # The box of least volume in mm, longest side first. A graph has none.

    @property
    def close(self) -> bool:
        return self.verdict != "none"


@dataclass(frozen=True)
class Result:
    query: str
    matches: list[Match]

    @property
    def verdict(self) -> Verdict:
        """The strongest that any match has."""
        return min((match.verdict for match in self.matches), key=VERDICTS.index, default=VERDICTS[-1])

    @property
    def close(self) -> bool:
        return self.verdict != "none"


def find_matches(
    collection: Collection, query: Query, count: int, same_size: bool, rerank: bool
) -> list[Match]:
    """The first ten come from a shortlist of fixed length, and the others from a longer one."""
    judge = Judge(collection, query)
    matches = _ranked(collection, query, judge, FIRST, same_size, rerank)
    if count > FIRST:
        listed = {match.row for match in matches}
        more = _ranked(collection, query, judge, count, same_size, rerank)
        matches += [match for match in more if match.row not in listed]
    matches = matches[:count]
    if collection.holds_graphs:
        return matches
    boxes = collection.boxes.extents(np.array([match.row for match in matches], int))
    return [
        match if np.isnan(box).any() else replace(match, extents=rounded(box))
        for match, box in zip(matches, boxes)
    ]


def _ranked(
    collection: Collection, query: Query, judge: Judge, count: int, same_size: bool, rerank: bool
) -> list[Match]:
    """The best `count`: close matches by verdict and gap, then the others by descriptor."""
    if same_size:
        rows = same_size_rows(collection, query, max(count, RERANKED_AT_LEAST * rerank))
    else:
        rows = nearest_rows(collection, query, count)
    if len(rows) == 0:
        return []
    descriptors = collection.descriptors[rows]
    similarity = np.minimum(descriptors @ query.descriptor, 1).astype(np.float64)
    standing = reranked(query.descriptor, descriptors) if rerank else similarity
    scales = (
        collection.sizes[rows] / query.size
        if collection.holds_graphs
        else collection.radii[rows] / query.radius
    )
    apart = lengths(collection.invariants[rows] - query.invariants)
    shortlist = _shortlist(apart, similarity, standing, scales, count)
    findings = judge.findings(rows[shortlist], _support(standing, apart)[shortlist], count)
    if not findings:
        nearest = highest(-apart, LAST_RESORT)[0]
        findings = judge.overlooked(rows[nearest[apart[nearest] < LAST_RESORT_REACH]])
    findings = in_order(findings, dict(zip(rows.tolist(), standing)))

    def match(row: int, finding: Finding | None) -> Match:
        at = rows.searchsorted(row)
        scale = finding.scale if finding else float(scales[at])
        return Match(
            row=row,
            id=collection.run.table["id"][row].as_py(),
            verdict=finding.verdict if finding else "none",
            score=1 - finding.gap if finding else (1 - CLOSE) * float(standing[at]),
            similarity=float(similarity[at]),
            deviation=finding.gap if finding else None,
            scale=None if np.isnan(scale) else scale,
            extents=None,
        )

    others = [row for row in rows[highest(standing, count)[0]].tolist() if row not in findings]
    return [match(row, findings.get(row)) for row in [*findings, *others][:count]]


def _shortlist(
    apart: np.ndarray, similarity: np.ndarray, standing: np.ndarray, scales: np.ndarray, count: int
) -> np.ndarray:
    """The ascending indices of the candidates to compare, given how far `apart` their invariants are."""
    # Training teaches the descriptor to overlook proportions, which are what the invariants see best.
    apart = apart + 0.01
    rankings = (
        (standing, count),
        (-apart * np.sqrt(1.001 - similarity), count),
        (-apart, BY_INVARIANTS),
        (-np.hypot(apart, np.nan_to_num(np.log(scales))), BY_INVARIANTS),
    )
    return np.unique(np.concatenate([highest(*ranking)[0] for ranking in rankings]))


def _support(standing: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Other shapes set the standard, so that a copy in the collection does not hide the similar parts."""
    best = standing[apart > OTHER_SHAPE].max(initial=-1)
    listed = highest(standing, FIRST)[1][-1]
    return np.select(
        [standing > best - MARGIN, standing >= listed], [Support.BEST, Support.LISTED], Support.NONE
    )
