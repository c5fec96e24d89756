"""Features of a whole shape that need no training. They teach, and a descriptor may include them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.geometry.operators import FACE_WORDS, Shapes
from pipeline.models.encoders.batch import stacked
from pipeline.models.image_model import PICTURE_WIDTH

DIRECTIONS, FITTED_SHAPES = 96, 1024


class FixedFeatures(nn.Module):
    """Maps features to unit vectors, (shapes, DIRECTIONS), by PCA. Zeros mean unknown, and stay zeros."""

    width: int
    whitening = 0.0  # From 0, which keeps dot products, to 1, which makes all directions count alike.
    mean: Tensor
    basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(self.width))
        self.register_buffer("basis", torch.eye(self.width, DIRECTIONS))

    def features(self, shapes: Shapes) -> Tensor:
        """Returns (shapes, width)."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        return F.normalize((self._unit(features) - self.mean) @ self.basis) * features.any(1, keepdim=True)

    def fit(self, features: Tensor) -> None:
        known = features[features.any(1)]
        if len(known) == 0:
            self.basis.zero_()
            return
        rows = self._unit(known[:: -(-len(known) // FITTED_SHAPES)])
        self.mean.copy_(rows.mean(0))
        centred = rows - self.mean
        basis, variances = kernel_pca(centred @ centred.T, DIRECTIONS)
        self.basis.copy_(
            centred.T @ basis * (variances + 1e-3 * variances.max() + 1e-12) ** (-self.whitening / 2)
        )

    def _unit(self, features: Tensor) -> Tensor:
        return F.normalize(features)


class Pictures(FixedFeatures):
    """What the image model sees in a shape's renders."""

    width = PICTURE_WIDTH
    whitening = 0.4  # A few directions, such as how long a part is, would outweigh all others.

    def features(self, shapes: Shapes) -> Tensor:
        return stacked(shapes, "pictures").mean(1)


class Faces(FixedFeatures):
    """A machined part's faces, and how they meet. Rare words count most (tf-idf). A cloud has none."""

    width = FACE_WORDS
    rarity: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rarity", torch.ones(self.width))

    def features(self, shapes: Shapes) -> Tensor:
        bags = torch.zeros(len(shapes), self.width)
        for bag, arrays in zip(bags.numpy(), shapes.operators):
            bag[arrays["face_words"]] = arrays["face_weights"]
        return bags

    def fit(self, features: Tensor) -> None:
        self.rarity.copy_((features.any(1).sum().clamp(min=1) / features.count_nonzero(0).clamp(min=1)).log())
        super().fit(features)

    def _unit(self, features: Tensor) -> Tensor:
        return F.normalize(features * self.rarity)


def kernel_pca(similarity: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Returns a basis that maps rows of `similarity` to vectors with nearly those dot products.

    The variance along each of its directions is returned too. The columns must be centred.
    """
    strengths, directions = torch.linalg.eigh((similarity - similarity.mean(1, keepdim=True)).double())
    strengths, directions = strengths[-width:], directions[:, -width:]
    basis = torch.where(strengths > 1e-3 * strengths[-1] + 1e-4, directions * strengths.rsqrt(), 0)
    padding = 0, width - len(strengths)
    return F.pad(basis, padding).float(), F.pad(strengths.clamp(min=0), padding).float()
