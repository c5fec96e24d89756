"""The atlas remembers which training shapes are neighbours, and embeds any shape among them.

Two chairs may look little alike, yet be joined by a chain of chairs that do.
So the features of some training shapes, the landmarks, are diffused over their neighbour graph.
That gathers each family of shapes at one embedding.
Any shape then takes the embedding of the landmarks that it matches, whatever else is described with it.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.models.fixed_features import kernel_pca
from pipeline.models.grids import best_similarity, folded
from pipeline.models.settings import Resolved

# A descriptor's parts: the encoder's leading directions, the grid as a vector, and the diffusion embedding.
ENCODED, OUTLINE, EMBEDDING = 128, 64, 64
OUTLINE_LANDMARKS = 1024
SHAPES_AT_ONCE = 256


class Atlas(nn.Module):
    """Maps the readout's descriptors and the shapes' grids to the final descriptors, (shapes, 256)."""

    grids: Tensor
    encoded: Tensor
    usual: Tensor  # Each landmark's mean similarity to its neighbours, for the hubness correction.
    places: Tensor  # The landmarks' diffusion embeddings. Saved models hold them under this name.
    outline_mean: Tensor
    outline_basis: Tensor

    def __init__(self, settings: Resolved) -> None:
        super().__init__()
        self.settings, self.pose, landmarks = settings, settings.pose, settings.atlas
        self.outlined = slice(None, None, math.ceil(landmarks / OUTLINE_LANDMARKS))
        outlined = len(range(landmarks)[self.outlined])
        self.register_buffer("grids", torch.zeros(8, 3 * settings.grid_cells**3 // 8, landmarks))
        self.register_buffer("encoded", torch.zeros(landmarks, ENCODED))
        self.register_buffer("usual", torch.zeros(landmarks))
        self.register_buffer("places", torch.zeros(landmarks, EMBEDDING))
        self.register_buffer("outline_mean", torch.zeros(outlined))
        self.register_buffer("outline_basis", torch.zeros(outlined, OUTLINE))

    def fit(self, descriptors: Tensor, grids: Tensor) -> None:
        """Stores the landmarks and diffuses their features over their neighbour graph.

        `descriptors` is (landmarks, 256), and `grids` is (landmarks, 3 x cells^3).
        """
        from pipeline.clustering.diffusion import diffusion_embeddings  # A search need not wait for SciPy.

        self.grids.copy_(folded(grids))
        self.encoded.copy_(_leading(descriptors))
        similarity = best_similarity(grids, self.grids, self.pose)
        self.outline_mean.copy_(similarity[self.outlined, self.outlined].mean(0))
        centred = similarity[self.outlined, self.outlined] - self.outline_mean
        self.outline_basis.copy_(kernel_pca(centred, OUTLINE)[0])
        self._blend_in_encoder(similarity, self.encoded).fill_diagonal_(-1)
        self.usual.copy_(similarity.topk(self.settings.atlas_neighbours).values.mean(1))
        neighbours = self._neighbours(similarity.sub_(self.settings.atlas_hubness * self.usual))
        encoded, nearest, weights = (each.numpy(force=True) for each in (self.encoded, *neighbours))
        embeddings = diffusion_embeddings(encoded, nearest, weights, self.settings.atlas_diffusion, EMBEDDING)
        self.places.copy_(torch.from_numpy(embeddings))

    def forward(self, descriptors: Tensor, grids: Tensor) -> Tensor:
        parts = zip(_leading(descriptors).split(SHAPES_AT_ONCE), grids.split(SHAPES_AT_ONCE))
        return torch.cat([self._describe(*part) for part in parts])

    def _describe(self, encoded: Tensor, grids: Tensor) -> Tensor:
        similarity = best_similarity(grids, self.grids, self.pose)
        outline = F.normalize((similarity[:, self.outlined] - self.outline_mean) @ self.outline_basis, dim=1)
        nearest, weights = self._neighbours(
            self._blend_in_encoder(similarity, encoded) - self.settings.atlas_hubness * self.usual
        )
        embedding = F.normalize((weights[:, None] @ self.places[nearest])[:, 0], dim=1)
        # A shape of a family that has no landmark would be put among strangers, so its embedding fades.
        usual = self.usual[nearest]
        shortfall = (usual - similarity.gather(1, nearest)) / (
            self.settings.atlas_fade * (1 - usual) + self.settings.atlas_noise
        )
        belonging = (weights * (1 - shortfall).clamp(0, 1)).sum(1, keepdim=True)
        own = F.normalize(torch.cat([encoded, self.settings.atlas_outline * outline], 1), dim=1)
        return F.normalize(torch.cat([own, self.settings.atlas_weight * belonging * embedding], 1), dim=1)

    def _blend_in_encoder(self, similarity: Tensor, encoded: Tensor) -> Tensor:
        """Blends the encoder's cosine similarity into that of the grids, (shapes, landmarks), in place."""
        share = self.settings.atlas_encoder_share
        return similarity.addmm_(encoded, self.encoded.T, beta=1 - share, alpha=share)

    def _neighbours(self, closeness: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the indices and the weights of each row's nearest landmarks, (shapes, neighbours + 1).

        The weights fall to zero at the last neighbour, so that a near tie cannot make a descriptor jump.
        """
        values, nearest = closeness.topk(self.settings.atlas_neighbours + 1)
        weights = (values - values[:, -1:] + 1e-6).square()
        return nearest, F.normalize(weights, p=1, dim=1, eps=0)


def _leading(descriptors: Tensor) -> Tensor:
    return F.normalize(descriptors[:, :ENCODED], dim=1)
