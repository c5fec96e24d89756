"""The readout turns the network's features into a descriptor."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH = 256
# A feature that barely varies is mostly noise, which standardising must not blow up.
LEAST_DEVIATION = 0.1


class Readout(nn.Module):
    """Joins the standardised pooled features to the head's, and keeps their 256 leading directions."""

    mean: Tensor
    deviation: Tensor
    head_weight: Tensor
    basis: Tensor

    def __init__(self, pooled_width: int, head_width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(pooled_width))
        self.register_buffer("deviation", torch.ones(pooled_width))
        self.register_buffer("head_weight", torch.zeros(()))
        self.register_buffer("basis", torch.eye(pooled_width + head_width, WIDTH))

    def forward(self, pooled: Tensor, head: Tensor) -> Tensor:
        return F.normalize(self._joined(pooled, head) @ self.basis, dim=1)

    def fit(self, pooled: Tensor, head: Tensor, head_weight: float) -> None:
        """Fits the standardisation and the basis to features of training shapes, each (shapes, width)."""
        deviation = pooled.std(0, correction=0)
        self.mean.copy_(pooled.mean(0))
        self.deviation.copy_(deviation.clamp(min=LEAST_DEVIATION * float(deviation.mean()) + 1e-12))
        self.head_weight.fill_(head_weight)
        joined = self._joined(pooled, head).double()
        # Not centred, so that dot products are kept. The ramp settles directions that few shapes leave open.
        ramp = torch.linspace(1e-9, 0, joined.shape[1], dtype=joined.dtype, device=joined.device)
        self.basis.copy_(torch.linalg.eigh(joined.T @ joined + ramp.diag())[1][:, -WIDTH:].flip(1))

    def _joined(self, pooled: Tensor, head: Tensor) -> Tensor:
        standard = F.normalize((pooled - self.mean) / self.deviation, dim=1)
        return torch.cat([standard, self.head_weight * F.normalize(head, dim=1)], 1)
