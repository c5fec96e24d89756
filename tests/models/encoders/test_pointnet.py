import pytest
import torch

from benchmarks.plain_pointnet import PUBLISHED, PlainPointNet, as_batch
from pipeline.config import MethodSettings
from pipeline.models.encoders.pointnet import PointNet
from pipeline.models.settings import Resolved

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
]


def in_order(fast):
    return torch.nn.ModuleList([*fast.shared, fast.last])


def twins(device="cpu"):
    """The same weights in both forms, with gains of both signs."""
    torch.manual_seed(0)
    plain, fast = PlainPointNet().double(), PointNet(Resolved.of(MethodSettings(**PUBLISHED))).double()
    with torch.no_grad():
        for theirs, ours in zip(plain.parameters(), in_order(fast).parameters(), strict=True):
            if theirs.ndim == 1:
                theirs.normal_()
            ours.copy_(theirs.view_as(ours))
    return plain.to(device), fast.to(device)


def statistics(network):
    return [value for name, value in network.named_buffers() if "running" in name]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("clouds", "points"), [(5, 37), (3, 1100), (7, 1), (23, 100)])
def test_equals_the_plain_network_in_float64(clouds, points, device):
    plain, fast = twins(device)
    inputs = torch.randn(clouds, points, 3, dtype=torch.float64, device=device)
    probe = torch.randn(clouds, 1024, dtype=torch.float64, device=device)
    expected, found = plain(inputs), fast(as_batch(inputs)).relu()
    (expected * probe).sum().backward()
    (found * probe).sum().backward()

    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-9)
    for theirs, ours in zip(plain.parameters(), in_order(fast).parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad.view_as(ours), rtol=1e-7, atol=1e-7)
    torch.testing.assert_close(statistics(in_order(fast)), statistics(plain), rtol=1e-9, atol=1e-9)
    torch.testing.assert_close(
        fast.eval()(as_batch(inputs)).relu(), plain.eval()(inputs), rtol=1e-9, atol=1e-9
    )


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_stays_close_to_float64(device):
    plain, fast = twins(device)
    inputs = torch.randn(4, 64, 3, device=device)
    fast.float()
    for training in (True, False):
        expected = plain.train(training)(inputs.double())
        with torch.autocast(device, torch.bfloat16):
            found = fast.train(training)(as_batch(inputs)).relu()
        assert (found - expected).norm() < 0.03 * expected.norm()
        if training:
            expected.sum().backward()
            found.sum().backward()
            gradients = (
                net_weight.grad.flatten()
                for net_weight in (plain.blocks[0][0].weight, fast.shared[0].linear.weight)
            )
            assert torch.cosine_similarity(*gradients, dim=0) > 0.9


def test_only_the_critical_points_matter():
    network = twins()[1].eval()
    cloud = torch.randn(1, 3000, 3, dtype=torch.float64)
    critical = network.critical_points(as_batch(cloud)).unique()

    assert len(critical) < 1000
    torch.testing.assert_close(network(as_batch(cloud[:, critical])), network(as_batch(cloud)))
    assert not torch.allclose(network(as_batch(cloud[:, critical[1:]])), network(as_batch(cloud)))
