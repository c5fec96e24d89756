"""MoNet's neighbourhoods as a list of edges: any degrees, in memory that grows with edges, not channels."""

import warnings
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.models.encoders.monet import Gaussians, terms


class Edges:
    """Node `targets[e]` has the neighbour `sources[e]`, at `coordinates[:, e]`. The pairs must ascend."""

    def __init__(self, targets: Tensor, sources: Tensor, coordinates: Tensor, nodes: int) -> None:
        self.targets, self.sources, self.terms = targets, sources, terms(coordinates)
        self.starts = _starts(targets, nodes)
        self.shares = 1 / self.starts.diff().clamp(min=1).to(coordinates.dtype)

    def patches(self, gaussians: Gaussians, features: Tensor) -> Tensor:
        weights = gaussians(self.terms)
        return _Patches.apply(weights, features.to(weights.dtype).contiguous(), self).flatten(1)

    @cached_property
    def by_source(self) -> tuple[Tensor, Tensor]:
        """The order that sorts the edges by source, and the offset at which each source's edges begin."""
        return self.sources.argsort(stable=True), _starts(self.sources, len(self.shares))

    @cached_property
    def pattern(self) -> Tensor:
        """A sparse matrix with a zero for each edge."""
        zeros, size = self.terms.new_zeros(len(self.sources)), (len(self.shares),) * 2
        with warnings.catch_warnings(action="ignore"):  # That sparse tensors are in beta.
            return torch.sparse_csr_tensor(self.starts, self.sources, zeros, size, check_invariants=False)


class _Patches(torch.autograd.Function):
    """Maps weights, (kernels, edges), and features, (nodes, channels), to (nodes, kernels, channels).

    Both passes are one sparse product for each kernel, for which `embedding_bag` is quickest in torch.
    """

    @staticmethod
    def forward(context: Any, weights: Tensor, features: Tensor, edges: Edges) -> Tensor:
        context.edges = edges
        context.save_for_backward(weights, features)
        patches = features.new_empty(len(features), len(weights), features.shape[1])
        for kernel, own in enumerate(weights):
            sums = _sums(features, edges.sources, edges.starts, own)
            torch.mul(sums, edges.shares[:, None], out=patches[:, kernel])
        return patches

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (weights, features), edges = context.saved_tensors, context.edges
        order, starts = edges.by_source
        targets, of_weights, of_features = (
            edges.targets[order],
            torch.empty_like(weights),
            torch.zeros_like(features),
        )
        for kernel, own in enumerate(weights):
            of_sums = gradient[:, kernel] * edges.shares[:, None]
            of_features += _sums(of_sums, targets, starts, own.index_select(0, order))
            of_weights[kernel] = torch.sparse.sampled_addmm(edges.pattern, of_sums, features.T).values()
        return of_weights, of_features, None


def _sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return F.embedding_bag(
        rows,
        table.detach(),
        starts,
        mode="sum",
        per_sample_weights=weights.detach(),
        include_last_offset=True,
    )


def _starts(nodes_of_edges: Tensor, nodes: int) -> Tensor:
    return F.pad(torch.bincount(nodes_of_edges, minlength=nodes).cumsum(0), (1, 0))
