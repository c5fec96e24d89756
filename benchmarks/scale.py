"""How a run's time and memory grow with the data, and what an epoch's clustering costs at a million rows.

usage: python -m benchmarks.scale growth SCRATCH [SHAPES...]
       python -m benchmarks.scale clustering SCRATCH [ROWS]
"""

import argparse
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from typing import Any

import numpy as np
import psutil

from pipeline.clustering.messages import ClusterStep, Request
from pipeline.config import Settings
from pipeline.storage import Location

# Few points a shape, so that what grows with the number of shapes is not hidden behind the network.
POINTS, SHAPES_A_FILE = 64, 5000
SETTINGS = [
    f"samples={POINTS}",
    "points=16",
    "epochs=1",
    "batch=256",
    "workers=2",
    "device=cpu",
    "pose=aligned",
]
WIDTH, CLUSTERS, EPOCHS = 128, 1000, 3
MB = 1e6


def family_memory() -> dict[str, float]:
    """In MB, of the processes below this one. Shared pages are counted once, split between their users."""
    sizes: dict[str, float] = defaultdict(float)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            size, title = process.memory_full_info().pss / MB, " ".join(process.cmdline())
            role = "worker" if "RayTrainWorker" in title else "driver" if "-m pipeline" in title else "other"
            sizes["all"] += size
            sizes[role] = max(sizes[role], size)
    return sizes


@contextmanager
def peaks(seconds: float) -> Iterator[dict[str, float]]:
    found: dict[str, float] = defaultdict(float)
    ended = Event()

    def watch() -> None:
        while not ended.wait(seconds):
            for role, size in family_memory().items():
                found[role] = max(found[role], size)

    with ThreadPoolExecutor() as pool:
        pool.submit(watch)
        try:
            yield found
        finally:
            ended.set()


def write_ellipsoids(folder: Path, count: int) -> None:
    import h5py

    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    for start in range(0, count, SHAPES_A_FILE):
        directions = random.normal(size=(min(SHAPES_A_FILE, count - start), POINTS, 3))
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)
        axes = random.uniform(0.1, 1, (len(directions), 1, 3))
        with h5py.File(folder / f"{start:07}.h5", "w") as file:
            file["data"], file["normal"] = np.float32(directions * axes), np.float32(directions / axes)


def growth(scratch: Path, counts: list[int]) -> None:
    for count in counts:
        folder = scratch / str(count)
        write_ellipsoids(folder / "source", count)
        started = time.perf_counter()
        with peaks(1.0) as memory, (folder / "log").open("w") as log:
            command = [sys.executable, "-m", "pipeline", "run", "source", "run", *SETTINGS]
            if psutil.Popen(command, cwd=folder, stdout=log, stderr=log).wait():
                sys.exit((folder / "log").read_text())
        seconds = json.loads((folder / "run/metrics.json").read_text())["seconds"]
        print(
            f"{count:,} shapes: {time.perf_counter() - started:.0f} s "
            f"({', '.join(f'{phase} {taken:.1f}' for phase, taken in seconds.items())}); peak MB: "
            + ", ".join(f"{role} {memory[role]:.0f}" for role in ("driver", "worker", "all")),
            flush=True,
        )


@dataclass
class ClusteringOnly:
    """Stands in for a `RunSpec`."""

    run: Location
    plan: Any
    settings: Settings


def cluster_only(spec: ClusteringOnly, process_group: Any, cluster: ClusterStep) -> None:
    """The loop's gather, k-means and broadcast, on made-up features."""
    import torch

    rows = spec.plan.shapes
    torch.manual_seed(0)
    centres = torch.randn(CLUSTERS // 2, WIDTH)
    torch.manual_seed(1 + process_group.rank)
    mine = torch.randn(len(process_group.share(rows)), WIDTH)
    for block in mine.split(65_536):
        block += centres[torch.randint(len(centres), (len(block),))]
        block /= block.norm(dim=1, keepdim=True)
    timings = []

    def epoch(seed: int, previous: Any) -> Any:
        process_group.barrier()
        started = time.perf_counter()
        features = process_group.gather(mine, rows)
        gathered = time.perf_counter()
        found = process_group.broadcast_result(
            lambda: cluster(Request(features, (CLUSTERS,), seed, False, previous))
        )
        timings.append((gathered - started, time.perf_counter() - gathered))
        assert len(found.labels[0]) == rows
        return found

    pseudo = None
    for seed in range(EPOCHS):
        pseudo = epoch(seed, pseudo)
    if process_group.is_main_process:
        (spec.run / "timings.json").write_json(timings)


def clustering(scratch: Path, rows: int) -> None:
    from pipeline.backends.ray.fitting import fit
    from pipeline.backends.ray.session import ray_session

    run, settings = Location.of(scratch), Settings(workers=2, device="cpu", restarts=0)
    with ray_session():
        time.sleep(2)
        idle = family_memory()["all"]
        with peaks(0.5) as memory:
            fit(ClusteringOnly(run, SimpleNamespace(shapes=rows), settings), "benchmarks.scale:cluster_only")
    for epoch, (gather, rest) in enumerate((run / "timings.json").read_json(), 1):
        print(f"epoch {epoch}: gather {gather:.1f} s, k-means and broadcast {rest:.1f} s")
    print(
        f"{rows:,} x {WIDTH}, k = {CLUSTERS}: {memory['all'] - idle:.0f} MB above an idle Ray's {idle:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["growth", "clustering"])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("sizes", type=int, nargs="*")
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    if arguments.what == "growth":
        growth(arguments.scratch, arguments.sizes or [20_000, 200_000])
    else:
        clustering(arguments.scratch, (arguments.sizes or [1_000_000])[0])
