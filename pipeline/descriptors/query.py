"""The shape that a search is for, whether it is stored in the run or comes from outside."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pipeline.descriptors.comparison.likeness import CLOSE, Cloud, Likeness, likeness
from pipeline.descriptors.comparison.moments import Moments
from pipeline.descriptors.comparison.surface import Surface
from pipeline.shapes.box import Box
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.sampling import Sample, in_unit_frame, sample

if TYPE_CHECKING:
    from pipeline.config import PrepareSettings
    from pipeline.descriptors.collection import Collection
    from pipeline.shapes.operators import Shapes

MOST_FACES = 500_000  # Candidates are aligned with the sampled points of a finer query.


@dataclass(frozen=True)
class Query:
    descriptor: np.ndarray
    invariants: np.ndarray
    radius: float  # root mean square, mm
    hash: str
    size: float  # The millimetres in one unit of `shape` and `cloud`; a graph's number of nodes.
    centre: np.ndarray  # Where their origin was in the file, in mm.
    shape: Geometry | None  # As a data set stores it. None if the run has lost it.
    cloud: Geometry | None  # The sampled points and their normals.
    row: int | None = None

    @classmethod
    def of_row(cls, collection: Collection, row: int) -> Query:
        holdings = collection.holdings
        present, facts = holdings.present[row], holdings.facts.slice(row, 1).to_pylist()[0]
        return cls(
            collection.descriptors[row],
            collection.invariants[row],
            facts["radius"],
            facts["hash"],
            facts["size"],
            np.array(facts["centre"]),
            next(holdings.surfaces([row])) if present else None,
            next(holdings.clouds([row])) if present else None,
            row,
        )

    @classmethod
    def of_geometry(cls, collection: Collection, geometry: Geometry, settings: PrepareSettings) -> Query:
        drawn = sample(geometry, settings)
        shapes = collection.run.model.shape_of(geometry, drawn, settings)
        return cls.of_sample(collection, in_unit_frame(geometry, drawn, settings), drawn, shapes)

    @classmethod
    def of_sample(cls, collection: Collection, shape: Geometry, drawn: Sample, shapes: Shapes) -> Query:
        """`shape` is in the unit frame, and `shapes` is what the model reads of it."""
        moments = Moments.of(drawn.points)
        return cls(
            collection.run.model.describe(shapes)[0],
            moments.invariants(drawn.normals).astype(np.float32),
            moments.radius * drawn.size,
            drawn.hash,
            drawn.size,
            drawn.centre,
            shape,
            Geometry(drawn.points, normals=drawn.normals),
        )

    @cached_property
    def extents(self) -> np.ndarray:
        """The box of least volume in mm, longest side first."""
        assert self.shape is not None
        return Box.of(self.shape).extents * self.size

    @cached_property
    def surface(self) -> Surface:
        """As `duplicates` would compare it."""
        assert self.shape is not None
        return Surface(self.shape, self.size, self.centre)

    @cached_property
    def sampled(self) -> Cloud:
        assert self.cloud is not None
        return Cloud(self.cloud)

    def likeness(self, stored: Cloud, limit: float = CLOSE) -> Likeness | None:
        assert self.shape is not None
        target = self.surface if 0 < len(self.shape.faces) <= MOST_FACES else self.sampled
        return likeness(target, self.sampled, stored, limit)
