"""A surface or a cloud, as a file gives it."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Geometry:
    vertices: np.ndarray  # (n, 3), in the file's own order, axes and unit
    faces: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int32))  # none: a cloud
    normals: np.ndarray | None = None  # (n, 3), of a cloud that has them
    unit_mm: float | None = None  # millimetres in one unit, where it is known

    @property
    def is_cloud(self) -> bool:
        return len(self.faces) == 0
