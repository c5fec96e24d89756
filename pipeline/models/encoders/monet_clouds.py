"""MoNet on clouds: points are summed into patches about a few nodes, which then convolve with each other."""

import math

import torch
from torch import Tensor, nn

from pipeline.geometry.farthest_points import farthest_point_sampling
from pipeline.models.encoders.batch import take
from pipeline.models.encoders.clouds import Clouds
from pipeline.models.encoders.encoder import LOCAL_WIDTH, Encoder
from pipeline.models.encoders.layers import MLP
from pipeline.models.encoders.monet import AllPairs, MoNetBlock, MoNetLayer
from pipeline.models.settings import Resolved

# A patch is a mean, so the number of nodes is free: few train quickly, and more describe more steadily.
TRAINED_NODES, DESCRIBED_NODES = 48, 128
PATCH_SHARE = 1 / 12  # Of a cloud's points, so that a patch is as wide however many there are.
PATCH_RADIUS = 0.2
PATCH_KERNELS, PATCH_WIDTH = 16, 64
KERNELS, BLOCKS = 8, 2


class CloudMoNet(Encoder):
    """Pseudo-coordinates are offsets in the shape's frame, as its first three channels measure them."""

    reads = Clouds

    def __init__(self, settings: Resolved) -> None:
        super().__init__(settings)
        self.lacks_normals = settings.pose == "aligned" and not settings.measured
        channels = Clouds.channel_count(settings.pose, settings.measured) + 3 * self.lacks_normals
        self.patch = MoNetLayer(channels + 1, PATCH_WIDTH, 0.5 * torch.randn(PATCH_KERNELS, 3), 0.4)
        self.patch_norm = nn.BatchNorm1d(PATCH_WIDTH)
        self.place = MLP(channels, 64)
        self.joining = MLP(PATCH_WIDTH + 64, LOCAL_WIDTH)
        self.blocks = nn.ModuleList(MoNetBlock(0.3 * torch.randn(KERNELS, 3), 0.3) for _ in range(BLOCKS))

    def nodes(self, batch: Clouds) -> Tensor:
        return self._spread(batch)[0]

    def _spread(self, batch: Clouds) -> tuple[Tensor, Tensor]:
        count = TRAINED_NODES if self.training else DESCRIBED_NODES
        return farthest_points(batch.points, min(count, batch.point_count))

    def local(self, batch: Clouds) -> Tensor:
        channels, (nodes, distances) = batch.channels(), self._spread(batch)
        if self.lacks_normals:
            channels = torch.cat([channels, batch.normals.square()], 2)
        nearest = distances.topk(
            math.ceil(PATCH_SHARE * channels.shape[1]), largest=False, sorted=False
        ).indices
        own, around = take(channels, nodes), take(channels, nearest).flatten(0, 1)
        around[..., :3] = (around[..., :3] - own.flatten(0, 1)[:, None, :3]) / PATCH_RADIUS
        within = AllPairs(around[:, None, :, :3].permute(0, 3, 1, 2))
        patches = self.patch(nn.functional.pad(around, (0, 1), value=1.0), within)[:, 0]
        patches = self.patch_norm(patches).relu_().unflatten(0, nodes.shape)
        features = self.joining(torch.cat([patches, self.place(own)], 2))
        positions = own[..., :3].mT
        between = AllPairs(positions[:, :, None] - positions[..., None])
        for block in self.blocks:
            features = block(features, between)
        return features


@torch.no_grad()
def farthest_points(points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns evenly spread indices, (shapes, count), and their squared distances to every point."""
    distances = points.new_empty(len(points), count, points.shape[1])
    return farthest_point_sampling(torch, points, count, distances=distances), distances
