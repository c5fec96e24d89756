"""The matches of a search, and the steps that searches of shapes and of graphs share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.geometry.modality import modality_of
from pipeline.geometry.operators import Shapes
from pipeline.geometry.registration.rms_distance import CLOSE
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.sampling import Sample, in_unit_frame
from pipeline.geometry.types import Geometry
from pipeline.retrieval.duplicates import Pair
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.helpers import Helpers
from pipeline.retrieval.index import Index, highest
from pipeline.retrieval.linking import Rules
from pipeline.retrieval.query import Query
from pipeline.retrieval.reranking import reranked
from pipeline.retrieval.verdicts import VERDICTS, Finding, Verdict

if TYPE_CHECKING:
    from pipeline.datasets.progress import Progress

FIRST = 10  # This many matches are the same however many are asked for.

QueryKind = TypeVar("QueryKind", bound=Query)


@dataclass(frozen=True)
class Match:
    row: int
    id: str
    verdict: Verdict
    score: float  # Above 0.9 for a close match, by geometry; else by descriptor.
    similarity: float  # The dot product of the descriptors.
    deviation: float | None  # Of a close match: the RMS surface distance, as a share of its radius.
    scale: float | None  # Its size over the query's, unless the run has lost one of them.
    extents: list[float] | None  # The box of least volume in mm, longest side first. A graph has none.
    path: str = ""  # Of the file that it was read from.
    label: str | None = None
    group: int | None = None
    attributes: dict[str, str] = field(default_factory=dict, hash=False)
    stale: str | None = None  # Why its file no longer reads, if this is its last good shape.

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

    def as_record(self) -> dict[str, Any]:
        """Returns a line of `search --json`."""
        matches = [vars(match) | {"close": match.close} for match in self.matches]
        for match in matches:
            del match["row"]
        return {"query": self.query, "verdict": self.verdict, "close": self.close, "matches": matches}


class Matcher(ABC, Generic[QueryKind]):
    """Searches an index and a geometry store, and finds their duplicates. Each modality has a subclass."""

    def __init__(self, index: Index, geometry_store: GeometryStore) -> None:
        self.index, self.geometry_store = index, geometry_store
        self.helpers: Helpers | None = None  # A server sets them. A single command would only wait for them.

    @abstractmethod
    def query_of_row(self, row: int) -> QueryKind:
        """Makes a query of a stored shape."""

    @abstractmethod
    def query_of_sample(self, shape: Geometry, drawn: Sample, shapes: Shapes) -> QueryKind:
        """Makes a query of a new `shape` in the unit frame. `shapes` is what the model reads of it."""

    @abstractmethod
    def find_matches(
        self, query: QueryKind, count: int, same_size: bool, rerank: bool, allowed: np.ndarray | None = None
    ) -> list[Match]:
        """Lists the best `count` matches among the rows that `allowed` marks, the close ones first."""

    @abstractmethod
    def find_pairs(self, rules: Rules, rows: np.ndarray, progress: Progress) -> list[Pair]:
        """Lists the shapes among these ascending rows that are copies of one another."""

    @property
    @abstractmethod
    def judges_similarity(self) -> bool:
        """Whether a search without a close match shows that no stored shape is like the query."""

    @abstractmethod
    def describe_pair(self, pair: Pair) -> str:
        """Puts a pair of duplicates into one line for the user."""

    @abstractmethod
    def describe_tolerance(self, tolerance: Tolerance) -> str:
        """Says in one sentence what counted as a duplicate."""

    def query_of_geometry(self, geometry: Geometry, settings: PrepareSettings) -> QueryKind:
        """Makes a query of a shape as it was read from its file."""
        drawn = modality_of(geometry).sample(geometry, settings)
        shapes = self.geometry_store.run.model.shape_of(geometry, drawn, settings)
        return self.query_of_sample(in_unit_frame(geometry, drawn, settings), drawn, shapes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(shapes,): the millimetres in one unit of each shape's frame, or each graph's number of nodes."""
        return np.from_dlpack(self.geometry_store.metadata["size"].combine_chunks())

    def _stored_shape(self, row: int) -> Geometry | None:
        return next(self.geometry_store.surfaces([row])) if self.geometry_store.present[row] else None

    @staticmethod
    def _with_fixed_start(ranked: Callable[[int], list[Match]], count: int) -> list[Match]:
        """Takes the first ten matches from a shortlist of fixed length, and the others from a longer one."""
        matches = ranked(FIRST)
        if count > FIRST:
            listed = {match.row for match in matches}
            matches += [match for match in ranked(count) if match.row not in listed]
        return matches[:count]

    def _similarities(self, query: Query, rows: np.ndarray, rerank: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's dot product with the query, and its standing: the same after any re-ranking."""
        descriptors = self.index.descriptors[rows]
        similarity = np.minimum(descriptors @ query.descriptor, 1).astype(np.float64)
        return similarity, reranked(query.descriptor, descriptors) if rerank else similarity

    def _listed(
        self,
        rows: np.ndarray,
        findings: dict[int, Finding],
        similarity: np.ndarray,
        standing: np.ndarray,
        scales: np.ndarray,
        count: int,
    ) -> list[Match]:
        """Lists the findings in their order, then other rows by standing. The arrays follow `rows`."""

        def match(row: int, finding: Finding | None) -> Match:
            at = rows.searchsorted(row)
            scale = finding.scale if finding else float(scales[at])
            return Match(
                row=row,
                id=self.geometry_store.run.table["id"][row].as_py(),
                verdict=finding.verdict if finding else "none",
                score=1 - finding.rms_distance if finding else (1 - CLOSE) * float(standing[at]),
                similarity=float(similarity[at]),
                deviation=finding.rms_distance if finding else None,
                scale=None if np.isnan(scale) else scale,
                extents=None,
            )

        others = [row for row in rows[highest(standing, count)[0]].tolist() if row not in findings]
        return [match(row, findings.get(row)) for row in [*findings, *others][:count]]
