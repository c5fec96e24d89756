"""MoNet's convolution (Monti et al. 2017), for any pseudo-coordinates u.

The patch operator is D_j(x)f = the mean over neighbours y of w_j(u(x, y)) f(y), where w_j is a Gaussian
with a learned mean and variances. A learned mix of the patches is the convolution. Summing comes before
mixing, so no table of pairs x channels is ever built.
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor, nn

from pipeline.models.encoders.encoder import LOCAL_WIDTH
from pipeline.models.encoders.layers import MLP

Gaussians = Callable[[Tensor], Tensor]
# Weights far below this would be denormal numbers, on which a CPU is a hundred times slower.
LEAST_EXPONENT = -25.0


class Neighbourhoods(Protocol):
    def patches(self, gaussians: Gaussians, features: Tensor) -> Tensor:
        """Returns each node's patches, (..., kernels x channels). `gaussians` is given the pairs' `terms`."""


def terms(coordinates: Tensor) -> Tensor:
    """Expands pseudo-coordinates, (..., dimensions, pairs), to (..., 2 x dimensions + 1, pairs).

    The exponent of every Gaussian is linear in these terms, so one product evaluates all kernels.
    """
    return torch.cat([coordinates.square(), coordinates, torch.ones_like(coordinates[..., :1, :])], -2)


class MoNetLayer(nn.Module):
    """Starts with Gaussians at `means`, (kernels, dimensions), all as wide as `deviations`."""

    def __init__(self, inputs: int, outputs: int, means: Tensor, deviations: Tensor | float) -> None:
        super().__init__()
        self.means = nn.Parameter(means.clone())
        self.log_deviations = nn.Parameter((torch.ones_like(means) * deviations).log())
        self.mix = nn.Linear(len(means) * inputs, outputs, bias=False)

    def forward(self, features: Tensor, neighbourhoods: Neighbourhoods) -> Tensor:
        return self.mix(neighbourhoods.patches(self.gaussians, features))

    def gaussians(self, terms: Tensor) -> Tensor:
        """Returns the weight that each kernel gives to each pair, (..., kernels, pairs)."""
        with torch.autocast(terms.device.type, enabled=False):
            precision = (-2 * self.log_deviations).exp()
            constant = (precision * self.means.square()).sum(1, keepdim=True)
            factors = torch.cat([-precision / 2, precision * self.means, -constant / 2], 1)
            exponents = factors.expand(*terms.shape[:-2], -1, -1) @ terms
            exponents.detach().clamp_(min=LEAST_EXPONENT)
            return exponents.exp_()


class AllPairs:
    """Neighbourhoods among few nodes, from (shapes, dimensions, nodes, neighbours) pseudo-coordinates."""

    def __init__(self, coordinates: Tensor) -> None:
        self.nodes, self.neighbours = coordinates.shape[2:]
        self.terms = terms(coordinates.flatten(2))

    def patches(self, gaussians: Gaussians, features: Tensor) -> Tensor:
        weights = gaussians(self.terms).view(len(features), -1, self.neighbours)
        patches = weights @ (features / self.neighbours)
        return patches.unflatten(1, (-1, self.nodes)).transpose(1, 2).flatten(2)


class MoNetBlock(nn.Module):
    """A residual block: narrow the features, convolve, and mix the result with the node's own."""

    def __init__(self, means: Tensor, deviations: Tensor | float, narrow: int = 32) -> None:
        super().__init__()
        self.narrowing = MLP(LOCAL_WIDTH, narrow)
        self.convolution = MoNetLayer(narrow, LOCAL_WIDTH, means, deviations)
        self.norm = nn.BatchNorm1d(LOCAL_WIDTH)
        self.mixing = MLP(LOCAL_WIDTH, LOCAL_WIDTH)

    def forward(self, features: Tensor, neighbourhoods: Neighbourhoods) -> Tensor:
        convolved = self.convolution(self.narrowing(features), neighbourhoods)
        return features + self.mixing(features + self.norm(convolved.flatten(0, -2)).view_as(features))
