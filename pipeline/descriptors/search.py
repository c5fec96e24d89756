"""The shapes most like a query: descriptors and invariants propose, real geometry ranks the close ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.descriptors.comparison.isomorphism import is_same
from pipeline.descriptors.comparison.likeness import CLOSE, FINE, gap
from pipeline.descriptors.comparison.moments import Moments, lengths
from pipeline.descriptors.comparison.surface import Surface
from pipeline.descriptors.index import highest
from pipeline.descriptors.reranking import reranked
from pipeline.shapes.geometry import Geometry, Graph
from pipeline.shapes.operators import Shapes
from pipeline.shapes.sampling import Sample, sample

if TYPE_CHECKING:
    from pipeline.descriptors.collection import Collection

POOL = 200  # Candidates by descriptor, and as many by invariants.
BY_INVARIANTS, BY_BOTH = 4, 10  # Compared by geometry, beside the best by descriptor.
MOST_BY_DESCRIPTOR = 50
DISAGREEMENT = 0.1
SAME_SIZE = np.log(1.08)  # Thread sizes and preferred numbers are 12% or more apart.
SAME_GRAPH = 0.9999  # Renumbering the nodes changes a descriptor by rounding alone.
MOST_FACES = 500_000  # Of a finer query, the sampled points stand in.


@dataclass(frozen=True)
class Match:
    row: int
    id: str
    score: float  # Best first: above 0.9 for a close match, by geometry; else by descriptor.
    similarity: float  # The dot product of the descriptors.
    deviation: float | None  # Of a close match: the typical gap once aligned, as a share of its radius.
    scale: float  # Its size over the query's.

    @property
    def close(self) -> bool:
        return self.deviation is not None


@dataclass(frozen=True)
class Result:
    query: str
    matches: list[Match]

    @property
    def close(self) -> bool:
        """Whether any match has nearly the query's geometry."""
        return any(match.close for match in self.matches)


@dataclass(frozen=True)
class Query:
    descriptor: np.ndarray
    invariants: np.ndarray
    radius: float  # mm
    surface: Surface | None
    row: int | None = None
    graph: Graph | None = None

    @classmethod
    def of_row(cls, collection: Collection, row: int) -> Query:
        surface = graph = None
        if collection.holdings.present[row]:
            geometry = collection.surface(row)
            surface, graph = _comparable(geometry, *collection.cloud(row)), geometry.graph
        return cls(
            collection.descriptors[row],
            collection.invariants[row],
            collection.radii[row],
            surface,
            row,
            graph,
        )

    @classmethod
    def of_geometry(cls, collection: Collection, geometry: Geometry, settings: PrepareSettings) -> Query:
        drawn = sample(geometry, settings)
        shape = collection.run.model.shape_of(geometry, drawn, settings)
        return cls.of_shape(collection, geometry, drawn, shape)

    @classmethod
    def of_shape(cls, collection: Collection, geometry: Geometry, drawn: Sample, shape: Shapes) -> Query:
        moments = Moments.of(drawn.points)
        return cls(
            collection.run.model.describe(shape)[0],
            moments.invariants(drawn.normals).astype(np.float32),
            moments.radius * drawn.size,
            _comparable(geometry, drawn.points, drawn.normals),
            graph=geometry.graph,
        )


def find_matches(
    collection: Collection, query: Query, count: int, same_size: bool, rerank: bool
) -> list[Match]:
    if collection.holds_graphs:
        return _graph_matches(collection, query, count, same_size, rerank)
    rows = _candidates(collection, query, max(POOL, 2 * count), same_size)
    similarity, standing = _by_descriptor(query, collection.descriptors[rows], rerank)
    # Training teaches the descriptor to overlook proportions, which are what the invariants see best.
    apart = lengths(collection.invariants[rows] - query.invariants) + 0.01
    both = apart * np.sqrt(1.001 - similarity)
    rankings = (
        (standing, np.clip(count, BY_BOTH, MOST_BY_DESCRIPTOR)),
        (-apart, BY_INVARIANTS),
        (-both, BY_BOTH),
    )
    chosen = [highest(*ranking)[0] for ranking in rankings]
    gaps = np.full(len(rows), np.inf)
    if query.surface is not None:
        measured = np.unique(np.concatenate(chosen))
        measured = measured[collection.holdings.present[rows[measured]]]
        clouds = collection.holdings.clouds(rows[measured])
        gaps[measured] = [gap(query.surface, Surface(cloud)) for cloud in clouds]
    # A short bush and a nut nearly coincide. Where geometry is that vague, the descriptor must agree.
    gaps[(gaps > FINE) & (standing < standing[chosen[0]].min(initial=1) - DISAGREEMENT)] = np.inf
    scores = np.where(np.isfinite(gaps), 1 - gaps, (1 - CLOSE) * standing)
    return _best(collection, count, rows, scores, similarity, gaps, collection.radii[rows] / query.radius)


def _graph_matches(
    collection: Collection, query: Query, count: int, same_size: bool, rerank: bool
) -> list[Match]:
    """A graph's drawing says nothing, so descriptors alone rank. Only the same graph is close."""
    nodes = collection.holdings.facts["size"].to_numpy()
    own, pool = len(query.graph) if query.graph else nodes[query.row], max(POOL, 2 * count)
    if same_size:
        rows = np.flatnonzero(np.abs(np.log(nodes / own)) < SAME_SIZE)
        rows = rows[highest(collection.descriptors[rows] @ query.descriptor, pool)[0]]
    else:
        rows = collection.index.nearest(query.descriptor[None], pool)[0][0]
    rows = rows[rows != query.row]
    similarity, standing = _by_descriptor(query, collection.descriptors[rows], rerank)
    scores = (1 - CLOSE) * standing
    suspects = np.flatnonzero((similarity > SAME_GRAPH) & collection.holdings.present[rows])
    suspects = suspects[:MOST_BY_DESCRIPTOR]
    for place, shape in zip(suspects, collection.holdings.surfaces(rows[suspects])):
        if query.graph and shape.graph and is_same(query.graph, shape.graph):
            scores[place] = 1
    gaps = np.where(scores == 1, 0, np.inf)
    return _best(collection, count, rows, scores, similarity, gaps, nodes[rows] / own)


def _by_descriptor(query: Query, candidates: np.ndarray, rerank: bool) -> tuple[np.ndarray, np.ndarray]:
    """Their dot products with the query, and what they are ranked by."""
    similarity = np.minimum(candidates @ query.descriptor, 1).astype(np.float64)
    return similarity, reranked(query.descriptor, candidates) if rerank and len(candidates) else similarity


def _best(
    collection: Collection,
    count: int,
    rows: np.ndarray,
    scores: np.ndarray,
    similarity: np.ndarray,
    gaps: np.ndarray,
    scales: np.ndarray,
) -> list[Match]:
    return [
        Match(
            row=int(rows[place]),
            id=collection.table["id"][rows[place]].as_py(),
            score=float(scores[place]),
            similarity=float(similarity[place]),
            deviation=float(gaps[place]) if np.isfinite(gaps[place]) else None,
            scale=float(scales[place]),
        )
        for place in highest(scores, count)[0]
    ]


def _comparable(geometry: Geometry, points: np.ndarray, normals: np.ndarray) -> Surface | None:
    if geometry.graph is not None:
        return None
    return Surface(geometry if 0 < len(geometry.faces) <= MOST_FACES else Geometry(points, normals=normals))


def _candidates(collection: Collection, query: Query, count: int, same_size: bool) -> np.ndarray:
    """Ascending rows, without the query's own."""
    nearness = collection.invariants @ (2 * query.invariants) - collection.squared_invariants
    if same_size:
        # Every extent must agree: an M6 and an M8 bolt of one length have nearly the same radius.
        ratios = (
            collection.invariants[:, :3]
            - query.invariants[:3]
            + np.log(collection.radii / query.radius)[:, None]
        )
        allowed = np.flatnonzero((np.abs(ratios) < SAME_SIZE).all(axis=1))
        by_descriptor = allowed[highest(collection.descriptors[allowed] @ query.descriptor, count)[0]]
        by_invariants = allowed[highest(nearness[allowed], count)[0]]
    else:
        by_descriptor = collection.index.nearest(query.descriptor[None], count)[0][0]
        by_invariants = highest(nearness, count)[0]
    rows = np.union1d(by_descriptor, by_invariants)
    return rows[rows != query.row]
