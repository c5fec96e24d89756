"""Shapes as their Laplace-Beltrami eigenpairs, at a few hundred points."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from pipeline.config import MethodSettings
from pipeline.geometry.operators import Shapes
from pipeline.models.encoders.batch import Batch, stacked, take
from pipeline.models.encoders.clouds import Clouds
from pipeline.models.encoders.crops import crop_in_space
from pipeline.models.encoders.heat import stretched

CROP_PAIRS = 6


@dataclass(frozen=True)
class Spectra(Batch):
    """Laplace-Beltrami eigenpairs of surfaces that are scaled to unit area."""

    values: Tensor  # (shapes, pairs)
    vectors: Tensor  # (shapes, points, pairs)
    gradients: Tensor  # (shapes, points, 2, pairs): along two tangents, over sqrt(1 + values)

    @classmethod
    def of(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        return cls(*(stacked(shapes, name) for name in ("values", "vectors", "gradients")))

    def first_points(self, count: int | None) -> Self:
        return self.map(lambda tensor: tensor[:, :count] if tensor.ndim > 2 else tensor)

    def views(self, points: int, crop: float, stretch: float) -> Self:
        """Crops a ball in commute-time distance, which bending does not change."""
        lowest = slice(1, 1 + CROP_PAIRS)
        embedding = self.vectors[..., lowest] * (1 + self.values[:, None, lowest]).rsqrt()
        return self.view_of(crop_in_space(embedding, points, crop), stretch)

    def view_of(self, chosen: Tensor, stretch: float) -> Self:
        vectors, gradients = take(self.vectors, chosen), take(self.gradients, chosen)
        return replace(self, values=stretched(self.values, stretch), vectors=vectors, gradients=gradients)


@dataclass(frozen=True)
class CloudSpectra(Clouds, Spectra):
    """Eigenpairs together with each point's position in the shape's canonical frame."""

    @classmethod
    def of(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        spectra = Spectra.of(shapes, settings)
        return cls(
            **vars(spectra), **vars(Clouds.of(shapes, settings).first_points(spectra.vectors.shape[1]))
        )

    first_points = Spectra.first_points

    def view_of(self, chosen: Tensor, stretch: float) -> Self:
        return Spectra.view_of(Clouds.view_of(self, chosen, stretch), chosen, stretch)
