"""The shape that a search is for, whether it is stored in the run or comes from outside."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.geometry.box import Box
from pipeline.geometry.registration.rms_distance import CLOSE, Cloud, Registration, register
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.types import Geometry

MOST_FACES = 500_000  # Candidates are aligned with the sampled points of a finer query.


@dataclass(frozen=True)
class Query:
    descriptor: np.ndarray
    size: float  # The millimetres in one unit of `shape`, or a graph's number of nodes.
    shape: Geometry | None  # As a data set stores it. None if the run has lost it.
    row: int | None  # None for a shape from outside the run.


@dataclass(frozen=True)
class ShapeQuery(Query):
    """A query in 3D, with all that registration needs of it."""

    invariants: np.ndarray
    radius: float  # Root mean square, in mm.
    hash: str
    centre: np.ndarray  # Where the origin of `shape` and `cloud` was in the file, in mm.
    cloud: Geometry | None  # The sampled points and their normals.

    @cached_property
    def extents(self) -> np.ndarray:
        """The box of least volume in mm, longest side first."""
        assert self.shape is not None
        return Box.of(self.shape).extents * self.size

    @cached_property
    def surface(self) -> Surface:
        """The shape as `duplicates` would compare it."""
        assert self.shape is not None
        return Surface(self.shape, self.size, self.centre)

    @cached_property
    def sampled(self) -> Cloud:
        assert self.cloud is not None
        return Cloud(self.cloud)

    def register(self, stored: Cloud, limit: float = CLOSE) -> Registration | None:
        """Aligns a stored cloud with the query. It gives None if their RMS distance is over `limit`."""
        assert self.shape is not None
        target = self.surface if 0 < len(self.shape.faces) <= MOST_FACES else self.sampled
        return register(target, self.sampled, stored, limit)
