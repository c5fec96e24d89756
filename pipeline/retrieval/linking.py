"""Links shapes to their copies. Invariants name a few candidates, and geometry decides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from pipeline.errors import UserError
from pipeline.geometry.registration.allowance import SAME_SIZE
from pipeline.geometry.registration.congruence import Overlay, overlay
from pipeline.geometry.registration.moments import INVARIANTS
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.retrieval.geometry_store import GeometryStore, read_surfaces

NEIGHBOURS = 16
REFUSALS = 12  # A shape's search ends when this many candidates differ, and two more for each that did not.
SMALL_SET = 8  # A larger set is a crowd. Its first shape stands for it, so n copies cost n - 1 comparisons.
KEPT_VERTICES = 100_000  # How much geometry a judge keeps in memory, beside the pair at hand.
EMBEDDING = np.dtype([("invariants", float, INVARIANTS), ("log_radius", float)])

Rows = tuple[int, int]  # The lower first.
Verdicts = dict[Rows, Overlay | None]  # Each overlay lays the second shape over the first.


@dataclass(frozen=True)
class Rules:
    tolerance: Tolerance
    mirrored: bool = False
    scaled: bool = False

    @property
    def name(self) -> str:
        """Tells these rules from any others, in a file's name."""
        return self.tolerance_name + "-mirrored" * self.mirrored + "-scaled" * self.scaled

    @property
    def tolerance_name(self) -> str:
        return "auto" if self.tolerance.auto else f"{self.tolerance.share!r}-{self.tolerance.mm!r}mm"


def embedding_of(surface: Surface) -> tuple[np.ndarray, float]:
    return surface.invariants(), np.log(surface.radius)


def measure(
    rows: np.ndarray, measuring: Callable[[Surface], tuple], geometry_store: GeometryStore
) -> list[tuple]:
    surfaces, measures = read_surfaces(geometry_store, rows), []
    for row in rows:
        with _within_memory(geometry_store, row):
            measures.append(measuring(next(surfaces)))
    return measures


@contextmanager
def _within_memory(geometry_store: GeometryStore, *rows: int) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        names = " and ".join(geometry_store.metadata["id"].take(list(rows)).to_pylist())
        raise UserError(
            f"There is not enough memory for the geometry of {names}. Allow more, or use a coarser mesh."
        ) from None


class Judge:
    """Compares stored shapes, and keeps the last few in memory."""

    def __init__(self, geometry_store: GeometryStore, rules: Rules, remembered: Verdicts) -> None:
        self.geometry_store, self.rules, self._remembered = geometry_store, rules, remembered
        self.made: Verdicts = {}  # The verdicts that it had to work out.
        self._kept: dict[int, Surface] = {}

    def __call__(self, a: int, b: int) -> Overlay | None:
        if (a, b) in self._remembered:
            return self._remembered[a, b]
        self.made[a, b] = self._compare(a, b)
        return self.made[a, b]

    def _compare(self, a: int, b: int) -> Overlay | None:
        with _within_memory(self.geometry_store, a, b):
            fixed, moving = self._surface(a), self._surface(b)
            while len(self._kept) > 2 and sum(len(s.vertices) for s in self._kept.values()) > KEPT_VERTICES:
                del self._kept[next(iter(self._kept))]
            return overlay(moving, fixed, self.rules.tolerance, self.rules.mirrored, self.rules.scaled)

    def _surface(self, row: int) -> Surface:
        self._kept[row] = (
            self._kept.pop(row) if row in self._kept else next(read_surfaces(self.geometry_store, [row]))
        )
        if len(self._kept) > 4 * NEIGHBOURS:
            del self._kept[next(iter(self._kept))]
        return self._kept[row]


def compare(pairs: Sequence[Rows], rules: Rules, geometry_store: GeometryStore) -> Verdicts:
    judge = Judge(geometry_store, rules, {})
    return {pair: judge(*pair) for pair in pairs}


def coordinates(embeddings: np.ndarray, scaled: bool) -> np.ndarray:
    """Returns (n, INVARIANTS + 1) coordinates in which copies lie close: the invariants, then the size."""
    return np.column_stack([embeddings["invariants"], embeddings["log_radius"] * (not scaled)])


def neighbourhoods(coordinates: np.ndarray, reach: float) -> list[np.ndarray]:
    """Finds the groups of shapes that are candidates for one another. Most shapes are in none."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import cKDTree

    nearest = cKDTree(coordinates).query(coordinates, NEIGHBOURS, distance_upper_bound=reach)[1]
    own, rank = np.nonzero(nearest < len(coordinates))
    others = nearest[own, rank]
    agree = _extents_agree(coordinates[own], coordinates[others])
    graph = coo_array((np.ones(agree.sum()), (own[agree], others[agree])), shape=(len(coordinates),) * 2)
    return [group for group in members_of(connected_components(graph, directed=False)[1]) if len(group) > 1]


def _extents_agree(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    apart = own - others
    return (np.abs(apart[..., :3] + apart[..., -1:]) < SAME_SIZE).all(axis=-1)


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    """Returns the ascending indices of each label, from label 0 up."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


@dataclass
class Neighbourhood:
    """Compares each shape with its nearest candidates."""

    rows: np.ndarray
    coordinates: np.ndarray
    reach: float  # How far apart the coordinates of two candidates may be.
    rules: Rules
    verdicts: Verdicts  # Those known already; the search adds its own.
    remembered: Verdicts = field(default_factory=dict)  # From earlier searches. They only save comparing.
    stand_ins: dict[int, int] = field(default_factory=dict)  # The earlier shape that stands for each.

    def __call__(self, geometry_store: GeometryStore) -> tuple[Verdicts, dict[int, int]]:
        from scipy.spatial import cKDTree

        judge, tree = Judge(geometry_store, self.rules, self.remembered), cKDTree(self.coordinates)
        for row, own in zip(self.rows.tolist(), self.coordinates):
            copies: dict[int, Overlay] = {}
            seen, patience, count = {row}, REFUSALS, 0
            while row not in self.stand_ins and patience > 0 and count < tree.n:
                nearest = tree.query(own, 4 * count + NEIGHBOURS, distance_upper_bound=self.reach)[1]
                fresh, count = nearest[count:], len(nearest) if nearest[-1] < tree.n else tree.n
                fresh = fresh[fresh < tree.n]
                for other in map(self._stand_in, self.rows[fresh[_extents_agree(own, tree.data[fresh])]]):
                    if other in seen or patience == 0:
                        continue
                    seen.add(other)
                    if (pair := (min(row, other), max(row, other))) not in self.verdicts:
                        self.verdicts[pair] = judge(*pair)
                    patience += 2 if (found := self.verdicts[pair]) else -1
                    if found:
                        copies[other] = found
                self._stand_for(row, copies)
        return self.verdicts, self.stand_ins

    def _stand_in(self, row: int) -> int:
        while row in self.stand_ins:
            row = self.stand_ins[row]
        return int(row)

    def _stand_for(self, row: int, copies: dict[int, Overlay]) -> None:
        """A stated tolerance must find every pair, so there only an exact copy can be left out."""
        is_crowd = self.rules.tolerance.auto and len(copies) >= SMALL_SET
        for other, found in copies.items():
            if found.exact or is_crowd:
                self.stand_ins.setdefault(max(row, other), min(row, other))
