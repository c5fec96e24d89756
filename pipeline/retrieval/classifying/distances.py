"""Distances between descriptors, on a scale that means the same for any encoder and any collection."""

from functools import cached_property

import numpy as np

SAMPLE = 512
Rows = np.ndarray | slice


class Distances:
    """Squared distances of (shapes, width) unit descriptors, in units of the mean between two shapes."""

    def __init__(self, descriptors: np.ndarray) -> None:
        self.descriptors = descriptors
        self.sample = np.random.default_rng(0).permutation(len(descriptors))[:SAMPLE]
        centre = descriptors[self.sample].mean(axis=0, dtype=np.float64)
        self._unit = np.float32(max(1 - centre @ centre, 1e-3))

    def __len__(self) -> int:
        return len(self.descriptors)

    def between(self, rows: Rows, others: Rows) -> np.ndarray:
        """Returns (rows, others) squared distances."""
        squares = self.descriptors[rows] @ (self.descriptors[others].T / -self._unit)
        squares += 1 / self._unit
        return np.maximum(squares, 0, out=squares)

    def beyond_neighbours(self, squares: np.ndarray) -> np.ndarray:
        """Rescales squared distances so that those of close neighbours are 0, and the mean stays 1."""
        return np.maximum(squares - self._floor, 0) / (1 - self._floor)

    @cached_property
    def _floor(self) -> float:
        """The usual squared distance between close neighbours, which tells nothing about their classes."""
        nearest = np.sort(self.between(self.sample, self.sample))[:, :3]
        return min(float(np.median(nearest[:, -1])), 0.9)
