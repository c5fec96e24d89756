"""The readout turns the network's features into a descriptor."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.geometry.operators import Shapes
from pipeline.models.fixed_features import DIRECTIONS, Faces, Pictures

WIDTH = 256
# A feature that barely varies is mostly noise, which standardising must not blow up.
LEAST_DEVIATION = 0.1


class Readout(nn.Module):
    """Joins the standardised pooled features to the head's and any fixed ones, and keeps 256 directions."""

    mean: Tensor
    deviation: Tensor
    head_weight: Tensor
    basis: Tensor

    def __init__(self, pooled_width: int, head_width: int, settings: MethodSettings) -> None:
        super().__init__()
        weights = {Pictures: settings.pictures, Faces: settings.faces}
        self.fixed = [(weight, kind()) for kind, weight in weights.items() if weight]
        for _, part in self.fixed:
            self.add_module(type(part).__name__.lower(), part)
        self.register_buffer("mean", torch.zeros(pooled_width))
        self.register_buffer("deviation", torch.ones(pooled_width))
        self.register_buffer("head_weight", torch.zeros(()))
        self.register_buffer(
            "basis", torch.eye(pooled_width + head_width + DIRECTIONS * len(self.fixed), WIDTH)
        )

    def fixed_features(self, shapes: Shapes) -> Tensor:
        """Returns the features that need no training, side by side. Most models have none."""
        parts = [torch.empty(len(shapes), 0), *(part.features(shapes) for _, part in self.fixed)]
        return torch.cat(parts, 1).to(self.mean.device)

    @property
    def fixed_widths(self) -> list[int]:
        return [part.width for _, part in self.fixed]

    def forward(self, pooled: Tensor, head: Tensor, fixed: Tensor | None = None) -> Tensor:
        """Without `fixed`, the descriptor is that of the network alone."""
        joined = self._joined(pooled, head, fixed)
        return F.normalize(joined @ self.basis[: joined.shape[1]], dim=1)

    def fit(self, pooled: Tensor, head: Tensor, fixed: Tensor, head_weight: float) -> None:
        """Fits the standardisation and the basis to features of training shapes, each (shapes, width)."""
        deviation = pooled.std(0, correction=0)
        self.mean.copy_(pooled.mean(0))
        self.deviation.copy_(deviation.clamp(min=LEAST_DEVIATION * float(deviation.mean()) + 1e-12))
        self.head_weight.fill_(head_weight)
        for (_, part), features in zip(self.fixed, fixed.split(self.fixed_widths, 1)):
            part.fit(features)
        joined = self._joined(pooled, head, fixed).double()
        # Not centred, so that dot products are kept. The ramp settles directions that few shapes leave open.
        ramp = torch.linspace(1e-9, 0, joined.shape[1], dtype=joined.dtype, device=joined.device)
        self.basis.copy_(torch.linalg.eigh(joined.T @ joined + ramp.diag())[1][:, -WIDTH:].flip(1))

    def _joined(self, pooled: Tensor, head: Tensor, fixed: Tensor | None) -> Tensor:
        standard = F.normalize((pooled - self.mean) / self.deviation, dim=1)
        parts = () if fixed is None else zip(self.fixed, fixed.split(self.fixed_widths, 1))
        others = (weight * part(features) for (weight, part), features in parts)
        return torch.cat([standard, self.head_weight * F.normalize(head, dim=1), *others], 1)
