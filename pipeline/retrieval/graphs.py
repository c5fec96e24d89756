"""Search and duplicates among graphs. A drawing says nothing, so only an isomorphic graph is close."""

from __future__ import annotations

from collections import defaultdict
from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np

from pipeline.geometry.isomorphism import Colouring, is_same
from pipeline.geometry.operators import Shapes
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.sampling import Sample
from pipeline.geometry.types import Geometry, Graph
from pipeline.retrieval.candidates import POOL, SAME_SIZE
from pipeline.retrieval.duplicates import Pair
from pipeline.retrieval.index import highest
from pipeline.retrieval.linking import SMALL_SET, Rules
from pipeline.retrieval.query import Query
from pipeline.retrieval.search import Match, Matcher
from pipeline.retrieval.verdicts import Finding

if TYPE_CHECKING:
    from pipeline.datasets.progress import Progress

SAME_GRAPH = 0.9999  # Renumbering the nodes changes a descriptor by rounding alone.
TESTED_PER_MATCH = 3  # Graphs that differ can share a descriptor, so more are tested than are listed.


class GraphMatcher(Matcher[Query]):
    def query_of_row(self, row: int) -> Query:
        return Query(self.index.descriptors[row], float(self.sizes[row]), self._stored_shape(row), row)

    def query_of_sample(self, shape: Geometry, drawn: Sample, shapes: Shapes) -> Query:
        return Query(self.geometry_store.run.model.describe(shapes)[0], drawn.size, shape, None)

    def find_matches(
        self, query: Query, count: int, same_size: bool, rerank: bool, allowed: np.ndarray | None = None
    ) -> list[Match]:
        return self._with_fixed_start(
            lambda wanted: self._ranked(query, wanted, same_size, rerank, allowed), count
        )

    def find_pairs(self, rules: Rules, rows: np.ndarray, progress: Progress) -> list[Pair]:
        """Finds the graphs that differ only in the numbers of their nodes. No rule changes what those are."""
        rows = rows[self.geometry_store.present[rows]]
        by_signature: dict[int, list[int]] = defaultdict(list)
        for done, (row, shape) in enumerate(zip(rows.tolist(), self.geometry_store.surfaces(rows))):
            assert shape.graph is not None
            by_signature[Colouring(shape.graph).signature].append(row)
            progress("Measuring", done, len(rows))
        sets = [found for some in by_signature.values() if len(some) > 1 for found in self._isomorphic(some)]
        ids = self.geometry_store.run.table["id"].to_pylist()
        return [
            Pair(ids[a], ids[b], 0.0, "copy", 1.0, number, a, b, np.eye(4))
            for number, members in enumerate(sorted(sets, key=len, reverse=True), 1)
            for a, b in (
                combinations(members, 2) if len(members) <= SMALL_SET else product(members[:1], members[1:])
            )
        ]

    @property
    def judges_similarity(self) -> bool:
        return False

    def describe_pair(self, pair: Pair) -> str:
        return f"{pair.a} = {pair.b}"

    def describe_tolerance(self, tolerance: Tolerance) -> str:
        return "Copies differ only in the numbers of their nodes."

    def _ranked(
        self, query: Query, count: int, same_size: bool, rerank: bool, allowed: np.ndarray | None
    ) -> list[Match]:
        """Lists the best `count` matches: copies of the query first, then the others by descriptor."""
        rows = self._candidates(query, max(POOL, 2 * count), same_size, allowed)
        if len(rows) == 0:
            return []
        similarity, standing = self._similarities(query, rows, rerank)
        best = highest(similarity, TESTED_PER_MATCH * count)[0]
        copies = self._copies(query, np.sort(rows[best[similarity[best] > SAME_GRAPH]]))
        return self._listed(rows, copies, similarity, standing, self.sizes[rows] / query.size, count)

    def _candidates(
        self, query: Query, count: int, same_size: bool, allowed: np.ndarray | None
    ) -> np.ndarray:
        """Returns the ascending rows of the nearest descriptors, without the query's own."""
        if same_size:
            is_same_size = np.abs(np.log(self.sizes / query.size)) < SAME_SIZE
            allowed = is_same_size if allowed is None else is_same_size & allowed
        rows = self.index.nearest_among(query.descriptor, count, allowed)
        return np.unique(rows[rows != query.row])

    def _copies(self, query: Query, rows: np.ndarray) -> dict[int, Finding]:
        if query.shape is None or query.shape.graph is None:
            return {}
        rows = rows[self.geometry_store.present[rows]]
        return {
            row: Finding("copy", 0.0, 1.0)
            for row, shape in zip(rows.tolist(), self.geometry_store.surfaces(rows))
            if shape.graph and is_same(query.shape.graph, shape.graph)
        }

    def _isomorphic(self, rows: list[int]) -> list[list[int]]:
        """Splits the rows into isomorphism classes, and returns those with more than one member."""
        classes: list[tuple[Graph, list[int]]] = []
        for row, shape in zip(rows, self.geometry_store.surfaces(rows)):
            assert shape.graph is not None
            if members := next((own for first, own in classes if is_same(first, shape.graph)), None):
                members.append(row)
            else:
                classes.append((shape.graph, [row]))
        return [members for _, members in classes if len(members) > 1]
