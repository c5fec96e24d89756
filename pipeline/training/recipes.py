"""A recipe decides which features are clustered, and which loss teaches the network the pseudo-labels."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.clustering.messages import PseudoLabels
from pipeline.models.encoders.batch import Batch
from pipeline.models.network import Network
from pipeline.models.precision import mixed_precision
from pipeline.plugins import imported
from pipeline.runs.plan import Plan
from pipeline.training.losses import PrototypeLoss
from pipeline.training.optimizer import Optimizer


def usual_views(batch: Batch, plan: Plan) -> Batch:
    return batch.views(plan.view_points, plan.crop, plan.stretch)


class Recipe(nn.Module):
    """Maps indices into `shapes`, which is this worker's share, to the loss of that batch."""

    whiten: bool  # before k-means
    most_repeats: float  # of a tiny cluster's shapes, against the average shape
    step: str | None = None  # See `Request.step`.

    def __init__(self, network: Network, shapes: Batch, plan: Plan) -> None:
        super().__init__()
        self.network, self.shapes, self.plan = network, shapes, plan
        self.device = next(network.parameters()).device
        self._augment = imported(plan.augmentation) if plan.augmentation else usual_views
        self.targets: list[Tensor] = []

    def batch_of_worker(self, workers: int) -> int:
        return max(math.ceil(self.plan.batch / workers), 4)  # Batch norm needs a few.

    def describe(self) -> Tensor:
        """Returns the features to cluster, with one row for each of `shapes`."""
        raise NotImplementedError

    def adopt(self, pseudo: PseudoLabels, mine: Tensor, optimizer: Optimizer) -> None:
        """Starts an epoch on new pseudo-labels, of which the rows `mine` are this worker's."""
        self.targets = self._refilled(self.targets, [torch.tensor(labels)[mine] for labels in pseudo.labels])

    def _refilled(self, held: list[Tensor], new: list[Tensor]) -> list[Tensor]:
        """Copies `new` into the tensors `held` if they fit, because a CUDA graph reads that memory."""
        if [tensor.shape for tensor in held] != [tensor.shape for tensor in new]:
            return [tensor.to(self.device) for tensor in new]
        return [buffer.copy_(tensor) for buffer, tensor in zip(held, new)]

    def _fetch(self, positions: Tensor) -> Batch:
        return self.shapes[positions.to(self.shapes.tensors[0].device)].to(self.device)

    def _head(self, batch: Batch) -> Tensor:
        with mixed_precision(self.device):
            return self.network(batch)[1]

    def _head_of_views(self, positions: Tensor) -> Tensor:
        return self._head(self._augment(self._fetch(positions), self.plan))


class DeepCluster(Recipe):
    """DeepCluster (Caron et al. 2018) trains a new classifier on each clustering of whitened features."""

    whiten, most_repeats = True, math.inf

    def __init__(self, network: Network, shapes: Batch, plan: Plan) -> None:
        super().__init__(network, shapes, plan)
        self.classifier = nn.Linear(network.head_width, plan.cluster_counts[0], device=self.device)

    @torch.no_grad()
    def describe(self) -> Tensor:
        self.eval()
        parts = torch.arange(len(self.shapes)).split(4 * self.plan.batch)
        features = torch.cat(
            [self._head(self._fetch(part).first_points(self.plan.view_points)) for part in parts]
        )
        self.train()
        return features

    @torch.no_grad()
    def adopt(self, pseudo: PseudoLabels, mine: Tensor, optimizer: Optimizer) -> None:
        super().adopt(pseudo, mine, optimizer)
        # Cluster numbers mean nothing from one epoch to the next. The seed is the same on every worker.
        same = torch.Generator().manual_seed(self.plan.seed)
        self.classifier.weight.copy_(0.01 * torch.randn(self.classifier.weight.shape, generator=same))
        self.classifier.bias.zero_()
        optimizer.forget("classifier")
        self.clusters = len(pseudo.centroids[0])  # Power iteration finds its own number.

    def forward(self, positions: Tensor) -> Tensor:
        scores = self.classifier(self._head_of_views(positions).relu())
        return F.cross_entropy(scores[:, : self.clusters] / self.plan.temperature, self.targets[0][positions])


class Prototypes(Recipe):
    """Trains two views of a shape towards its centroids (ProtoNCE) and towards each other (InfoNCE)."""

    whiten, most_repeats = False, 3.0

    def __init__(self, network: Network, shapes: Batch, plan: Plan) -> None:
        super().__init__(network, shapes, plan)
        self.bank = torch.zeros(len(shapes), network.head_width, device=self.device)
        self.stale = torch.ones(len(shapes), dtype=torch.bool, device=self.device)
        self.centroids: list[Tensor] = []
        loss = imported(plan.loss) if plan.loss else PrototypeLoss
        self.loss = loss(plan).to(self.device) if isinstance(loss, type) else loss

    @torch.no_grad()
    def describe(self) -> Tensor:
        """Returns the feature bank, after a forward pass for the shapes that the last epoch did not draw."""
        stale = self.stale.nonzero()[:, 0]
        # Shuffled, and topped up to whole batches, so that the norms see what they see in training.
        size = 2 * self.plan.batch
        filler = torch.randint(len(self.shapes), (-len(stale) % size,), device=self.device)
        stale = stale[torch.randperm(len(stale), device=self.device)]
        for part in torch.cat([stale, filler]).view(-1, size):
            self._remember(part, self._head_of_views(part))
        return self.bank

    def adopt(self, pseudo: PseudoLabels, mine: Tensor, optimizer: Optimizer) -> None:
        super().adopt(pseudo, mine, optimizer)
        self.centroids = self._refilled(self.centroids, [torch.tensor(each) for each in pseudo.centroids])
        self.stale.fill_(True)

    def forward(self, positions: Tensor) -> Tensor:
        views = self._head_of_views(positions.repeat(2)).unflatten(0, (2, -1))
        self._remember(positions, views.detach().sum(0))
        return self.loss(views, self.centroids, [labels[positions] for labels in self.targets])

    def _remember(self, positions: Tensor, features: Tensor) -> None:
        # A shape can be in a batch twice. Giving both entries the mean makes the order of writes irrelevant.
        same_shape = (positions[:, None] == positions).to(features.dtype)
        self.bank[positions] = F.normalize(same_shape @ features, dim=1)
        self.stale.index_fill_(0, positions, False)


RECIPES: dict[str, type[Recipe]] = {"prototypes": Prototypes, "deepcluster": DeepCluster}
