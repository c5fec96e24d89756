"""MoNet on surfaces, in geodesic polar coordinates. Nothing that it reads changes when a shape bends."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.encoders.batch import Batch, stacked, take
from pipeline.encoders.crops import crop_about, random_points
from pipeline.encoders.encoder import LOCAL_WIDTH, Encoder
from pipeline.encoders.layers import MLP
from pipeline.encoders.monet import AllPairs, MoNetBlock
from pipeline.shapes.operators import Shapes

REACHES, BLOCKS = 24, 2
# For each unit of `stretch`: bending stretches a skin, but far less than a family's rigid parts differ.
GROWTH, NOISE = 0.1, 0.02


@dataclass(frozen=True)
class Geodesics(Batch):
    """On surfaces of unit area."""

    distances: Tensor  # (shapes, points, points)
    cosines: Tensor  # of the angle of each column's point, seen from the row's, from the way outwards
    reaches: Tensor  # (shapes, points, shares): within which distances those shares of the surface lie

    @classmethod
    def of(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        return cls(*(stacked(shapes, name).float() for name in ("distances", "cosines", "reaches")))

    def first_points(self, count: int | None) -> Self:
        first = slice(count)
        return type(self)(
            self.distances[:, first, first], self.cosines[:, first, first], self.reaches[:, first]
        )

    def views(self, points: int, crop: float, stretch: float) -> Self:
        """A geodesic ball, on a surface that has grown in some places and shrunk in others."""
        chosen = crop_about(random_points(self.distances), points, crop)
        columns = chosen[:, None].expand(-1, points, -1)
        distances, cosines = (
            take(table, chosen).gather(2, columns) for table in (self.distances, self.cosines)
        )
        phases = 2 * torch.pi * torch.rand_like(distances[:, :1, :1])
        growth = GROWTH * stretch * torch.cos(3 * random_points(distances)[..., None] + phases)
        reaches = take(self.reaches, chosen) * (1 + growth)
        reaches = reaches * (1 + NOISE * stretch * torch.randn_like(reaches[:, :1]))
        return type(self)(distances * (1 + (growth + growth.mT) / 2), cosines, reaches)


class SurfaceMoNet(Encoder):
    reads = Geodesics
    usual_pooling = "mean"

    def __init__(self, settings: MethodSettings) -> None:
        super().__init__(settings)
        self.first = MLP(2 * REACHES, LOCAL_WIDTH, LOCAL_WIDTH)
        means = torch.cartesian_prod(torch.linspace(0.1, 0.8, 4), torch.tensor([-0.7, 0.7]))
        self.blocks = nn.ModuleList(MoNetBlock(means, torch.tensor([0.15, 0.8])) for _ in range(BLOCKS))

    def local(self, batch: Geodesics) -> Tensor:
        # A ring of a given area is narrow on a body, and wide along a limb.
        rings = batch.reaches.diff(prepend=torch.zeros_like(batch.reaches[..., :1])).abs()
        features = self.first((torch.cat([batch.reaches, rings], 2) + 1e-2).log())
        between = AllPairs(torch.stack([batch.distances, batch.cosines], 1))
        for block in self.blocks:
            features = block(features, between)
        return features
