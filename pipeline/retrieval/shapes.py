"""Search and duplicates among 3D shapes. Descriptors and invariants propose, and registration decides."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.geometry.box import rounded
from pipeline.geometry.operators import Shapes
from pipeline.geometry.registration.moments import Moments, lengths
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.sampling import Sample
from pipeline.geometry.types import Geometry
from pipeline.retrieval import duplicates
from pipeline.retrieval.boxes import Boxes
from pipeline.retrieval.candidates import nearest_rows, same_size_rows
from pipeline.retrieval.duplicates import Pair
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.index import Index, highest
from pipeline.retrieval.linking import Rules
from pipeline.retrieval.measures import Measures
from pipeline.retrieval.ordering import in_order
from pipeline.retrieval.query import ShapeQuery
from pipeline.retrieval.search import FIRST, Match, Matcher
from pipeline.retrieval.verdicts import Judge, Support

if TYPE_CHECKING:
    from pipeline.datasets.progress import Progress

BY_INVARIANTS = 4  # Compared by geometry beside the best by descriptor; and as many again, by size too.
# If nothing is close, this many more are compared, whose invariants are at most this far from the query's.
LAST_RESORT, LAST_RESORT_REACH = 20, 0.2
RERANKED_AT_LEAST = 50  # Averaging over neighbours needs more shapes than a neighbourhood has.
MARGIN = 0.02  # A descriptor is as good as the best if its dot product is within this.
OTHER_SHAPE = 0.04  # Invariants further apart than this are seldom those of one shape.


class ShapeMatcher(Matcher[ShapeQuery]):
    def __init__(self, index: Index, geometry_store: GeometryStore, boxes: Boxes) -> None:
        super().__init__(index, geometry_store)
        self.measures = Measures(geometry_store, boxes)

    def query_of_row(self, row: int) -> ShapeQuery:
        shape, metadata = self._stored_shape(row), self.geometry_store.metadata.slice(row, 1).to_pylist()[0]
        return ShapeQuery(
            descriptor=self.index.descriptors[row],
            size=metadata["size"],
            shape=shape,
            row=row,
            invariants=self.measures.invariants[row],
            radius=metadata["radius"],
            hash=metadata["hash"],
            centre=np.array(metadata["centre"]),
            cloud=None if shape is None else next(self.geometry_store.clouds([row])),
        )

    def query_of_sample(self, shape: Geometry, drawn: Sample, shapes: Shapes) -> ShapeQuery:
        moments = Moments.of(drawn.points)
        return ShapeQuery(
            descriptor=self.geometry_store.run.model.describe(shapes)[0],
            size=drawn.size,
            shape=shape,
            row=None,
            invariants=moments.invariants(drawn.normals).astype(np.float32),
            radius=moments.radius * drawn.size,
            hash=drawn.hash,
            centre=drawn.centre,
            cloud=Geometry(drawn.points, normals=drawn.normals),
        )

    def find_matches(
        self, query: ShapeQuery, count: int, same_size: bool, rerank: bool, allowed: np.ndarray | None = None
    ) -> list[Match]:
        judge = Judge(self.measures, query, self.helpers)
        matches = self._with_fixed_start(
            lambda wanted: self._ranked(query, judge, wanted, same_size, rerank, allowed), count
        )
        boxes = self.measures.boxes.extents(np.array([match.row for match in matches], int))
        return [
            match if np.isnan(box).any() else replace(match, extents=rounded(box))
            for match, box in zip(matches, boxes)
        ]

    def find_pairs(self, rules: Rules, rows: np.ndarray, progress: Progress) -> list[Pair]:
        return duplicates.find_pairs(self.geometry_store, rules, rows, progress)

    @property
    def judges_similarity(self) -> bool:
        return not self.geometry_store.trouble

    def describe_pair(self, pair: Pair) -> str:
        kind = pair.kind + (f" x{pair.scale:.4g}" if "scaled" in pair.kind else "")
        return f"{pair.a} = {pair.b} ({kind}, within {pair.deviation:.2g} mm)"

    def describe_tolerance(self, tolerance: Tolerance) -> str:
        return f"Tolerance: {tolerance}."

    def _ranked(
        self,
        query: ShapeQuery,
        judge: Judge,
        count: int,
        same_size: bool,
        rerank: bool,
        allowed: np.ndarray | None,
    ) -> list[Match]:
        """Lists the best `count` matches: close ones by verdict and distance, then others by descriptor."""
        if same_size:
            rows = same_size_rows(
                self.index, self.measures, query, max(count, RERANKED_AT_LEAST * rerank), allowed
            )
        else:
            rows = nearest_rows(self.index, self.measures, query, count, allowed)
        if len(rows) == 0:
            return []
        similarity, standing = self._similarities(query, rows, rerank)
        scales = self.measures.radii[rows] / query.radius
        apart = lengths(self.measures.invariants[rows] - query.invariants)
        shortlist = _shortlist(apart, similarity, standing, scales, count)
        findings = judge.findings(rows[shortlist], _support(standing, apart)[shortlist], count)
        if not findings:
            nearest = highest(-apart, LAST_RESORT)[0]
            findings = judge.overlooked(rows[nearest[apart[nearest] < LAST_RESORT_REACH]])
        findings = in_order(findings, dict(zip(rows.tolist(), standing)))
        return self._listed(rows, findings, similarity, standing, scales, count)


def _shortlist(
    apart: np.ndarray, similarity: np.ndarray, standing: np.ndarray, scales: np.ndarray, count: int
) -> np.ndarray:
    """Picks the ascending indices of the candidates to compare. `apart` is the distance of invariants."""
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
