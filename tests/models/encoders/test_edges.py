import pytest
import torch

from pipeline.models.encoders.edges import Edges
from pipeline.models.encoders.monet import MoNetLayer


@pytest.mark.parametrize("density", [0, 0.3])
def test_output_and_gradients_follow_the_formula(density):
    """With directed edges, a hub, and a node that has no neighbour."""
    torch.manual_seed(0)
    adjacency = torch.rand(12, 12) < density
    adjacency[3], adjacency[-1] = density > 0, False
    targets, sources = adjacency.nonzero().T.contiguous()
    coordinates = torch.rand(12, 12, 2).double()
    layer = MoNetLayer(5, 4, torch.rand(3, 2), 0.3 + torch.rand(3, 2)).double()
    features, probe = torch.randn(12, 5).double().requires_grad_(), torch.randn(12, 4).double()

    offsets = (coordinates[:, :, None] - layer.means) / layer.log_deviations.exp()
    weights = (-offsets.square().sum(-1) / 2).exp() * adjacency[..., None]
    patches = torch.einsum("xyj,yc->xjc", weights, features) / adjacency.sum(1).clamp(min=1)[:, None, None]
    outputs = (
        layer(features, Edges(targets, sources, coordinates[targets, sources].T, 12)),
        layer.mix(patches.flatten(1)),
    )
    found, expected = (
        (output, *torch.autograd.grad((output * probe).sum(), [features, *layer.parameters()]))
        for output in outputs
    )

    torch.testing.assert_close(found, expected)
