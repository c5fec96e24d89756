"""The encoder of `recipe=correspondence`: a DiffusionNet that tells left from right, and what it reads."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.geometry.operators import SITES, Shapes
from pipeline.models.encoders.batch import stacked, take
from pipeline.models.encoders.diffusion import Basis, DiffusionBlock
from pipeline.models.encoders.encoder import LOCAL_WIDTH, Encoder
from pipeline.models.encoders.spectra import Spectra
from pipeline.models.settings import Resolved

DIFFUSED, BLOCKS = 64, 4
SHORTEST_TIME, LONGEST_TIME = 5e-4, 0.1
WAVES, HEATS, BULGES = 24, 8, 4
# Signatures are perturbed by this much, everywhere alike and along the first few eigenvectors.
NOISE, NOISY_PAIRS = 0.25, 19


@dataclass(frozen=True)
class Sites(Spectra):
    positions: Tensor  # (shapes, points, 3)
    normals: Tensor
    bulges: Tensor  # (shapes, points, 4)
    nodes: Tensor  # (shapes, points): the nearest of each shape's sampled points
    # For training: the same sites, solved as a sparse cloud.
    twin_values: Tensor | None = None
    twin_vectors: Tensor | None = None
    twin_gradients: Tensor | None = None
    twin_bulges: Tensor | None = None

    @classmethod
    def of(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        return cls(
            *(stacked(shapes, field.name) for field in fields(cls) if field.name in shapes.operators[0])
        )

    def first_points(self, count: int | None) -> Self:
        return self._of_points(lambda tensor: tensor[:, :count])

    def view_of(self, chosen: Tensor, stretch: float) -> Self:
        return self._of_points(lambda tensor: take(tensor, chosen))

    def scattered(self, count: int) -> Tensor:
        """Draws one random site from the Voronoi cell of each of the first `count`, (shapes, count).

        The result is spread as evenly as those first sites are.
        """
        embedding = torch.cat([self.positions, 0.02 * self.normals], 2)
        cells = torch.cdist(embedding, embedding[:, :count]).argmin(2)
        draws = torch.rand_like(embedding[..., 0]).argsort(1)
        winners = torch.zeros_like(draws[:, :count]).scatter_reduce(1, cells, draws, "amax")
        return draws.argsort(1).gather(1, winners)

    def with_sparse_clouds(self, share: float) -> Self:
        """Swaps a random `share` of the shapes for their sparse clouds, so descriptors hold on clouds too."""
        chosen, tensors = torch.rand(len(self), device=self.values.device) < share, vars(self)
        return replace(
            self,
            **{
                name: tensors[f"twin_{name}"].movedim(0, -1).where(chosen, own.movedim(0, -1)).movedim(-1, 0)
                for name, own in tensors.items()
                if f"twin_{name}" in tensors
            },
        )

    def _of_points(self, change: Callable[[Tensor], Tensor]) -> Self:
        changed = self.map(lambda tensor: change(tensor) if tensor.ndim > 2 else tensor)
        return replace(changed, nodes=change(self.nodes))


def _averages(sites: Sites, exponents: Tensor) -> Tensor:
    """Averages the squared eigenvectors at each site, weighting each eigenpair by exp(-exponent)."""
    return sites.vectors.square() @ (-exponents.clamp(max=25)).softmax(1)


def wave_signatures(sites: Sites) -> Tensor:
    """Returns the wave kernel signature (Aubry et al. 2011), (shapes, points, WAVES)."""
    energies = torch.linspace(math.log(6), math.log(1200), WAVES).to(sites.values)
    return _averages(sites, (((sites.values[..., None] + 1e-3).log() - energies) / 0.35).square() / 2)


class SiteDiffusion(Encoder):
    reads = Sites

    def __init__(self, settings: Resolved) -> None:
        super().__init__(settings)
        self.first = nn.Linear(WAVES + HEATS + BULGES, width := settings.hidden_width)
        self.blocks = nn.ModuleList(DiffusionBlock(width, DIFFUSED, oriented=True) for _ in range(BLOCKS))
        for block in self.blocks:
            block.log_times = nn.Parameter(
                torch.linspace(math.log(SHORTEST_TIME), math.log(LONGEST_TIME), DIFFUSED)
            )
        self.widening = nn.Linear(width, LOCAL_WIDTH)

    def local(self, batch: Sites) -> Tensor:
        """Returns local descriptors of unit length, (shapes, points, 128)."""
        features, basis = self.first(self._inputs(batch)), _EvenBasis(batch)
        for block in self.blocks:
            features = block(features, basis)
        return F.normalize(self.widening(features), dim=2)

    def nodes(self, batch: Sites) -> Tensor:
        return batch.nodes

    def _inputs(self, batch: Sites) -> Tensor:
        times = torch.logspace(math.log10(0.003), math.log10(0.2), HEATS).to(batch.values)
        heats = _averages(batch, batch.values[..., None] * times)
        inputs = torch.cat(
            [(wave_signatures(batch) + 0.1).log(), 2 * (heats + 1e-3).log(), 3 * batch.bulges - 1], 2
        )
        if not self.training:
            return inputs
        noise = NOISE * torch.randn(len(batch), 2 + NOISY_PAIRS, inputs.shape[2], device=inputs.device)
        waves = batch.vectors[..., 1 : 1 + NOISY_PAIRS] @ noise[:, 2:] / NOISY_PAIRS**0.5
        return inputs * (1 + noise[:, :1]) + noise[:, 1:2] + waves


class _EvenBasis(Basis):
    """Only the even sites feed the diffusion, so that a finely meshed region weighs no more than another."""

    def __init__(self, sites: Sites) -> None:
        super().__init__(sites.first_points(SITES))
        self.vectors, self.gradients = sites.vectors, sites.gradients.flatten(1, 2)
        self.analysis = F.pad(self.analysis, (0, max(sites.point_count - SITES, 0)))
