"""What is known of each stored 3D shape without aligning it: its invariants, its radius and its box."""

from functools import cached_property

import numpy as np

from pipeline.geometry.registration.moments import INVARIANTS
from pipeline.retrieval.boxes import Boxes
from pipeline.retrieval.geometry_store import GeometryStore


class Measures:
    """Arrays with a row for each shape. They come through DLPack, as pyarrow's conversions import pandas."""

    def __init__(self, geometry_store: GeometryStore, boxes: Boxes) -> None:
        self.geometry_store, self.boxes = geometry_store, boxes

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
