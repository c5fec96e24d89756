"""The losses of `recipe=prototypes`."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.models.settings import Resolved


def info_nce(views: Tensor, temperature: float) -> Tensor:
    """Each view must pick its shape's other view out of the batch (NT-Xent; Chen et al. 2020).

    `views` is (2, shapes, width), of unit length.
    """
    rows = views.flatten(0, 1)
    logits = (rows @ rows.T / temperature).fill_diagonal_(-torch.inf)
    positives = torch.arange(len(rows), device=rows.device).roll(views.shape[1])
    return F.cross_entropy(logits, positives)


def proto_nce(views: Tensor, centroids: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Each view must pick its shape's centroid out of all (Li et al. 2021), at one temperature for all.

    `views` is (2, shapes, width), `centroids` is (clusters, width), and `labels` is (shapes,).
    """
    return F.cross_entropy(views.flatten(0, 1) @ centroids.T / temperature, labels.repeat(len(views)))


class PrototypeLoss(nn.Module):
    """`proto_nce`, averaged over the clusterings, plus `info_nce`."""

    def __init__(self, settings: Resolved) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, views: Tensor, centroids: Sequence[Tensor], labels: Sequence[Tensor]) -> Tensor:
        settings = self.settings
        clustering = sum(proto_nce(views, *each, settings.temperature) for each in zip(centroids, labels))
        contrast = info_nce(views, settings.temperature)
        return settings.cluster_weight * clustering / len(labels) + settings.contrast_weight * contrast
