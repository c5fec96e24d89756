"""An encoder under the global MLP that its recipe trains."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.encoders.batch import CHANNELS, Batch, channels
from pipeline.encoders.pointnet import NormedLinear, PointNet

ENCODERS = {"pointnet": PointNet}
HEAD_WIDTHS = {"prototypes": 128, "deepcluster": 256}


class Network(nn.Module):
    """Batch -> the pooled features, and the head's, which are the ones that get clustered."""

    def __init__(self, settings: MethodSettings) -> None:
        super().__init__()
        self.pose, self.head_width = settings.pose, HEAD_WIDTHS[settings.recipe]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self.encoder = ENCODERS[settings.encoder](CHANNELS[settings.pose])
            self.head = _head(settings.recipe, self.encoder.width, self.head_width)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with torch.autocast(batch.points.device.type, enabled=False):
            inputs = channels(batch, self.pose)
        pooled = self.encoder(inputs)
        return pooled, self.head(pooled).float()


class _UnitLength(nn.Module):
    def forward(self, rows: Tensor) -> Tensor:
        return F.normalize(rows.float(), dim=1)


def _head(recipe: str, inputs: int, outputs: int) -> nn.Module:
    if recipe == "deepcluster":
        return nn.Sequential(nn.ReLU(), NormedLinear(inputs, 512), nn.ReLU(), NormedLinear(512, outputs))
    return nn.Sequential(
        nn.BatchNorm1d(inputs), NormedLinear(inputs, 1024), nn.ReLU(), nn.Linear(1024, outputs), _UnitLength()
    )
