import torch

from pipeline.models.encoders.monet import AllPairs, MoNetLayer
from pipeline.models.encoders.monet_clouds import farthest_points


def test_the_layer_and_its_gradients_follow_the_formula():
    torch.manual_seed(0)
    layer = MoNetLayer(5, 7, torch.randn(4, 3), 0.7 + torch.rand(4, 3)).double()
    u, features = torch.randn(2, 3, 6, 9).double(), torch.randn(2, 9, 5).double().requires_grad_()
    offsets = (u.permute(0, 2, 3, 1)[..., None, :] - layer.means) / layer.log_deviations.exp()
    weights = (-offsets.square().sum(-1) / 2).exp()
    expected = torch.einsum("sxyj,syc,ojc->sxo", weights, features, layer.mix.weight.view(7, 4, 5)) / 9
    found = layer(features, AllPairs(u))

    inputs, probe = [features, *layer.parameters()], torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, probe) for out in (found, expected)))


def test_farthest_points_reach_a_part_that_has_few():
    torch.manual_seed(0)
    cloud = torch.cat([0.1 * torch.randn(1, 500, 3), 2 * torch.eye(3)[None]], 1)
    nodes, distances = farthest_points(cloud, 4)

    assert {500, 501, 502} < set(nodes[0].tolist())
    torch.testing.assert_close(distances, (cloud[:, nodes[0], None] - cloud[:, None]).square().sum(3))
