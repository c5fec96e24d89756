"""One MoNet layer, forward and backward, against PyTorch Geometric's GMMConv (`pip install torch_geometric`).

usage: python -m benchmarks.monet [--device cuda] [--clouds 32]
"""

import argparse
import statistics
import time
from itertools import accumulate

import torch
from torch.profiler import profile
from torch_geometric.nn import GMMConv

from pipeline.models.encoders.edges import Edges
from pipeline.models.encoders.monet import MoNetLayer

POINTS, NEIGHBOURS, KERNELS, CHANNELS = 1024, 16, 8, 64
REPEATS = 3


def layers(device):
    """Ours, and GMMConv with the same parameters."""
    ours = MoNetLayer(CHANNELS, CHANNELS, torch.rand(KERNELS, 3), 0.3 + 0.7 * torch.rand(KERNELS, 3))
    peer = GMMConv(CHANNELS, CHANNELS, 3, KERNELS, aggr="mean", root_weight=False, bias=False)
    peer.root = None  # It reads this, but sets it only when there is a root weight.
    with torch.no_grad():
        peer.mu.copy_(ours.means)
        peer.sigma.copy_(ours.log_deviations.exp())
        peer.g.copy_(as_peers(ours.mix.weight))
    return ours.to(device), peer.to(device)


def as_peers(mix):
    return mix.view(CHANNELS, KERNELS, CHANNELS).permute(2, 1, 0).flatten(1)


def neighbourhoods(clouds, device):
    points = torch.rand(clouds, POINTS, 3, device=device)
    near = torch.cdist(points, points).topk(NEIGHBOURS, largest=False).indices.sort().values
    sources = (near + POINTS * torch.arange(clouds, device=device)[:, None, None]).flatten()
    targets = torch.arange(clouds * POINTS, device=device).repeat_interleave(NEIGHBOURS)
    return targets, sources, 0.5 + 3 * (points.flatten(0, 1)[sources] - points.flatten(0, 1)[targets])


def seconds(step, device):
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        step()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def peak_bytes(step, device):
    """The most that the step's own tensors hold at once."""
    with profile(profile_memory=True) as trace:
        step()
    events = sorted(trace.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    here = (e for e in events if e.name() == "[memory]" and e.device_type().name.lower() == device)
    return max(accumulate(event.nbytes() for event in here))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--clouds", type=int, default=32)
    arguments = parser.parse_args()
    device = arguments.device
    torch.manual_seed(0)
    (ours, peer), (targets, sources, coordinates) = layers(device), neighbourhoods(arguments.clouds, device)
    features = torch.randn(arguments.clouds * POINTS, CHANNELS, device=device, requires_grad=True)
    pairs = torch.stack([sources, targets])

    def our_step():  # The edges are set up anew each time, though a network's layers share that work.
        output = ours(features, Edges(targets, sources, coordinates.T, len(features)))
        leaves = features, ours.means, ours.log_deviations, ours.mix.weight
        *rest, of_deviations, of_mix = torch.autograd.grad(output.square().mean(), leaves)
        return output.detach(), *rest, of_deviations / peer.sigma.detach(), as_peers(of_mix)

    def peer_step():
        output = peer(features, pairs, coordinates)
        leaves = features, peer.mu, peer.sigma, peer.g
        return output.detach(), *torch.autograd.grad(output.square().mean(), leaves)

    difference = max(float((a - b).norm() / b.norm()) for a, b in zip(our_step(), peer_step(), strict=True))
    print(f"Output and gradients differ by at most {difference:.1e}, on {torch.get_num_threads()} threads.")
    assert difference < 1e-3
    (slow, large), (quick, small) = figures = [
        (seconds(step, device), peak_bytes(step, device)) for step in (peer_step, our_step)
    ]
    for name, (taken, held) in zip(("GMMConv", "MoNetLayer"), figures):
        print(f"{name:12}{1000 * taken:8.1f} ms {held / 2**20:7.0f} MiB")
    print(f"{slow / quick:.1f} times the speed, in {small / large:.1%} of the memory")


if __name__ == "__main__":
    main()
