"""Descriptor quality and wall time of `shapecluster run`, with nothing but the given settings changed.

usage: python -m benchmarks.quality SOURCE WORK [--rotate] [--count N] [KEY=VALUE[,VALUE...] ...]

Several values of a setting, such as seed=0,1,2, make it `prepare` and `sweep`.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation


def arrange(source, folder, count, rotate):
    """Links to a random choice of the files, or randomly turned copies of .npy clouds or of meshes."""
    random = np.random.default_rng(1)
    files = sorted(file for file in source.rglob("*") if file.is_file())
    for number in random.permutation(len(files))[:count]:
        file, copy = files[number], folder / files[number].relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not rotate:
            copy.symlink_to(file.resolve())
            continue
        turn = Rotation.random(rng=random).as_matrix()
        if file.suffix == ".npy":
            cloud = np.load(file)
            np.save(copy, (cloud.reshape(-1, 3) @ turn).reshape(cloud.shape).astype(np.float32))
        else:
            mesh = trimesh.load(file, force="mesh", process=False)
            trimesh.Trimesh(mesh.vertices @ turn, mesh.faces, process=False).export(copy)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--rotate", action="store_true")
    parser.add_argument("--count", type=int)
    arguments = parser.parse_intermixed_args()
    source, work, settings = arguments.source.resolve(), arguments.work.resolve(), arguments.settings
    work.mkdir(parents=True)
    if arguments.rotate or arguments.count:
        arrange(source, source := work / "source", arguments.count, arguments.rotate)
    commands = [["run", source, work / "run", *settings]]
    if any("," in setting for setting in settings):
        commands = [
            ["prepare", source, work / "dataset"],
            ["sweep", work / "dataset", work / "sweep", *settings],
        ]
    started = time.perf_counter()
    for command in commands:
        subprocess.run([sys.executable, "-m", "pipeline", *command], check=True, cwd=work)
    for file in sorted(work.rglob("metrics.json")):
        if "mlruns" not in file.parts:
            phases = json.loads(file.read_text())["seconds"]
            print(
                f"{file.parent.name}:",
                ", ".join(f"{phase} {seconds:.0f} s" for phase, seconds in phases.items()),
            )
    print(f"{time.perf_counter() - started:.0f} s in all")


if __name__ == "__main__":
    main()
