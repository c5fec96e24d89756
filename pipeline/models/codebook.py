"""The words of a bag of features, by k-means on local descriptors."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from pipeline.clustering.isolation import call_isolated
from pipeline.clustering.messages import ClusterStep, PseudoLabels, Request
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import read_shapes
from pipeline.models.encoders.bag import WORDS, Bag
from pipeline.models.model import Model

SHAPES, POINTS_OF_A_SHAPE = 256, 64


def cluster_here(request: Request) -> PseudoLabels:
    """Runs the clustering step without Ray, for commands that have no actor."""
    return call_isolated("pipeline.clustering.step", "pseudo_labels", request)


@torch.no_grad()
def find_words(model: Model, dataset: Dataset, rows: np.ndarray, cluster: ClusterStep) -> dict[str, Tensor]:
    """Fits a codebook to an even sample of `rows`, and returns it as the state dict of a `Bag`."""
    parts = read_shapes(dataset, model.operators, rows[:: -(-len(rows) // SHAPES)])
    batches = (batch for _, shapes in parts for batch in model.batches(shapes))
    return bag_of(
        ((model.network.encoder.local(batch), len(batch)) for batch in batches), cluster
    ).state_dict()


def bag_of(parts: Iterable[tuple[Tensor, int]], cluster: ClusterStep) -> Bag:
    """Clusters a sample of local descriptors into a codebook.

    Each part holds local descriptors, (..., width), and the number of shapes that they come from.
    """
    same = torch.Generator().manual_seed(0)
    drawn = []
    for local, shapes in parts:
        rows = local.flatten(0, -2).cpu()
        drawn.append(
            rows[torch.randint(len(rows), (max(shapes * POINTS_OF_A_SHAPE, WORDS),), generator=same)]
        )
    sample, bag = torch.cat(drawn), Bag(drawn[0].shape[1])
    bag.centre.copy_(sample.mean(0))
    bag.words.copy_(torch.tensor(cluster(Request(bag.directions(sample).numpy(), (WORDS,), 0)).centroids[0]))
    return bag
