"""PointNet: one MLP shared by all points, then the maximum of each feature."""

from collections.abc import Iterator
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.encoders.critical_points import MaximaAndMoments, maxima, maxima_and_holders, tile_clouds

WIDTHS = (64, 64, 64, 128, 1024)


class NormedLinear(nn.Module):
    """A linear map followed by batch norm."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, rows: Tensor) -> Tensor:
        return self.norm(self.linear(rows))

    def folded(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The one weight and bias that the two amount to outside training."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        return (self.linear.weight * scale[:, None]).to(dtype), (norm.bias - norm.running_mean * scale).to(
            dtype
        )

    def pooled(self, clouds: Tensor) -> Tensor:
        """`forward` on every point in training, then each feature's maximum over each cloud."""
        weight, norm = self.linear.weight, self.norm
        # A negative gain turns the largest product into the smallest output.
        sign = torch.where(norm.weight < 0, -1, 1)
        with torch.autocast(clouds.device.type, enabled=False):
            top, input_mean, covariance = MaximaAndMoments.apply(clouds, weight * sign[:, None])
            mean, variance = weight @ input_mean, ((weight @ covariance) * weight).sum(1).clamp(min=0)
        self._track(mean, variance, count=clouds.shape[0] * clouds.shape[1])
        return (top * sign - mean) * (norm.weight * torch.rsqrt(variance + norm.eps)) + norm.bias

    @torch.no_grad()
    def _track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)


class PointNet(nn.Module):
    """(clouds, points, channels) -> (clouds, 1024). The last ReLU is left to the head."""

    width = WIDTHS[-1]

    def __init__(self, channels: int) -> None:
        super().__init__()
        *shared, last = (NormedLinear(*sizes) for sizes in pairwise((channels, *WIDTHS)))
        self.shared, self.last = nn.ModuleList(shared), last

    def forward(self, clouds: Tensor) -> Tensor:
        if not self.training:
            return self._embed(clouds)
        rows = clouds.flatten(0, 1)
        for layer in self.shared:
            rows = layer(rows).relu_()
        return self.last.pooled(rows.unflatten(0, clouds.shape[:2]))

    @torch.no_grad()
    def local(self, clouds: Tensor) -> Tensor:
        """(clouds, points, 128): what each point offers to the last layer."""
        return torch.cat(list(self._local_tiles(clouds)))

    @torch.no_grad()
    def critical_points(self, clouds: Tensor) -> Tensor:
        """(clouds, 1024): the point that holds each feature's maximum."""
        local = self.local(clouds)
        return maxima_and_holders(local, self.last.folded(local.dtype)[0])[1]

    @torch.no_grad()
    def _embed(self, clouds: Tensor) -> Tensor:
        weight, bias = self.last.folded(self.last.linear.weight.dtype)
        narrow = weight.to(_working_dtype(clouds))
        return torch.cat([maxima(local, narrow) for local in self._local_tiles(clouds)]) + bias

    def _local_tiles(self, clouds: Tensor) -> Iterator[Tensor]:
        dtype = _working_dtype(clouds)
        layers = [layer.folded(dtype) for layer in self.shared.children() if isinstance(layer, NormedLinear)]
        for tile in clouds.to(dtype).split(tile_clouds(clouds)):
            for weight, bias in layers:
                tile = F.linear(tile, weight, bias).relu_()
            yield tile


def _working_dtype(clouds: Tensor) -> torch.dtype:
    device = clouds.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else clouds.dtype
