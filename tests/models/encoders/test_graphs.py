import numpy as np
import pytest
import torch

from pipeline.config import MethodSettings
from pipeline.geometry.graphs import graph_shape
from pipeline.geometry.operators import Shapes
from pipeline.models.encoders.graphs import GraphMoNet, Graphs
from pipeline.models.settings import Resolved
from tests.graph_files import renumbered, ring, shape_of, star, tree

LONE_NODE = graph_shape(np.empty((0, 2)), np.zeros((1, 1)), np.empty((0, 1)))


def batch_of(*shapes):
    return Graphs.of(Shapes(*np.empty((2, len(shapes), 0, 3)), (), shapes), MethodSettings())


def encoder_of(pooling):
    torch.manual_seed(0)
    return (
        GraphMoNet(Resolved.of(MethodSettings(encoder="monet", domain="graph", pooling=pooling)))
        .eval()
        .requires_grad_(False)
    )


@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_a_descriptor_depends_on_neither_the_numbering_nor_the_batch(pooling):
    encoder, pairs = encoder_of(pooling), tree(30, 0)
    alone = encoder(batch_of(shape_of(pairs)))[0]
    batch = batch_of(shape_of(star(5000)), shape_of(renumbered(pairs)), LONE_NODE, shape_of(tree(30, 1)))
    among = encoder(batch[torch.tensor([2, 3, 0, 1])])

    torch.testing.assert_close(among[3], alone)
    assert among.isfinite().all()
    assert not torch.allclose(among[1], alone, atol=1e-4)


def test_labels_of_any_value_and_weights_are_told_apart():
    shapes = [shape_of(ring(5), labels=label) for label in range(100)]
    features = batch_of(*shapes, *(shape_of(ring(5), weights=[weight] * 5) for weight in (1, 3))).features

    assert torch.pdist(features[::5]).min() > 0.2


def test_a_view_is_a_connected_piece_of_bounded_size_whatever_the_graph():
    torch.manual_seed(0)
    batch = batch_of(shape_of(star(5000)), shape_of(ring(20)), LONE_NODE, shape_of(tree(400, 0)))
    before = batch.features.clone()
    views = batch.views(points=50, crop=0.5, stretch=0.25)
    most = torch.tensor([50, 20, 1, 50])
    targets, sources = views.pairs()

    assert ((most / 2 <= views.counts) & (views.counts <= most)).all()
    assert (views.owners[targets] == views.owners[sources]).all()
    assert (views.owners[targets].bincount(minlength=4) >= 2 * (views.counts - 1)).all()
    assert batch.first_points(50).counts.tolist() == most.tolist()
    assert torch.equal(batch.features, before)
