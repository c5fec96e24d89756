"""The shape that a search is for, whether it is stored in the run or comes from outside."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pipeline.geometry.box import Box
from pipeline.geometry.registration.moments import Moments
from pipeline.geometry.registration.rms_distance import CLOSE, Cloud, Likeness, similarity
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.sampling import Sample, in_unit_frame, sample
from pipeline.geometry.types import Geometry

if TYPE_CHECKING:
    from pipeline.config import PrepareSettings
    from pipeline.geometry.operators import Shapes
    from pipeline.retrieval.collection import Collection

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
        geometry_store = collection.geometry_store
        present, facts = geometry_store.present[row], geometry_store.metadata.slice(row, 1).to_pylist()[0]
        return cls(
            collection.descriptors[row],
            collection.invariants[row],
            facts["radius"],
            facts["hash"],
            facts["size"],
            np.array(facts["centre"]),
            next(geometry_store.surfaces([row])) if present else None,
            next(geometry_store.clouds([row])) if present else None,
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

    def similarity(self, stored: Cloud, limit: float = CLOSE) -> Likeness | None:
        assert self.shape is not None
        target = self.surface if 0 < len(self.shape.faces) <= MOST_FACES else self.sampled
        return similarity(target, self.sampled, stored, limit)
