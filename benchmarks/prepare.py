"""The whole `shapecluster prepare`, Ray's start-up included.

usage: python -m benchmarks.prepare meshes FOLDER SCRATCH [--gigabytes 2] [--every N]
       python -m benchmarks.prepare scale FOLDER SCRATCH [--counts 10000 100000]

`meshes` sets it beside the usual one-process trimesh script, on copies of FOLDER's OFF files. `scale` times
many copies of FOLDER's OBJ files, which should be small. Every copy is a file of its own with one vertex
moved, so that no two hold the same shape. The copies stay in SCRATCH for the next time.
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

USUAL_SCRIPT = """
import sys, time
from pathlib import Path
import numpy as np, trimesh
files = sorted(Path(sys.argv[1]).rglob("*.off"))[::int(sys.argv[2])]
started, clouds = time.perf_counter(), []
for file in files:
    points, _ = trimesh.sample.sample_surface(trimesh.load(file, force="mesh"), 2048)
    points -= points.mean(axis=0)
    clouds.append(np.float32(points / np.linalg.norm(points, axis=1).max()))
np.save(sys.argv[3], clouds)
print(time.perf_counter() - started, sum(file.stat().st_size for file in files))
"""
FIRST_COORDINATE = re.compile(rb"^(?:v )?-?\d+\.\d+", re.M)


def copies(originals, folder, is_enough):
    if not folder.exists():
        written = 0
        for count, original in enumerate(itertools.cycle(originals)):
            if is_enough(count, written):
                break
            file = folder / original.parent.name / f"{count:06}{original.suffix}"
            file.parent.mkdir(parents=True, exist_ok=True)
            written += file.write_bytes(FIRST_COORDINATE.sub(rb"\g<0>%06d" % count, original.read_bytes(), 1))
    return folder


def prepare(source, dataset):
    """Seconds, and the driver's peak memory in MB."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "pipeline", "prepare", source, dataset], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        sys.exit("prepare failed")
    return time.perf_counter() - started, peak / 1e6


def report(source, scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as dataset:
        (seconds, memory), (again, _) = prepare(source, dataset), prepare(source, dataset)
        stored = {name: size_of(Path(dataset, name)) / 1e6 for name in ("shards", "meshes")}
    print(
        f"{len(list(source.glob('*/*'))):,} files, {size_of(source) / 1e9:.2f} GB: {seconds:.1f} s, "
        f"driver {memory:.0f} MB, rerun {again:.1f} s; "
        f"shards {stored['shards']:.0f} MB, surfaces {stored['meshes']:.0f} MB",
        flush=True,
    )
    return seconds


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["meshes", "scale"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument(
        "--every", type=int, default=1, help="time the script on every Nth file; scale by bytes"
    )
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000])
    arguments = parser.parse_args()
    folder, scratch = arguments.folder, arguments.scratch
    if arguments.mode == "scale":
        for count in arguments.counts:
            originals = sorted(folder.rglob("*.obj"))
            report(copies(originals, scratch / f"{count}", lambda n, _, count=count: n == count), scratch)
        return
    limit = arguments.gigabytes * 1e9
    source = copies(
        sorted(folder.rglob("*.off")), scratch / f"{arguments.gigabytes}GB", lambda _, size: size >= limit
    )
    ours = report(source, scratch)
    command = [sys.executable, "-c", USUAL_SCRIPT, source, str(arguments.every), scratch / "clouds.npy"]
    seconds, size = map(float, subprocess.check_output(command).split())
    usual = seconds * size_of(source) / size
    print(f"The usual script: {seconds:.1f} s for {size / 1e9:.2f} GB, so {usual:.0f} s: {usual / ours:.1f}x")


if __name__ == "__main__":
    main()
