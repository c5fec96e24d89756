"""Trains your own encoder with your own loss, and prints its scores.

usage: python examples/own_encoder.py SHAPES WORK [KEY=VALUE ...]

From this folder, the command line takes the same classes:
    shapecluster sweep DATASET OUT encoder=pointnet,own_encoder:EdgeConv loss=own_encoder:vicreg
"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import pipeline


class EdgeConv(pipeline.Encoder):
    """One edge convolution over each point's nearest neighbours (Wang et al. 2019)."""

    def __init__(self, settings):
        super().__init__(settings, local_width=64)
        channels = pipeline.Clouds.channel_count(settings.pose, settings.measured)
        self.point = nn.Sequential(nn.Linear(channels, 32), nn.ReLU(), nn.Linear(32, 32))
        self.edge = nn.Sequential(nn.Linear(64, 64), nn.ReLU())

    def local(self, batch):
        own = self.point(batch.channels())  # (shapes, points, 32)
        nearest = torch.cdist(batch.points, batch.points).topk(8, largest=False).indices
        shapes = torch.arange(len(own), device=own.device)[:, None, None]
        return self.edge(torch.cat([own, own[shapes, nearest].amax(2) - own], 2))


def vicreg(views, centroids, labels):
    """The pseudo-labels' loss, with VICReg's invariance and variance terms (Bardes et al. 2022)."""
    clustering = pipeline.proto_nce(views, centroids[0], labels[0], temperature=0.25)
    first, second = views * views.shape[2] ** 0.5
    spread = F.relu(1 - torch.cat([first, second]).std(0)).mean()
    return clustering + F.mse_loss(first, second) + spread


if __name__ == "__main__":
    shapes, work = sys.argv[1], Path(sys.argv[2])
    settings = dict(pair.split("=", 1) for pair in sys.argv[3:])
    pipeline.prepare(shapes, work / "dataset", settings)
    run = pipeline.train(work / "dataset", work / "run", settings | {"encoder": EdgeConv, "loss": vicreg})
    for name, score in run.metrics["scores"].items():
        print(f"{name}: {score['trained']:.3f}, untrained {score['untrained']:.3f}")
