"""Descriptor quality and wall time of `shapecluster run`, with nothing but the given settings changed.

usage: python -m benchmarks.quality SOURCE WORK [--rotate] [--count N] [--seeds 0,1,2] [KEY=VALUE ...]
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation


def arrange(source, folder, count, rotate):
    """Links to a random choice of the files, or randomly turned copies of .npy clouds."""
    random = np.random.default_rng(1)
    files = sorted(file for file in source.rglob("*") if file.is_file())
    for number in random.permutation(len(files))[:count]:
        copy = folder / files[number].relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if rotate:
            cloud, turn = np.load(files[number]), Rotation.random(rng=random).as_matrix()
            np.save(copy, (cloud.reshape(-1, 3) @ turn).reshape(cloud.shape).astype(np.float32))
        else:
            copy.symlink_to(files[number].resolve())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--rotate", action="store_true")
    parser.add_argument("--count", type=int)
    parser.add_argument("--seeds", default="0")
    arguments = parser.parse_intermixed_args()
    source, work = arguments.source.resolve(), arguments.work.resolve()
    work.mkdir(parents=True)
    if arguments.rotate or arguments.count:
        arrange(source, source := work / "source", arguments.count, arguments.rotate)
    for seed in arguments.seeds.split(","):
        run, started = work / f"seed{seed}", time.perf_counter()
        command = [sys.executable, "-m", "pipeline", "run", source, run, f"seed={seed}", *arguments.settings]
        subprocess.run(command, check=True, cwd=work)
        phases = json.loads((run / "metrics.json").read_text())["seconds"]
        detail = ", ".join(f"{phase} {seconds:.0f}" for phase, seconds in phases.items())
        print(f"seed {seed}: {time.perf_counter() - started:.0f} s in all ({detail})", flush=True)


if __name__ == "__main__":
    main()
