"""PointNet as it is usually written. The tests hold the fast one to it, and the benchmark times it."""

from itertools import pairwise

import torch
from torch import nn

from pipeline.models.encoders.clouds import Clouds

WIDTHS = (64, 64, 64, 128, 1024)
# With these, the fast one is the same function.
PUBLISHED = {"pose": "aligned", "measured": False, "teachers": False, "pooled_width": WIDTHS[-1]}


def as_batch(points):
    """The same input for the fast one, which with `pose=aligned` reads nothing but the points."""
    return Clouds(points, points, points[:, 0], points[:, 0], "aligned")


class PlainPointNet(nn.Module):
    def __init__(self, channels=3):
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv1d(inputs, outputs, 1, bias=False), nn.BatchNorm1d(outputs))
            for inputs, outputs in pairwise((channels, *WIDTHS))
        )

    def forward(self, clouds):
        features = clouds.mT
        for block in self.blocks:
            features = torch.relu(block(features))
        return features.max(2).values
