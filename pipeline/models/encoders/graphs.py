"""MoNet on graphs, with the degrees at an edge's two ends as its pseudo-coordinates."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config import MethodSettings
from pipeline.geometry.operators import Shapes
from pipeline.geometry.types import Graph
from pipeline.models.encoders.batch import Batch
from pipeline.models.encoders.critical_points import maxima, maxima_and_argmax
from pipeline.models.encoders.edges import Edges
from pipeline.models.encoders.encoder import LOCAL_WIDTH, Encoder
from pipeline.models.encoders.layers import MLP
from pipeline.models.encoders.monet import MoNetBlock
from pipeline.models.settings import Resolved

# The channels of a node. They are the same for all data, so that a model takes any graph.
SIZE, DEGREE = 0, 1
NODE_LABEL, NODE_ATTRIBUTES, EDGE_LABEL, EDGE_ATTRIBUTES = 24, 32, 4, 2
CHANNELS = 2 + NODE_LABEL + NODE_ATTRIBUTES + EDGE_LABEL + EDGE_ATTRIBUTES
BLOCKS = 3


@dataclass(frozen=True)
class Graphs(Batch):
    """One graph after the other, with no padding: a large one costs the others nothing."""

    counts: Tensor  # (graphs,) of nodes
    features: Tensor  # (nodes, CHANNELS)
    degrees: Tensor  # (nodes,)
    steps: Tensor  # (2 x edges,) from each node to its neighbours' indices, so they hold in any batch

    @classmethod
    def of(cls, shapes: Shapes, settings: MethodSettings) -> Self:
        graphs = [shape.graph for shape in shapes.graphs if shape.graph]
        return cls.gathered((cls(*map(torch.from_numpy, _arrays(graph))) for graph in graphs), len(graphs))

    @classmethod
    def gathered(cls, parts: Iterable[Self], count: int) -> Self:
        return cls(*map(torch.cat, zip(*((p.counts, p.features, p.degrees, p.steps) for p in parts))))

    def __getitem__(self, shapes: Tensor | slice) -> Self:
        node_ends, edge_ends = self.ends
        nodes = _ranges(node_ends[:-1][shapes], node_ends[1:][shapes])
        steps = self.steps[_ranges(edge_ends[:-1][shapes], edge_ends[1:][shapes])]
        return type(self)(self.counts[shapes], self.features[nodes], self.degrees[nodes], steps)

    @property
    def tensors(self) -> list[Tensor]:
        return [self.counts, self.features, self.degrees, self.steps]

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*map(change, self.tensors))

    @property
    def point_count(self) -> int:
        return int(self.counts.max())

    def first_points(self, count: int | None) -> Self:
        """Cuts each larger graph down to the `count` nodes nearest to its busiest."""
        if count is None or self.point_count <= count:
            return self
        busiest = self._ordered(-self.degrees)[self.ends[0][:-1]]
        return self._around(busiest, self.counts.clamp(max=count), torch.zeros_like(self.degrees))

    def views(self, points: int, crop: float, stretch: float) -> Self:
        """Keeps the nodes nearest to a random one, hides some of their labels, and perturbs the size."""
        position, share, scale, hidden = torch.rand(4, len(self), device=self.counts.device)
        centres = self.ends[0][:-1] + (position * self.counts).long().minimum(self.counts - 1)
        counts = ((crop + (1 - crop) * share) * self.counts.clamp(max=points)).ceil().long()
        view = self._around(centres, counts, torch.rand_like(self.features[:, 0]))
        # An exact size, or a rare label, would give away which graph a view is from.
        view.features[:, SIZE] += (2 * stretch * (2 * scale - 1))[view.owners]
        view.features[:, DEGREE + 1 :] *= torch.rand_like(view.features[:, :1]) >= hidden[view.owners, None]
        return view

    def mean(self, of_points: Tensor) -> Tensor:
        sums = torch.segment_reduce(of_points.float(), "sum", lengths=self.counts, unsafe=True)
        return sums / self.counts[:, None]

    @property
    def owners(self) -> Tensor:
        return torch.repeat_interleave(self.counts)

    def pairs(self) -> tuple[Tensor, Tensor]:
        """Returns each node with each of its neighbours, as two arrays of indices in ascending order."""
        targets = torch.repeat_interleave(self.degrees)
        return targets, targets + self.steps

    @cached_property
    def ends(self) -> tuple[Tensor, Tensor]:
        """Where each graph's nodes, and its edges, begin and end."""
        nodes = F.pad(self.counts.cumsum(0), (1, 0))
        return nodes, F.pad(self.degrees.cumsum(0), (1, 0))[nodes]

    def _ordered(self, keys: Tensor) -> Tensor:
        """Orders the nodes graph by graph, and within each graph by their keys."""
        order = keys.argsort(stable=True)
        return order[self.owners[order].argsort(stable=True)]

    def _around(self, centres: Tensor, counts: Tensor, ties: Tensor) -> Self:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        (targets, sources), nodes = self.pairs(), len(self.degrees)
        adjacency = csr_array((np.ones(len(targets)), (targets.cpu(), sources.cpu())), (nodes, nodes))
        hops = dijkstra(adjacency, indices=centres.cpu().numpy(), unweighted=True, min_only=True)
        order = self._ordered(torch.from_numpy(hops.clip(max=nodes)).to(ties.device) + ties)
        starts, kept = self.ends[0][:-1], torch.zeros_like(self.degrees, dtype=torch.bool)
        kept[order[_ranges(starts, starts + counts)]] = True
        indices, within = kept.cumsum(0) - 1, kept[targets] & kept[sources]
        targets, sources = indices[targets[within]], indices[sources[within]]
        degrees = torch.bincount(targets, minlength=int(counts.sum()))
        return type(self)(counts, self.features[kept], degrees, sources - targets)


class GraphMoNet(Encoder):
    reads = Graphs

    def __init__(self, settings: Resolved) -> None:
        super().__init__(settings)
        self.first = MLP(CHANNELS, LOCAL_WIDTH)
        means = torch.cartesian_prod(torch.tensor([0.35, 0.7]), torch.tensor([0.25, 0.55, 0.85]))
        self.blocks = nn.ModuleList(MoNetBlock(means, 0.2) for _ in range(BLOCKS))

    def local(self, batch: Graphs) -> Tensor:
        """Returns the (nodes, 128) descriptors of the nodes (Monti et al. 2017)."""
        targets, sources = batch.pairs()
        # Of the whole graph's degrees, so that a node at a view's rim is still itself.
        roots = (-batch.features[:, DEGREE] / 2).exp()
        edges = Edges(targets, sources, torch.stack([roots[targets], roots[sources]]), len(roots))
        features = self.first(batch.features)
        for block in self.blocks:
            features = block(features, edges)
        return features

    @torch.no_grad()
    def critical_points(self, batch: Graphs) -> Tensor:  # type: ignore[override]
        """Returns the index of the node that holds each maximum, for a batch of one graph."""
        return maxima_and_argmax(self.local(batch)[None], self.last.linear.weight)[1]

    def pool(self, local: Tensor, batch: Graphs) -> Tensor:  # type: ignore[override]
        if not self.by_maximum:
            return super().pool(local, batch)
        if self.training:
            nodes, starts = torch.arange(len(local), device=local.device), batch.ends[0][:-1]
            return self.last.norm(F.embedding_bag(nodes, self.last.linear(local).float(), starts, mode="max"))
        with torch.no_grad():  # Whole graphs may be vast, and `maxima` builds no table of nodes x features.
            parts, weight = local.split(batch.counts.tolist()), self.last.linear.weight.to(local.dtype)
            return self.last.norm(torch.cat([maxima(own[None], weight) for own in parts]).float())


def _ranges(starts: Tensor, ends: Tensor) -> Tensor:
    """Concatenates the whole numbers from each start to before its end."""
    counts = ends - starts
    shifts = (ends - counts.cumsum(0)).repeat_interleave(counts)
    return shifts + torch.arange(len(shifts), device=shifts.device)


def _arrays(graph: Graph) -> tuple[np.ndarray, ...]:
    targets, sources = np.concatenate([graph.edges, graph.edges[:, ::-1]]).T.astype(np.int64)
    degrees = np.bincount(targets, minlength=len(graph))
    of_edges = np.zeros((len(graph), EDGE_LABEL + EDGE_ATTRIBUTES), np.float32)
    np.add.at(of_edges, targets, np.tile(_coded(graph.edge_table, EDGE_LABEL, EDGE_ATTRIBUTES), (2, 1)))
    least_one = np.maximum(degrees, 1)[:, None]
    features = (
        np.full((len(graph), 1), np.log(len(graph) / 30)),
        np.log(least_one),
        _coded(graph.node_table, NODE_LABEL, NODE_ATTRIBUTES),
        of_edges / least_one,
    )
    steps = (sources - targets)[np.lexsort((sources, targets))]
    return np.array([len(graph)]), np.hstack(features, dtype=np.float32), degrees, steps


def _coded(table: np.ndarray, label_width: int, attribute_width: int) -> np.ndarray:
    """Encodes any label as a pattern of about unit length, and folds any attributes into a fixed width."""
    # Rates that share no period give each whole number a pattern of its own.
    rates = np.sqrt(np.arange(label_width) + 0.3) * 100
    pattern = np.cos(table[:, :1] * rates + rates**2) * (2 / label_width) ** 0.5
    attributes = np.zeros((len(table), attribute_width))
    for start in range(1, table.shape[1], attribute_width):
        some = np.arcsinh(table[:, start : start + attribute_width])
        attributes[:, : some.shape[1]] += some / 4  # A value of 30 then weighs as much as a label.
    return np.hstack([pattern, attributes])
