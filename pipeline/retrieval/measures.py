"""What is known of each stored 3D shape without aligning it: its invariants, its radius and its box."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pipeline.datasets.dataset import Rows
from pipeline.geometry.registration.moments import INVARIANTS
from pipeline.geometry.registration.surface import Surface
from pipeline.retrieval.boxes import Boxes
from pipeline.retrieval.geometry_store import GeometryStore


class Measures:
    """Arrays with a row for each shape. They come through DLPack, as pyarrow's conversions import pandas."""

    def __init__(self, geometry_store: GeometryStore) -> None:
        self.geometry_store, self.boxes = geometry_store, Boxes(geometry_store)

    @cached_property
    def invariants(self) -> np.ndarray:
        """(shapes, INVARIANTS): proportions and other measures of the sample that ignore pose and size."""
        values = self.geometry_store.metadata["invariants"].combine_chunks().flatten()
        return np.from_dlpack(values).reshape(-1, INVARIANTS)

    @cached_property
    def squared_invariants(self) -> np.ndarray:
        """(shapes,): the squared length of each row of `invariants`."""
        return np.einsum("ni,ni->n", self.invariants, self.invariants)

    @cached_property
    def radii(self) -> np.ndarray:
        """(shapes,): each shape's root-mean-square radius in mm."""
        return np.from_dlpack(self.geometry_store.metadata["radius"].combine_chunks())


def read_surfaces(geometry_store: GeometryStore, rows: Rows) -> Iterator[Surface]:
    """Reads the shapes in these rows and prepares each for registration, with its size and position in mm."""
    sizes, centres = geometry_store.metadata["size"], geometry_store.metadata["centre"]
    for row, geometry in zip(rows, geometry_store.surfaces(rows)):
        yield Surface(geometry, sizes[row].as_py(), np.array(centres[row].as_py()))
