"""The critical-point PointNet beside the plain one: a step, embedding and epochs, on a GPU if there is one.

usage: python -m benchmarks.pointnet FOLDER [--shapes N]

FOLDER holds shapes, such as ModelNet40, or is a prepared data set. The epochs use N of its training shapes:
by default all on a GPU, and 1,024 on a CPU.
"""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import torch

from benchmarks import epochs
from benchmarks.plain_pointnet import PUBLISHED, WIDTHS, PlainPointNet, as_batch
from pipeline.backends.ray.actor import start_clusterer
from pipeline.backends.ray.session import ray_session
from pipeline.backends.ray.worker import keep_freed_memory
from pipeline.config import MethodSettings
from pipeline.models.encoders.pointnet import PointNet
from pipeline.models.precision import has_bf16
from pipeline.models.settings import Resolved
from pipeline.training.step import cuda_graph

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
BATCH, POINTS = 256 if ON_GPU else 32, 1024
EMULATED_SIZE = (2, POINTS)  # A full batch would take minutes.
FLOP_A_POINT = 2 * sum(a * b for a, b in zip((3, *WIDTHS), WIDTHS))


def seconds(work):
    """The median of a few rounds, after one to warm up."""
    calls, times = 50 if ON_GPU else 1, []
    for _ in range(6):
        started = time.perf_counter()
        for _ in range(calls):
            work()
        if ON_GPU:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - started) / calls)
    return statistics.median(times[1:])


def step_of(fast, training, bf16, size=(BATCH, POINTS), compiled=False):
    clouds = torch.randn(*size, 3, device=DEVICE)
    network = (
        (PointNet(Resolved.of(MethodSettings(**PUBLISHED))) if fast else PlainPointNet())
        .to(DEVICE)
        .train(training)
    )
    if fast and bf16 and ON_GPU:
        network.use_kernels(torch.bfloat16)
    forward = partial(torch.compile(network) if compiled else network, as_batch(clouds) if fast else clouds)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True, capturable=ON_GPU)

    def step():
        with torch.set_grad_enabled(training), torch.autocast(DEVICE.type, torch.bfloat16, enabled=bf16):
            pooled = forward().relu()
        if training:
            pooled.float().square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    step()
    return step


def matrix_rate(bf16):
    side = 8192 if ON_GPU else 2048
    square = torch.randn(side, side, device=DEVICE, dtype=torch.bfloat16 if bf16 else torch.float32)
    return 2 * side**3 / seconds(partial(torch.mm, square, square))


def peak_megabytes(step):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def show(what, plain, fast, unit="clouds/s"):
    print(f"| {what} | {plain:,.1f} | {fast:,.1f} | {unit} | {fast / plain:.2f} |", flush=True)


def compare(bf16, size=(BATCH, POINTS), remark=""):
    """Returns the plain network's rates of training and of embedding, and the fast one's of embedding."""
    rates = []
    for training in (True, False):
        plain, fast = (size[0] / seconds(step_of(fast, training, bf16, size)) for fast in (False, True))
        show(
            f"{'Training step' if training else 'Embedding'}, {'bf16' if bf16 else 'float32'}{remark}",
            plain,
            fast,
        )
        rates.append(plain)
    return *rates, fast


def compare_with_tuned():
    """Both are replayed from a CUDA graph, the optimizer included. Returns the fast rate of embedding."""
    for training in (True, False):
        steps = (cuda_graph(step_of(fast, training, True, compiled=not fast)) for fast in (False, True))
        plain, fast = (BATCH / seconds(step) for step in steps)
        show(f"{'Training step' if training else 'Embedding'}, against tuned plain", plain, fast)
    memory = (peak_megabytes(step_of(fast, training=True, bf16=fast)) for fast in (False, True))
    show("Peak memory of a step, against plain float32", *memory, "MB")
    return fast


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shapes", type=int, default=None if ON_GPU else 1024)
    arguments = parser.parse_args()
    keep_freed_memory()
    name = torch.cuda.get_device_name() if ON_GPU else f"{torch.get_num_threads()} CPU threads"
    print(f"{name}, {BATCH} clouds of {POINTS:,} points\n")
    print("| | Plain | shapecluster | | Ratio |\n|---|--:|--:|---|--:|")
    rates = {False: compare(bf16=False)}
    if bf16 := has_bf16(DEVICE):
        rates[True] = compare(bf16=True)
    else:
        compare(True, EMULATED_SIZE, " emulated, {} x {}".format(*EMULATED_SIZE))
    embedding = compare_with_tuned() if ON_GPU and bf16 else rates[bf16][2]
    peak = matrix_rate(bf16)
    show(
        "Embedding, against a large matrix product",
        peak / 1e9,
        embedding * POINTS * FLOP_A_POINT / 1e9,
        "GFLOP/s",
    )

    with tempfile.TemporaryDirectory() as scratch, ray_session():
        shapes = epochs.training_shapes(arguments.folder, Path(scratch), arguments.shapes)
        card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] if ON_GPU else None
        cluster = start_clusterer(torch.get_num_threads(), card)
        job = partial(epochs.job_of, shapes, DEVICE, cluster, batch=BATCH, view_points=POINTS)
        epoch = job(recipe="deepcluster", epochs=4 if ON_GPU else 2).train().history[-1]
        plain_training, plain_embedding, _ = rates[bf16 and not ON_GPU]
        passes, count = 1 / plain_training + 1 / plain_embedding, len(shapes)
        fast = count / sum(epoch[f"seconds_{phase}"] for phase in ("describe", "cluster", "train"))
        show(f"`deepcluster` epoch of {count:,}, against the two passes alone", 1 / passes, fast, "shapes/s")
        if ON_GPU:
            loop = 1 / (passes + epoch["seconds_cluster"] / count)
            show("The same, against the two passes and the same clustering", loop, fast, "shapes/s")
            show("An epoch of `prototypes`, and the GPU's work in it", *epochs.busy_milliseconds(job), "ms")


if __name__ == "__main__":
    main()
