"""A trained model as users meet it: it takes files, meshes and arrays, and answers in their coordinates."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pipeline.errors import UserError
from pipeline.formats.inputs import Shape, as_list, geometry_of
from pipeline.geometry.modality import modality_of
from pipeline.geometry.operators import Shapes
from pipeline.geometry.sampling import Sample, unit_mm
from pipeline.geometry.types import Geometry

if TYPE_CHECKING:
    from torch import Tensor

    from pipeline.correspondence.maps import Correspondence
    from pipeline.models.model import Model
    from pipeline.models.tensors import CloudEncoder

SHAPES_AT_ONCE = 64


@dataclass(frozen=True)
class PointDescriptors:
    points: np.ndarray  # (n, 3): a cloud's own, in its order; or points drawn from a mesh's surface
    descriptors: np.ndarray  # (n, width)


@dataclass(frozen=True)
class CriticalPoints:
    points: np.ndarray  # (n, 3), in the shape's own coordinates
    frame: np.ndarray  # (3, 3): `points @ frame` is their canonical pose


class Describer:
    def __init__(self, model: Model) -> None:
        self.model = model

    def describe(self, shapes: Shape | Iterable[Shape]) -> np.ndarray:
        """Returns (shapes, 256) unit rows, even for one shape. Dot products rank similarity."""
        if not (listed := as_list(shapes)):
            raise UserError("There are no shapes to describe.")
        parts = []
        for start in range(0, len(listed), SHAPES_AT_ONCE):
            part = [
                self.model.shape_of(*self._drawn(shape)) for shape in listed[start : start + SHAPES_AT_ONCE]
            ]
            parts.append(self.model.describe(Shapes.joined(part)))
        return np.concatenate(parts)

    def assign(self, shapes: Shape | Iterable[Shape]) -> np.ndarray:
        """Returns each shape's group, numbered as in the `cluster` column of `descriptors.parquet`."""
        return self.model.groups_of(self.describe(shapes))

    def describe_points(self, shape: Shape) -> PointDescriptors:
        """Describes each point. One that the encoder skips takes the descriptor of the nearest it does not.

        A cloud's point that is not finite keeps its row, which is all NaN.
        """
        from scipy.spatial import cKDTree

        geometry, drawn = self._drawn(shape)
        nodes, descriptors = self.model.local(self.model.shape_of(geometry, drawn))
        points = self._own_points(geometry, drawn)[nodes]
        if not geometry.is_cloud:
            return PointDescriptors(points, descriptors)
        nearest = cKDTree(points).query(geometry.vertices)[1]
        return PointDescriptors(
            *(_in_given_rows(geometry, rows) for rows in (geometry.vertices, descriptors[nearest]))
        )

    def critical_points(self, shape: Shape) -> CriticalPoints:
        """Returns the points that hold the network's maxima (Qi et al. 2017)."""
        geometry, drawn = self._drawn(shape)
        indices, frame = self.model.critical_points(self.model.shape_of(geometry, drawn))
        return CriticalPoints(self._own_points(geometry, drawn)[indices], frame)

    def match(self, a: Shape, b: Shape) -> Correspondence:
        """Maps each vertex of `a` to one of `b`. It needs a model trained with `recipe=correspondence`."""
        from pipeline.correspondence.matching import Matchable, match

        geometries = [geometry_of(shape, self.model.preprocessing) for shape in (a, b)]
        return match(*(Matchable.of(self.model, geometry) for geometry in geometries))

    def encoder(self) -> CloudEncoder:
        """Returns a copy of the trained encoder as a `torch.nn.Module`, which may be changed freely."""
        from pipeline.models.tensors import CloudEncoder

        return CloudEncoder(deepcopy(self.model.network.encoder), self.model.settings).eval()

    def clouds(self, shapes: Shape | Iterable[Shape]) -> Tensor:
        """Returns the (shapes, samples, 6) points and normals that `encoder()` reads."""
        import torch

        samples = [self._drawn(shape)[1] for shape in as_list(shapes)]
        return torch.tensor(np.array([np.hstack([each.points, each.normals]) for each in samples]))

    def _drawn(self, shape: Shape) -> tuple[Geometry, Sample]:
        geometry = geometry_of(shape, self.model.preprocessing)
        return geometry, modality_of(geometry).sample(geometry, self.model.preprocessing)

    def _own_points(self, geometry: Geometry, drawn: Sample) -> np.ndarray:
        millimetres = drawn.points * np.float64(drawn.size) + drawn.centre
        return self.model.modality.sites(geometry, millimetres / unit_mm(geometry, self.model.preprocessing))


def _in_given_rows(cloud: Geometry, values: np.ndarray) -> np.ndarray:
    """Puts back, as NaN, the rows that cleaning dropped from the cloud."""
    if cloud.kept is None:
        return values
    restored = np.full((len(cloud.kept), values.shape[1]), np.nan, values.dtype)
    restored[cloud.kept] = values
    return restored
