"""What a researcher might write, in a file that any process of the tests can import."""

import os
from dataclasses import replace

import torch
from torch import nn

import pipeline
from pipeline.errors import ShortcutFailed


class Tiny(pipeline.Encoder):
    def __init__(self, settings):
        super().__init__(settings, local_width=24)
        self.layer = nn.Linear(pipeline.Clouds.channel_count(settings.pose), 24)
        self.unused, self.frozen = nn.Linear(2, 2), nn.Linear(2, 2).requires_grad_(False)

    def local(self, batch):
        return self.layer(batch.channels()).relu()


class LearnedTemperature(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.temperature = nn.Parameter(torch.tensor(settings.temperature))

    def forward(self, views, centroids, labels):
        return pipeline.info_nce(views, self.temperature)


def constant_loss(views, centroids, labels):
    return 7 + 0 * views.sum()


def blank(batch, settings):
    views = batch.views(settings.view_points, settings.crop, settings.stretch)
    return replace(views, points=torch.full_like(views.points, torch.nan))


def by_first_feature(features, k, seed):
    return ["low" if rank < len(features) // 4 else "high" for rank in features[:, 0].argsort().argsort()]


def one_cluster(features, k, seed):
    return [0] * len(features)


def fail_unless_plain(spec, process_group, cluster):
    (spec.run / spec.settings.accelerate).write_json(os.getpid())
    if spec.settings.accelerate != "never":
        raise ShortcutFailed("The graph broke.")
