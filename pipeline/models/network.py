"""An encoder under the projection head that its recipe trains."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.errors import UserError
from pipeline.models.encoders.bag import WORDS, Bag
from pipeline.models.encoders.batch import Batch
from pipeline.models.encoders.encoder import Encoder
from pipeline.models.encoders.layers import NormedLinear
from pipeline.models.settings import Resolved
from pipeline.plugins import imported


class Network(nn.Module):
    """Maps a batch to its pooled features, and to the head's, which are the ones that get clustered."""

    def __init__(self, settings: Resolved) -> None:
        super().__init__()
        self.head_width = settings.head_width
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self.encoder = encoder_class(settings)(settings)
            self.head = _head(settings, self.encoder.width)
        self.bag = Bag(self.encoder.local_width) if settings.pooling == "bag" else None
        self.pooled_width = WORDS if self.bag else self.encoder.width

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the pooled features, (shapes, pooled_width), and the head's, (shapes, head_width).

        A bag's codebook is fitted after training, so the head learns from the mean instead.
        """
        if self.bag is None or self.training:
            pooled = self.encoder(batch)
            return pooled, self.head(pooled).float()
        local = self.encoder.local(batch)
        return self.bag(local, batch), self.head(self.encoder.pool(local, batch)).float()


def encoder_class(settings: Resolved) -> type[Encoder]:
    """Imports the encoder's class.

    Its name may come from a model's file, so nothing but a subclass of `Encoder` is accepted.
    """
    found = imported(settings.spec.network)
    if not (isinstance(found, type) and issubclass(found, Encoder)):
        raise UserError(f"encoder={settings.encoder} must name a subclass of pipeline.Encoder.")
    return found


class _UnitLength(nn.Module):
    def forward(self, rows: Tensor) -> Tensor:
        return F.normalize(rows.float(), dim=1)


def _head(settings: Resolved, inputs: int) -> nn.Module:
    hidden, outputs = settings.head_hidden_width, settings.head_width
    if settings.recipe == "deepcluster":
        return nn.Sequential(
            nn.ReLU(), NormedLinear(inputs, hidden), nn.ReLU(), NormedLinear(hidden, outputs)
        )
    return nn.Sequential(
        nn.BatchNorm1d(inputs),
        NormedLinear(inputs, hidden),
        nn.ReLU(),
        nn.Linear(hidden, outputs),
        _UnitLength(),
    )
