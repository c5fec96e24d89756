"""The cost of keeping a large run in step with its folder, and of serving it meanwhile.

usage: python -m benchmarks.living RUN VAULT SCRATCH [--only sync|search|load]

VAULT is from `benchmarks.vault`, and RUN is a run of it on which `duplicates` has run. Both are hard-linked
into SCRATCH, on the same disk, and stay as they are. CPU times and memory include the child processes.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import requests
import trimesh

import pipeline
from benchmarks import planted
from benchmarks.vault import varied, write_part
from pipeline.datasets.generated import randomly_posed

COMMAND = (sys.executable, "-m", "pipeline")
MATERIALS = ("steel", "brass", "aluminium", "nylon")
CLIENTS, LOAD_SECONDS = 8, 60


def family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def timed(what: str, *arguments: object) -> str:
    """Runs a command, and prints its time and the peak of its processes' proportional memory."""
    started, cpu, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with ThreadPoolExecutor(1) as reader:
        process = psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
        output = reader.submit(process.stdout.read)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(own.memory_full_info().pss for own in family(process)))
            time.sleep(0.1)
    seconds, cpu = time.perf_counter() - started, sum(os.times()[2:4]) - cpu
    assert process.returncode == 0
    print(f"{what}: {seconds:.1f} s, {cpu:.1f} s of CPU, {peak / 1e9:.2f} GB", flush=True)
    return output.result()


def part_in(file: Path) -> pipeline.Geometry:
    mesh = trimesh.load_mesh(file, process=False)
    return pipeline.Geometry(np.array(mesh.vertices), np.array(mesh.faces))


def change_files(files: list[Path], rng: np.random.Generator) -> None:
    """Of 100 files it revises 40, deletes 20, renames 20, and gives 20 a new copy."""
    for number, file in enumerate(files):
        part, twin = part_in(file), file.with_name(f"new-{file.name}")
        if number < 40:
            file.unlink()  # It is a hard link to the original.
            write_part(file, varied(part, rng), rng)
        elif number < 60:
            file.unlink()
        elif number < 80:
            file.rename(twin)
        else:
            write_part(twin, part, rng)


def material_of(file: Path) -> str:
    return MATERIALS[int(re.findall(r"\d+", file.stem)[-1]) % len(MATERIALS)]


@contextmanager
def serving(run: Path) -> Iterator[tuple[str, psutil.Process]]:
    with psutil.Popen([*COMMAND, "explore", run, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0] + "api/v1"
            while server.cpu_percent(2) > 5:  # It is still warming up.
                pass
            yield url, server
        finally:
            server.terminate()


def search(url: str, file: Path, part: pipeline.Geometry) -> tuple[float, dict]:
    """Searches by a part as a binary STL file, among the shapes of its file's material."""
    body = planted.mesh_of(part).export(file_type="stl")
    parameters = {"name": "query.stl", "where": [f"Material={material_of(file)}", "length<2000"]}
    started = time.perf_counter()
    response = requests.post(f"{url}/search", body, params=parameters, timeout=120)
    response.raise_for_status()
    return time.perf_counter() - started, response.json()


def single_searches(run: Path, files: list[Path], rng: np.random.Generator) -> None:
    kinds = {
        "a stored part in a new pose": lambda part: part,
        "a new part of a known kind": lambda part: varied(part, rng),
        "a re-meshed copy": lambda part: planted.subdivided(part, rng),
    }
    with serving(run) as (url, server):
        search(url, files[0], part_in(files[0]))
        for what, make in kinds.items():
            wall, cpu = [], []
            for file in files:
                part, before = randomly_posed(make(part_in(file)), rng), cpu_seconds(server)
                wall.append(search(url, file, part)[0])
                cpu.append(cpu_seconds(server) - before)
            median, slow = 1e3 * np.quantile(wall, [0.5, 0.9])
            print(f"{what}: median {median:.0f} ms ({1e3 * np.median(cpu):.0f} of CPU), 90% in {slow:.0f}")


def cpu_seconds(server: psutil.Process) -> float:
    return sum(sum(own.cpu_times()[:2]) for own in family(server))


def under_load(
    run: Path, vault: Path, steady: list[Path], changing: list[Path], rng: np.random.Generator
) -> None:
    """A steady file must always find itself. A deleted one must not, once the sync has ended."""
    parts = {file: part_in(file) for file in [*steady, *changing[40:60]]}
    parts = {
        file: part for file, part in parts.items() if np.linalg.norm(np.ptp(part.vertices, axis=0)) < 2000
    }
    change_files(changing, rng)

    def client(seed: int) -> list[tuple[float, bool, bool]]:
        random, outcomes = np.random.default_rng(seed), []
        while time.monotonic() < deadline or time.monotonic() < synced_at + 10:
            file, is_after = list(parts)[random.integers(len(parts))], synced_at < np.inf
            seconds, answer = search(url, file, randomly_posed(parts[file], random))
            copies = [match["path"] for match in answer["matches"] if match["verdict"] == "copy"]
            is_right = all(
                match["attributes"]["Material"] == material_of(file) for match in answer["matches"]
            )
            if file.exists() or is_after:
                is_right &= (str(file) in copies) == file.exists()
            outcomes.append((seconds, is_right, is_after))
        return outcomes

    with serving(run) as (url, server), ThreadPoolExecutor(CLIENTS) as pool:
        hanging = socket.create_connection((urlsplit(url).hostname, urlsplit(url).port))
        hanging.sendall(
            b"POST /api/v1/search?name=a.step HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\nISO"
        )
        deadline, synced_at = time.monotonic() + LOAD_SECONDS, np.inf
        clients = [pool.submit(client, seed) for seed in range(CLIENTS)]
        try:
            timed("sync of 100 files beside the clients", "sync", run, vault)
        finally:
            synced_at = time.monotonic()
        seconds, right, after = np.array([outcome for own in clients for outcome in own.result()]).T
        memory = sum(own.memory_full_info().pss for own in family(server)) / 1e9
        hanging.close()
    print(
        f"{len(seconds)} searches by {CLIENTS} clients, {after.sum():.0f} of them after the sync: no error, "
        f"{len(right) - right.sum():.0f} wrong; median {np.median(seconds):.2f} s, "
        f"at most {seconds.max():.1f} s; the server holds {memory:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("run", "vault", "scratch"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", choices=["sync", "search", "load"])
    parser.add_argument("--queries", type=int, default=60)
    options = parser.parse_args()
    run, vault = options.scratch.resolve() / "run", options.scratch.resolve() / "vault"
    if not run.exists():
        shutil.copytree(options.vault, vault, copy_function=os.link)
        shutil.copytree(options.run, run, copy_function=os.link, ignore=shutil.ignore_patterns(".lock"))
        rows = "".join(f"{file.stem},{material_of(file)}\n" for file in vault.rglob("*.ply"))
        (options.scratch / "export.csv").write_text(f"Part,Material\n{rows}")
        timed("attributes", "attributes", run, options.scratch / "export.csv")
        timed("sync of the source at a new place", "sync", run, vault)
    rng = np.random.default_rng(0)
    files = rng.permutation(np.array(sorted(vault.rglob("P*.ply")))).tolist()
    if options.only in (None, "sync"):
        timed("sync with nothing changed", "sync", run, vault)
        change_files(files[:100], rng)
        changes = json.loads(timed("sync with 100 files changed", "sync", run, vault, "--json"))
        print({kind: len(changes[kind]) for kind in ("changed", "deleted", "renamed", "added")})
    if options.only in (None, "search"):
        single_searches(run, files[100 : 100 + options.queries], rng)
    if options.only in (None, "load"):
        under_load(run, vault, files[1000:1100], files[2000:2100], rng)


if __name__ == "__main__":
    main()
