"""The recipe that learns local descriptors, from pseudo-labels of points."""

import math
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.clustering.messages import PseudoLabels
from pipeline.correspondence.network import Sites
from pipeline.models.encoders.batch import Batch, take
from pipeline.models.network import Network
from pipeline.runs.plan import Plan
from pipeline.training.optimizer import Optimizer
from pipeline.training.recipes import Recipe

SHAPES_AT_ONCE = 4


class Correspondence(Recipe):
    """In views of a shape and its partner, each point learns to pick out where their map takes it.

    A partner may be any shape, so `shapes` are all of them, and `mine` this worker's share.
    """

    whiten, most_repeats = False, 1.0
    step = "pipeline.correspondence.targets:point_labels"
    sparse_cloud_share = 0.25
    # On a surface of unit area: how far a label is spread, and a trusted point strays on a round trip.
    blur, straying = 0.015, 0.04

    def __init__(self, network: Network, shapes: Batch, plan: Plan, mine: np.ndarray) -> None:
        super().__init__(network, shapes, plan)
        self.mine = torch.from_numpy(mine).to(self.device)
        # The global descriptor is the largest of fixed random projections of the local ones.
        network.head.requires_grad_(False)
        network.encoder.last.requires_grad_(False)

    def batch_of_worker(self, workers: int) -> int:
        """Counts pairs, because each shape in a batch brings its partner."""
        return math.ceil(self.plan.batch / 2 / workers)

    @torch.no_grad()
    def describe(self) -> Tensor:
        self.eval()
        parts = [
            torch.cat(
                [sites.positions, sites.normals, sites.vectors, self.network.encoder.local(sites)], 2
            ).half()
            for sites in map(self._sites, self.mine.split(SHAPES_AT_ONCE))
        ]
        self.train()
        return torch.cat(parts)

    def adopt(self, pseudo: PseudoLabels, mine: Tensor, optimizer: Optimizer) -> None:
        self.targets = [torch.tensor(labels)[mine].to(self.device, torch.long) for labels in pseudo.labels]

    def forward(self, positions: Tensor) -> Tensor:
        """Returns the cross-entropy against the maps. Shapes and their partners alternate in every tensor."""
        partners, maps = (target[positions] for target in self.targets)
        sites, maps = (
            self._sites(torch.stack([self.mine[positions], partners], 1).flatten()),
            maps.flatten(0, 1),
        )
        chosen = sites.scattered(self.plan.view_points)
        features = self.network.encoder.local(
            sites.view_of(chosen, 0).with_sparse_clouds(self.sparse_cloud_share)
        )
        with torch.no_grad():
            # Normals and the lowest eigenvectors keep a label off the far side of a limb, and off the next.
            embedding = torch.cat([sites.positions, 0.015 * sites.normals, 0.02 * sites.vectors[..., 1:8]], 2)
            seen, there = take(embedding, chosen), maps.gather(1, chosen)
            distances = torch.cdist(take(_swapped(embedding), there), _swapped(seen))
            labels = (-(distances / self.blur).square() / 2).clamp(min=-60).softmax(2)
            returned = take(embedding, _swapped(maps).gather(1, there))
            trust = (-(returned - seen).square().sum(2) / (2 * self.straying**2)).clamp(min=-20).exp()
        scores = features @ (_swapped(features) / self.plan.temperature).mT
        losses = F.cross_entropy(scores.flatten(0, 1), labels.flatten(0, 1), reduction="none")
        return (losses * trust.flatten()).mean()

    def _sites(self, rows: Tensor) -> Sites:
        return cast(Sites, self._fetch(rows))


def _swapped(rows: Tensor) -> Tensor:
    return rows.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)
