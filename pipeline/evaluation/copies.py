"""Copies within a data set, which a score must count neither as a success nor as a miss."""

import numpy as np
from scipy.spatial import cKDTree

from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import read_shapes
from pipeline.geometry.types import Geometry

# A shape is compared with those whose moment invariants are nearest, as far as sampling can move them.
CANDIDATES, SAMPLING_NOISE = 3, 0.15


class Copies:
    """By the test of `duplicates`, at any size and mirrored too, since a descriptor overlooks those."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._verdicts: dict[tuple[int, int], bool] = {}
        self._test = dataset.modality.copy_test(self._read)

    def are_copies(self, a: int, b: int) -> bool:
        """Says whether two rows hold the same shape."""
        if (pair := (min(a, b), max(a, b))) not in self._verdicts:
            self._verdicts[pair] = self._compare(*pair)
        return self._verdicts[pair]

    def with_a_copy_among(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Marks those of the ascending `rows` that repeat one of `others`, without asking any model."""
        if len(rows) == 0 or len(others) == 0:
            return np.zeros(len(rows), bool)
        _, nearest = cKDTree(self._signatures(others)).query(
            self._signatures(rows), CANDIDATES, distance_upper_bound=SAMPLING_NOISE
        )
        candidates = (others[own[own < len(others)]].tolist() for own in nearest)
        return np.array(
            [any(self.are_copies(row, other) for other in own) for row, own in zip(rows, candidates)]
        )

    def _signatures(self, rows: np.ndarray) -> np.ndarray:
        parts = read_shapes(self._dataset, (), rows)
        return np.concatenate([self._dataset.modality.signatures(shapes) for _, shapes in parts])

    def _read(self, row: int) -> tuple[Geometry, float, np.ndarray]:
        size, centre = (self._dataset.catalogue[name][row].as_py() for name in ("size", "centre"))
        return next(self._dataset.surfaces([row])), size, np.array(centre)

    def _compare(self, a: int, b: int) -> bool:
        hashes = self._dataset.catalogue["hash"]
        return hashes[a] == hashes[b] or (self._dataset.has_surfaces and self._test(a, b))
