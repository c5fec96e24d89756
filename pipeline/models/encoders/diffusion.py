"""DiffusionNet (Sharp et al. 2022): features spread over the surface for a learned time each.

A diffused feature is a sum of eigenvectors, so its gradient is the same sum of their gradients. That makes
the network dense, and lets it run on any few points of a shape.
"""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from pipeline.models.encoders.clouds import Clouds
from pipeline.models.encoders.encoder import LOCAL_WIDTH, Encoder
from pipeline.models.encoders.heat import LONGEST_TIME, SHORTEST_TIME, SIGNATURES, decay, heat_signatures
from pipeline.models.encoders.layers import MLP
from pipeline.models.encoders.spectra import CloudSpectra, Spectra
from pipeline.models.settings import Resolved

BLOCKS = 2
DIFFUSED = 32
RIDGE = 0.1


class Basis:
    """Diffuses features that are known at a batch's points."""

    def __init__(self, spectra: Spectra) -> None:
        vectors, pairs = spectra.vectors, spectra.values.shape[1]
        self.values, self.vectors, self.gradients = spectra.values, vectors, spectra.gradients.flatten(1, 2)
        with torch.autocast(vectors.device.type, enabled=False):
            # By least squares, as on a few points or a part the eigenvectors are not orthogonal.
            ridge = RIDGE * vectors.shape[1] * torch.eye(pairs, dtype=vectors.dtype, device=vectors.device)
            self.analysis = torch.linalg.inv_ex(vectors.mT @ vectors + ridge)[0] @ vectors.mT

    def diffused(self, features: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """Diffuses each channel of `features`, (shapes, points, channels), for its own time.

        Returns the diffused features and their gradients, (shapes, points, 2, channels).
        """
        values = self.values[..., None]
        coefficients = self.analysis @ features * decay(values * times)
        # In units of the distance that the heat has spread, which makes them as large as the features.
        gradients = self.gradients @ (coefficients * ((1 + values) * times).sqrt())
        return self.vectors @ coefficients, gradients.unflatten(1, (-1, 2))


class DiffusionBlock(nn.Module):
    """A residual block of diffusion, gradient features and an MLP.

    An `oriented` block tells a shape from its mirror image, if its tangents go round outward normals.
    """

    def __init__(self, width: int, diffused: int, oriented: bool = False) -> None:
        super().__init__()
        self.narrowing = nn.Linear(width, diffused, bias=False)
        self.log_times = nn.Parameter(
            torch.linspace(math.log(SHORTEST_TIME), math.log(LONGEST_TIME / 5), diffused)
        )
        self.along = nn.Linear(diffused, diffused, bias=False)
        self.across = nn.Linear(diffused, diffused, bias=False) if oriented else None
        self.mixing = MLP(width + 2 * diffused, width)
        self.out = nn.Linear(width, width, bias=False)

    def forward(self, features: Tensor, basis: Basis) -> Tensor:
        diffused, gradients = basis.diffused(self.narrowing(features), self.log_times.exp())
        products = (gradients * self.along(gradients)).sum(2)
        if self.across:
            (x, y), (other_x, other_y) = gradients.unbind(2), self.across(gradients).unbind(2)
            products = products + x * other_y - y * other_x
        return features + self.out(self.mixing(torch.cat([features, diffused, (8 * products).tanh()], 2)))


class Diffusion(Encoder):
    """Reads heat kernel signatures, which bending does not change."""

    reads: ClassVar[type[Spectra]] = Spectra

    def __init__(self, settings: Resolved, channels: int = SIGNATURES) -> None:
        super().__init__(settings)
        self.first = MLP(channels, width := settings.hidden_width)
        self.blocks = nn.ModuleList(DiffusionBlock(width, DIFFUSED) for _ in range(BLOCKS))
        self.widening = MLP(width, LOCAL_WIDTH)

    def inputs(self, batch: Spectra) -> Tensor:
        return heat_signatures(batch.values, batch.vectors)

    def local(self, batch: Spectra) -> Tensor:
        features, basis = self.first(self.inputs(batch)), Basis(batch)
        for block in self.blocks:
            features = block(features, basis)
        return self.widening(features)


class CloudDiffusion(Diffusion):
    """Reads each point's position instead. A soup's signatures would only give away a crop's shape."""

    reads = CloudSpectra

    def __init__(self, settings: Resolved) -> None:
        super().__init__(settings, Clouds.channel_count(settings.pose, settings.measured))

    def inputs(self, batch: CloudSpectra) -> Tensor:  # type: ignore[override]
        return batch.channels()
