"""MoNet on surfaces, in geodesic polar coordinates. Nothing that it reads changes when a shape bends."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.encoders.batch import Batch, stacked, take
from pipeline.encoders.crops import crop_about, random_points
from pipeline.encoders.encoder import LOCAL_WIDTH, Encoder
from pipeline.encoders.layers import MLP
from pipeline.encoders.monet import AllPairs, MoNetBlock, MoNetLayer
from pipeline.shapes.operators import Shapes

RINGS, KERNELS, BLOCKS = 12, 8, 2
STRETCH = 0.4
JITTER = 0.01


@dataclass(frozen=True)
class Geodesics(Batch):
    """Each row's point sees all the shape's points. The nodes are the first few of those."""

    distances: Tensor  # (shapes, nodes, points), on a surface of unit area
    cosines: Tensor  # of the angles from the way outwards

    @classmethod
    def of(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        return cls(stacked(shapes, "distances").float(), stacked(shapes, "cosines").float())

    def first_points(self, count: int | None) -> Self:
        return self.map(lambda table: table[:, :count])

    def views(self, points: int, crop: float, stretch: float) -> Self:
        """A geodesic ball, on a surface that has grown in some places and shrunk in others."""
        chosen = crop_about(random_points(self.distances), points, crop)
        others = torch.arange(self.distances.shape[2], device=chosen.device).expand(len(self), -1)
        seen = torch.cat([chosen, others], 1)[:, None].expand(-1, points, -1)
        distances, cosines = (take(table, chosen).gather(2, seen) for table in self.tensors)
        waves = torch.cos(3 * random_points(self.distances) + 6.3 * torch.rand_like(distances[:, 0, :1]))
        growth = (STRETCH * stretch * waves).gather(1, seen[:, 0]) / 2
        distances = distances * (1 + growth[:, :points, None] + growth[:, None])
        return replace(self, distances=distances, cosines=cosines)


class SurfaceMoNet(Encoder):
    reads = Geodesics

    def __init__(self, settings: MethodSettings) -> None:
        super().__init__(settings)
        rings = torch.cartesian_prod(torch.linspace(0.1, 1.4, RINGS), torch.tensor([-0.7, 0.7]))
        self.rings = MoNetLayer(1, 64, rings, torch.tensor([0.1, 0.8]))
        self.rings_norm = nn.BatchNorm1d(64)
        self.widening = MLP(64, LOCAL_WIDTH)
        means = torch.cartesian_prod(torch.linspace(0.1, 0.8, KERNELS // 2), torch.tensor([-0.7, 0.7]))
        self.blocks = nn.ModuleList(MoNetBlock(means, torch.tensor([0.15, 0.8])) for _ in range(BLOCKS))

    def local(self, batch: Geodesics) -> Tensor:
        polar = torch.stack(batch.tensors, 1)
        shapes, _, nodes, points = polar.shape
        # The input is the constant 1, whose patches say how much surface lies how far away, and which way.
        areas = self.rings(polar.new_ones(shapes, points, 1), AllPairs(polar))
        features = self.widening(self.rings_norm(areas.flatten(0, 1)).relu_().unflatten(0, (shapes, nodes)))
        between = AllPairs(polar[..., :nodes])
        for block in self.blocks:
            features = block(features, between)
        return features
