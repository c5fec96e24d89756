"""PointNet: one MLP shared by all points, then the maximum of each feature."""

from collections.abc import Iterator
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.encoders.clouds import CHANNELS, Clouds
from pipeline.encoders.critical_points import maxima, tile_clouds
from pipeline.encoders.encoder import LOCAL_WIDTH, Encoder
from pipeline.encoders.layers import NormedLinear

WIDTHS = (64, 64, 64, LOCAL_WIDTH)
# bf16 rounds to 0.4%, and a near tie may give a maximum to another point.
KERNEL_TOLERANCE = 0.04


class PointNet(Encoder):
    reads = Clouds

    def __init__(self, settings: MethodSettings) -> None:
        shared = [NormedLinear(*sizes) for sizes in pairwise((CHANNELS[settings.pose], *WIDTHS))]
        super().__init__(settings)
        self.shared = nn.ModuleList(shared)
        self._kernels_take: torch.dtype | None = None

    def use_kernels(self, dtype: torch.dtype) -> None:
        """Run on Triton's kernels when working in `dtype`. Raises unless they match torch on this device."""
        from pipeline.encoders.fused_check import worst_error

        widths = (self._layers[0].linear.in_features, *WIDTHS, self.width)
        if (error := worst_error(widths, self.last.linear.weight.device, dtype)) > KERNEL_TOLERANCE:
            raise RuntimeError(f"they differ from torch by {error:.0%}")
        self._kernels_take = dtype

    def local(self, batch: Clouds) -> Tensor:
        clouds = batch.channels()
        if not self.training:
            return torch.cat(list(self._local_tiles(clouds)))
        rows = clouds.flatten(0, 1)
        for layer in self.shared:
            rows = layer(rows).relu_()
        return rows.unflatten(0, clouds.shape[:2])

    def forward(self, batch: Clouds) -> Tensor:  # type: ignore[override]
        if self.by_maximum and self._kernels_take == _working_dtype(batch.points):
            return self._on_kernels(batch.channels())
        if self.training or not self.by_maximum:
            return super().forward(batch)
        return self._embed(batch.channels())

    @property
    def _layers(self) -> list[NormedLinear]:
        return [layer for layer in self.shared.children() if isinstance(layer, NormedLinear)]

    def _on_kernels(self, clouds: Tensor) -> Tensor:
        from pipeline.encoders import fused

        layers, dtype = [*self._layers, self.last], _working_dtype(clouds)
        with torch.autocast(clouds.device.type, enabled=False):
            return (fused.in_training if self.training else fused.outside_training)(clouds, layers, dtype)

    @torch.no_grad()
    def _embed(self, clouds: Tensor) -> Tensor:
        """A tile goes through all layers while it is in cache."""
        weight, bias = self.last.folded(self.last.linear.weight.dtype)
        narrow = weight.to(_working_dtype(clouds))
        return torch.cat([maxima(local, narrow) for local in self._local_tiles(clouds)]) + bias

    @torch.no_grad()
    def _local_tiles(self, clouds: Tensor) -> Iterator[Tensor]:
        dtype = _working_dtype(clouds)
        layers = [layer.folded(dtype) for layer in self._layers]
        for tile in clouds.to(dtype).split(tile_clouds(clouds)):
            for weight, bias in layers:
                tile = F.linear(tile, weight, bias).relu_()
            yield tile


def _working_dtype(clouds: Tensor) -> torch.dtype:
    device = clouds.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else clouds.dtype
