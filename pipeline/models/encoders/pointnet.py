"""PointNet: one MLP shared by all points, then the maximum of each feature."""

from collections.abc import Iterator
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.models.encoders.clouds import Clouds
from pipeline.models.encoders.critical_points import maxima, tile_clouds
from pipeline.models.encoders.encoder import LOCAL_WIDTH, Encoder
from pipeline.models.encoders.layers import NormedLinear
from pipeline.models.settings import Resolved

# bf16 rounds to 0.4%, and a near tie may give a maximum to another point.
KERNEL_TOLERANCE = 0.04


class PointNet(Encoder):
    """PointNet (Qi et al. 2017), without its learned transforms, as shapes come in canonical frames."""

    def __init__(self, settings: Resolved) -> None:
        widths = (
            Clouds.channel_count(settings.pose, settings.measured),
            *[settings.hidden_width] * 3,
            LOCAL_WIDTH,
        )
        shared = [NormedLinear(*sizes) for sizes in pairwise(widths)]
        super().__init__(settings)
        self.shared = nn.ModuleList(shared)
        self._kernels_take: torch.dtype | None = None

    @property
    def fits_kernels(self) -> bool:
        """Whether the Triton kernels apply. They pool by the maximum, and their tiles need these widths."""
        return self.by_maximum and self._layers[0].linear.out_features == 64 and self.width % 256 == 0

    def use_kernels(self, dtype: torch.dtype) -> None:
        """Switches to the Triton kernels for `dtype`. It raises unless they match torch on this device."""
        from pipeline.models.encoders.fused_check import worst_error

        widths = (*(layer.linear.in_features for layer in self._layers), LOCAL_WIDTH, self.width)
        if (error := worst_error(widths, self.last.linear.weight.device, dtype)) > KERNEL_TOLERANCE:
            raise RuntimeError(f"they differ from torch by {error:.0%}")
        self._kernels_take = dtype

    def local(self, batch: Clouds) -> Tensor:
        clouds = batch.channels()
        if self._only_infers:
            return torch.cat(list(self._local_tiles(clouds)))
        rows = clouds.flatten(0, 1)
        for layer in self.shared:
            rows = layer(rows).relu_()
        return rows.unflatten(0, clouds.shape[:2])

    def forward(self, batch: Clouds) -> Tensor:  # type: ignore[override]
        if self._kernels_take == _working_dtype(batch.points) and (self.training or self._only_infers):
            return self._on_kernels(batch.channels())
        if self._only_infers and self.by_maximum:
            return self._embed(batch.channels())
        return super().forward(batch)

    @property
    def _only_infers(self) -> bool:
        return not (self.training or torch.is_grad_enabled())

    @property
    def _layers(self) -> list[NormedLinear]:
        return [layer for layer in self.shared.children() if isinstance(layer, NormedLinear)]

    def _on_kernels(self, clouds: Tensor) -> Tensor:
        from pipeline.models.encoders import fused

        layers, dtype = [*self._layers, self.last], _working_dtype(clouds)
        with torch.autocast(clouds.device.type, enabled=False):
            return (fused.in_training if self.training else fused.outside_training)(clouds, layers, dtype)

    @torch.no_grad()
    def _embed(self, clouds: Tensor) -> Tensor:
        """Returns the pooled features, passing each tile through all layers while it is still in cache."""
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
