"""What all encoders share: from each point's local descriptor, one wide layer and pooling."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.encoders.batch import Batch
from pipeline.encoders.critical_points import maxima, maxima_and_holders
from pipeline.encoders.layers import NormedLinear

LOCAL_WIDTH = 128


class Encoder(nn.Module):
    """A batch of the kind that it `reads` -> (shapes, 1024). The last ReLU is left to the head."""

    reads: ClassVar[type[Batch]]
    usual_pooling: ClassVar[str] = "max"
    width = 1024

    def __init__(self, settings: MethodSettings) -> None:
        super().__init__()
        self.last = NormedLinear(LOCAL_WIDTH, self.width)
        self.by_maximum = (settings.pooling or self.usual_pooling) == "max"

    def local(self, batch: Any) -> Tensor:
        """(shapes, nodes, 128)."""
        raise NotImplementedError

    def nodes(self, batch: Any) -> Tensor | None:
        """(shapes, nodes): which points those are, unless they are the first ones."""
        return None

    def forward(self, batch: Batch) -> Tensor:
        return self.pool(self.local(batch), batch)

    def pool(self, local: Tensor, batch: Batch) -> Tensor:
        if not self.by_maximum:
            return self.last(batch.mean(local))  # The layer is linear, so the mean may come first.
        if self.training:
            return self.last.pooled(local)
        with torch.no_grad():
            weight, bias = self.last.folded(self.last.linear.weight.dtype)
            return maxima(local, weight.to(local.dtype)) + bias

    @torch.no_grad()
    def critical_points(self, batch: Batch) -> Tensor:
        """(shapes, 1024): the point at which each feature is largest."""
        local, nodes = self.local(batch), self.nodes(batch)
        holders = maxima_and_holders(local, self.last.folded(local.dtype)[0])[1]
        return holders if nodes is None else nodes.gather(1, holders)
