"""Clouds a second, of the critical-point PointNet beside the plain one, at each precision the hardware has.

usage: python -m benchmarks.pointnet
"""

import statistics
import time
from functools import partial

import torch

from benchmarks.plain_pointnet import PlainPointNet
from pipeline.encoders.pointnet import WIDTHS, PointNet
from pipeline.encoders.precision import has_bf16
from pipeline.runtime.worker import keep_freed_memory

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SIZES = [(256, 1024), (512, 192)] if DEVICE.type == "cuda" else [(32, 1024), (128, 192)]
FLOP_A_POINT = 2 * sum(a * b for a, b in zip((3, *WIDTHS), WIDTHS))


def seconds(work, repeats=5):
    times = []
    for _ in range(repeats + 2):
        started = time.perf_counter()
        work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[2:])


def step(network, optimizer, clouds, bf16):
    with torch.set_grad_enabled(network.training), torch.autocast(DEVICE.type, torch.bfloat16, enabled=bf16):
        pooled = network(clouds).relu()
    if network.training:
        pooled.float().square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def rate(network, clouds, training, bf16):
    network = network.to(DEVICE).train(training)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    return len(clouds) / seconds(partial(step, network, optimizer, clouds, bf16))


def main():
    keep_freed_memory()
    for bf16 in (False, True) if has_bf16(DEVICE) else (False,):
        square = torch.randn(2048, 2048, device=DEVICE, dtype=torch.bfloat16 if bf16 else torch.float32)
        matrix_rate = 2 * 2048**3 / seconds(partial(torch.mm, square, square))
        print(f"{'bf16' if bf16 else 'float32'} on {DEVICE}: matrix rate {matrix_rate / 1e9:.0f} GFLOP/s")
        for batch, points in SIZES:
            clouds = torch.randn(batch, points, 3, device=DEVICE)
            for training in (True, False):
                plain, fast = (rate(net, clouds, training, bf16) for net in (PlainPointNet(), PointNet(3)))
                share = f", {fast * points * FLOP_A_POINT / matrix_rate:.0%} of the matrix rate" * (
                    not training
                )
                print(
                    f"  {'train' if training else 'embed'} {batch} x {points}: "
                    f"plain {plain:,.0f}, fast {fast:,.0f}, {fast / plain:.1f}x{share}"
                )


if __name__ == "__main__":
    main()
