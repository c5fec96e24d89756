"""An encoder under the global MLP that its recipe trains."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.encoders.bag import WORDS, Bag
from pipeline.encoders.batch import Batch
from pipeline.encoders.diffusion import CloudDiffusion, Diffusion
from pipeline.encoders.encoder import Encoder
from pipeline.encoders.graphs import GraphMoNet
from pipeline.encoders.layers import NormedLinear
from pipeline.encoders.monet_clouds import CloudMoNet
from pipeline.encoders.monet_surfaces import SurfaceMoNet
from pipeline.encoders.pointnet import PointNet
from pipeline.encoders.sites import SiteDiffusion

ENCODERS: dict[tuple[str, str], type[Encoder]] = {
    ("pointnet", "cloud"): PointNet,
    ("monet", "cloud"): CloudMoNet,
    ("monet", "surface"): SurfaceMoNet,
    ("monet", "graph"): GraphMoNet,
    ("diffusion", "cloud"): CloudDiffusion,
    ("diffusion", "surface"): Diffusion,
}
HEAD_WIDTHS = {"prototypes": 128, "deepcluster": 256, "correspondence": 128}


class Network(nn.Module):
    """Batch -> the pooled features, and the head's, which are the ones that get clustered."""

    def __init__(self, settings: MethodSettings) -> None:
        super().__init__()
        self.head_width = HEAD_WIDTHS[settings.recipe]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            kind = ENCODERS[settings.encoder, settings.domain or "cloud"]
            self.encoder = (SiteDiffusion if settings.recipe == "correspondence" else kind)(settings)
            self.head = _head(settings.recipe, self.encoder.width, self.head_width)
        self.bag = Bag() if settings.pooling == "bag" else None
        self.pooled_width = WORDS if self.bag else self.encoder.width

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """A bag's words are found after training, so its head learns from the mean."""
        if self.bag is None or self.training:
            pooled = self.encoder(batch)
            return pooled, self.head(pooled).float()
        local = self.encoder.local(batch)
        return self.bag(local, batch), self.head(self.encoder.pool(local, batch)).float()


class _UnitLength(nn.Module):
    def forward(self, rows: Tensor) -> Tensor:
        return F.normalize(rows.float(), dim=1)


def _head(recipe: str, inputs: int, outputs: int) -> nn.Module:
    if recipe == "deepcluster":
        return nn.Sequential(nn.ReLU(), NormedLinear(inputs, 512), nn.ReLU(), NormedLinear(512, outputs))
    return nn.Sequential(
        nn.BatchNorm1d(inputs), NormedLinear(inputs, 1024), nn.ReLU(), nn.Linear(1024, outputs), _UnitLength()
    )
