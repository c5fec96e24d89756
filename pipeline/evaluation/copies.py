"""Copies within a data set, which a score must count neither as a success nor as a miss."""

from functools import lru_cache

import numpy as np
from scipy.spatial import cKDTree

from pipeline.datasets.dataset import Dataset
from pipeline.geometry.isomorphism import Colouring, is_same
from pipeline.geometry.registration.congruence import overlay
from pipeline.geometry.registration.moments import Moments
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance

# A shape is compared with those whose moment invariants are nearest, as far as sampling can move them.
CANDIDATES, SAMPLING_NOISE = 3, 0.15
SURFACES_KEPT = 4


class Copies:
    """By the test of `duplicates`, at any size and mirrored too, since a descriptor overlooks those."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._verdicts: dict[tuple[int, int], bool] = {}
        self._surface = lru_cache(SURFACES_KEPT)(self._read_surface)

    def are_copies(self, a: int, b: int) -> bool:
        """Whether two rows hold the same shape."""
        if (pair := (min(a, b), max(a, b))) not in self._verdicts:
            self._verdicts[pair] = self._compare(*pair)
        return self._verdicts[pair]

    def with_a_copy_among(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """A mask of the ascending `rows` that repeat one of `others`. No model has a say in it."""
        if len(rows) == 0 or len(others) == 0:
            return np.zeros(len(rows), bool)
        _, nearest = cKDTree(self._invariants(others)).query(
            self._invariants(rows), CANDIDATES, distance_upper_bound=SAMPLING_NOISE
        )
        candidates = (others[own[own < len(others)]].tolist() for own in nearest)
        return np.array(
            [any(self.are_copies(row, other) for other in own) for row, own in zip(rows, candidates)]
        )

    def _invariants(self, rows: np.ndarray) -> np.ndarray:
        if self._dataset.holds_graphs:
            graphs = (shape.graph for shape in self._dataset.surfaces(rows))
            return np.array([[Colouring(graph).signature % 2**50] for graph in graphs if graph is not None])
        clouds = (cloud for _, *batch in self._dataset.batches(rows) for cloud in zip(*batch))
        return np.array([Moments.of(points).invariants(normals) for points, normals in clouds])

    def _read_surface(self, row: int) -> Surface:
        """In millimetres, in which the rounding of its file shows."""
        size, centre = (self._dataset.catalogue[name][row].as_py() for name in ("size", "centre"))
        return Surface(next(self._dataset.surfaces([row])), size, np.array(centre))

    def _compare(self, a: int, b: int) -> bool:
        hashes = self._dataset.catalogue["hash"]
        if hashes[a] == hashes[b]:
            return True
        if self._dataset.holds_graphs:
            first, second = (shape.graph for shape in self._dataset.surfaces([a, b]))
            assert first is not None and second is not None
            return is_same(first, second)
        if not self._dataset.has_surfaces:
            return False
        surfaces = self._surface(a), self._surface(b)
        return overlay(*surfaces, Tolerance.parse("auto"), mirrored=True, scaled=True) is not None
