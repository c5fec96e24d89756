"""MoNet on surfaces, in geodesic polar coordinates. Nothing that it reads changes when a shape bends."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.geometry.operators import Shapes
from pipeline.models.encoders.batch import Batch, stacked, take
from pipeline.models.encoders.crops import crop_about, random_points
from pipeline.models.encoders.encoder import LOCAL_WIDTH, Encoder
from pipeline.models.encoders.heat import SIGNATURES, heat_signatures, stretched
from pipeline.models.encoders.layers import MLP
from pipeline.models.encoders.monet import AllPairs, MoNetBlock
from pipeline.models.settings import Resolved

BLOCKS = 2


@dataclass(frozen=True)
class Geodesics(Batch):
    """Geodesic polar coordinates between the nodes of surfaces that are scaled to unit area."""

    distances: Tensor  # (shapes, nodes, nodes)
    cosines: Tensor  # of the angle of each column's node, seen from the row's, from the way outwards
    values: Tensor  # (shapes, pairs), of the Laplace-Beltrami operator
    vectors: Tensor  # (shapes, nodes, pairs)
    nodes: Tensor  # (shapes, nodes): which of the cloud's points they are

    @classmethod
    def of(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        return cls(*(stacked(shapes, field.name) for field in fields(cls)))

    def first_points(self, count: int | None) -> Self:
        first = torch.arange(self.point_count, device=self.nodes.device)[:count]
        return self._among(first.expand(len(self), -1))

    def views(self, points: int, crop: float, stretch: float) -> Self:
        """Crops a geodesic ball. It repeats no points to fill a view, as pairs grow with their square."""
        points = min(points, self.point_count)
        view = self._among(crop_about(random_points(self.distances), points, crop))
        return replace(view, values=stretched(self.values, stretch))

    def _among(self, chosen: Tensor) -> Self:
        columns = chosen[:, None].expand(-1, chosen.shape[1], -1)
        distances, cosines = (
            take(pairs, chosen).gather(2, columns) for pairs in (self.distances, self.cosines)
        )
        return type(self)(
            distances, cosines, self.values, take(self.vectors, chosen), take(self.nodes, chosen)
        )


class SurfaceMoNet(Encoder):
    """Convolves heat kernel signatures over geodesic distance and angle."""

    reads = Geodesics

    def __init__(self, settings: Resolved) -> None:
        super().__init__(settings)
        self.first = MLP(SIGNATURES, LOCAL_WIDTH, LOCAL_WIDTH)
        means = torch.cartesian_prod(torch.linspace(0.1, 0.8, 4), torch.tensor([-0.7, 0.7]))
        self.blocks = nn.ModuleList(MoNetBlock(means, torch.tensor([0.15, 0.8])) for _ in range(BLOCKS))

    def nodes(self, batch: Geodesics) -> Tensor:
        return batch.nodes

    def local(self, batch: Geodesics) -> Tensor:
        features = self.first(heat_signatures(batch.values, batch.vectors))
        between = AllPairs(torch.stack([batch.distances, batch.cosines], 1))
        for block in self.blocks:
            features = block(features, between)
        return features
