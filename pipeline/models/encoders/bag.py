"""Pooling by a bag of features: how often each word of a codebook describes a shape's points."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.models.encoders.batch import Batch
from pipeline.models.encoders.encoder import LOCAL_WIDTH

WORDS = 256
# A point between two words counts for both, so that a small change of shape is a small change of bag.
SOFTNESS = 0.05


class Bag(nn.Module):
    """The words are unit vectors about the `centre` of all local descriptors."""

    centre: Tensor
    words: Tensor

    def __init__(self, width: int = LOCAL_WIDTH) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("words", torch.zeros(WORDS, width))

    def directions(self, local: Tensor) -> Tensor:
        return F.normalize(local - self.centre, dim=-1)

    def votes(self, local: Tensor) -> Tensor:
        """Softly assigns local descriptors, (..., width), to the words of the codebook, (..., WORDS)."""
        return (self.directions(local) @ self.words.T / SOFTNESS).softmax(-1)

    def forward(self, local: Tensor, batch: Batch) -> Tensor:
        """Returns the square root of each shape's histogram of words, (shapes, WORDS)."""
        return batch.mean(self.votes(local)).sqrt()
