"""The base of all encoders, which passes local descriptors through one wide layer and pools them."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pipeline.models.encoders.batch import Batch, take
from pipeline.models.encoders.clouds import Clouds
from pipeline.models.encoders.critical_points import maxima, maxima_and_argmax
from pipeline.models.encoders.layers import NormedLinear
from pipeline.models.settings import Resolved

LOCAL_WIDTH = 128


class Encoder(nn.Module):
    """Maps a batch of the kind that it `reads` to (shapes, pooled_width). A subclass defines `local`."""

    reads: ClassVar[type[Batch]] = Clouds

    def __init__(self, settings: Resolved, local_width: int = LOCAL_WIDTH) -> None:
        super().__init__()
        self.local_width, self.width = local_width, settings.pooled_width
        self.last = NormedLinear(local_width, self.width)
        self.by_maximum = settings.pooling == "max"

    def local(self, batch: Any) -> Tensor:
        """Returns the local descriptors, (shapes, nodes, local_width)."""
        raise NotImplementedError

    def nodes(self, batch: Any) -> Tensor | None:
        """Returns the indices, (shapes, nodes), of the points that `local` describes.

        None means that they are the first points of each cloud.
        """
        return None

    def forward(self, batch: Batch) -> Tensor:
        return self.pool(self.local(batch), batch)

    def pool(self, local: Tensor, batch: Batch) -> Tensor:
        """Applies the wide layer and pools over each shape. The usual ReLU is left to the head."""
        if not self.by_maximum:
            return self.last(batch.mean(local))  # The layer is linear, so the mean may come first.
        if self.training:
            return self.last.pooled(local)
        weight, bias = self.last.folded(self.last.linear.weight.dtype)
        if not torch.is_grad_enabled():
            return maxima(local, weight.to(local.dtype)) + bias
        argmax = maxima_and_argmax(local.detach(), weight.detach().to(local.dtype))[1]
        return (take(local, argmax) * weight).sum(2) + bias

    @torch.no_grad()
    def critical_points(self, batch: Batch) -> Tensor:
        """Returns the index of the point at which each feature is largest, (shapes, pooled_width)."""
        local, nodes = self.local(batch), self.nodes(batch)
        argmax = maxima_and_argmax(local, self.last.folded(local.dtype)[0])[1]
        return argmax if nodes is None else nodes.gather(1, argmax)
