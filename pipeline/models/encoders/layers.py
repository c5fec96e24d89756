"""The layers that all encoders are built from."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pipeline.models.encoders.critical_points import MaximaAndMoments

# With fewer, a CPU finds the weight's gradient several times sooner if the weight is stored transposed.
FEW_INPUTS = 32


class NormedLinear(nn.Module):
    """A linear map followed by batch norm."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, rows: Tensor) -> Tensor:
        if self.linear.in_features >= FEW_INPUTS:
            return self.norm(self.linear(rows))
        return self.norm(rows @ self.linear.weight.T.contiguous())

    def folded(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Folds the norm's running statistics into the linear map, and returns the weight and bias."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        return (self.linear.weight * scale[:, None]).to(dtype), (norm.bias - norm.running_mean * scale).to(
            dtype
        )

    def pooled(self, clouds: Tensor) -> Tensor:
        """Applies the layer to (clouds, points, inputs) as in training, and max-pools over each cloud."""
        weight, norm = self.linear.weight, self.norm
        # A negative gain turns the largest product into the smallest output.
        sign = torch.where(norm.weight < 0, -1, 1)
        with torch.autocast(clouds.device.type, enabled=False):
            top, input_mean, covariance = MaximaAndMoments.apply(clouds, weight * sign[:, None])
            scale, shift = self.normalising(input_mean, covariance, count=clouds.shape[0] * clouds.shape[1])
        return top * (sign * scale) + shift

    def normalising(self, input_mean: Tensor, covariance: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Returns the norm's scale and shift in training, from the moments of `count` input rows."""
        weight, norm = self.linear.weight, self.norm
        mean, variance = weight @ input_mean, ((weight @ covariance) * weight).sum(1).clamp(min=0)
        self._track(mean, variance, count)
        scale = norm.weight * torch.rsqrt(variance + norm.eps)
        return scale, norm.bias - mean * scale

    @torch.no_grad()
    def _track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)


class MLP(nn.Module):
    """A multilayer perceptron on the last axis, with batch norm and a ReLU in every layer."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(NormedLinear(*sizes) for sizes in pairwise(widths))

    def forward(self, features: Tensor) -> Tensor:
        rows = features.flatten(0, -2)
        for layer in self.layers:
            rows = layer(rows).relu_()
        return rows.unflatten(0, features.shape[:-1])
