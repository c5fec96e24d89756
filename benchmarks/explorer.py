"""Times the report and the explorer, the latter over HTTP and in headless Chromium.

usage: python -m benchmarks.explorer RUN FOLDER [--shapes 100000]

FOLDER holds files to search by. With --shapes, a copy of RUN is blown up to that many rows: each has the
geometry of one of RUN's shapes at a random size, and its descriptor with noise. RUN itself is not changed.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import requests
from playwright.sync_api import sync_playwright

from pipeline.clustering import kmeans
from pipeline.clustering.whitening import unit_rows
from pipeline.datasets import store
from pipeline.formats import dataset_files
from pipeline.formats.readers import READERS
from pipeline.retrieval.first_catalogue import METADATA
from pipeline.runs.layout import INDEX, METRICS
from pipeline.runs.run import Run, write_descriptors
from pipeline.storage import Location

TRIALS, GROUPS, NOISE = 30, 200, 0.02
NO_SHAPE = 422  # What a README among the files gets.
REPORT = (
    "import sys; from pipeline.explorer.report import Run, write_report; write_report(Run.open(sys.argv[1]))"
)
ZOOM_IN_AND_OUT = """async () => {
    const canvas = document.querySelector("#map canvas");
    const times = [];
    for (let frame = 0; frame < 240; frame++) {
        const deltaY = frame % 80 < 40 ? -10 : 10;
        canvas.dispatchEvent(new WheelEvent("wheel", { deltaY, clientX: 500, clientY: 400 }));
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, i) => time - times[i]);
}"""


def copied(run: Run, folder: Path) -> Location:
    shutil.copytree(run.location.path, folder, ignore=shutil.ignore_patterns("dataset", "*.csv"))
    shutil.copytree(run.dataset_location.path, folder / "dataset")
    copy = Location.of(folder)
    run.record.model_copy(update={"dataset": ["dataset"]}).write(copy)
    return copy


def blow_up(location: Location, count: int) -> None:
    run, rng = Run.open(location), np.random.default_rng(0)
    rows = np.sort(np.arange(count) % len(run.table))
    descriptors = unit_rows(run.descriptors[rows] + NOISE * rng.standard_normal((count, 256), np.float32))
    centroids = kmeans.fit(rng.permutation(descriptors)[: 50 * GROUPS], GROUPS, seed=0)[1]
    table = run.table.take(rows)
    ids = [f"{id}-{row}" for row, id in enumerate(table["id"].to_pylist())]
    table = table.set_column(0, "id", pa.array(ids))
    table = table.set_column(1, "cluster", pa.array((descriptors @ centroids.T).argmax(1)))
    write_descriptors(location, table, descriptors)

    ledger = store.read_table(location / "dataset" / dataset_files.LEDGER)
    shapes = np.flatnonzero(ledger["status"].to_numpy() == "ok")
    store.write_table(location / "dataset" / dataset_files.LEDGER, ledger.take(shapes[rows]))
    # Search measures each content only once, so every row gets a hash and a size of its own.
    facts, factors = store.read_table(location / INDEX / METADATA).take(rows), rng.lognormal(0, 0.7, count)
    own = {"hash": ids} | {name: facts[name].to_numpy() * factors for name in ("size", "radius")}
    for name, column in own.items():
        facts = facts.set_column(facts.column_names.index(name), name, pa.array(column))
    store.write_table(location / INDEX / METADATA, facts)
    for file in (location / "dataset" / dataset_files.MANIFEST, location / METRICS):
        file.write_json(file.read_json() | {"shapes": count})


def show(what: str, milliseconds: list[float]) -> None:
    median, slow = np.percentile(milliseconds, [50, 90])
    print(f"{what}: median {median:.0f} ms, 90th percentile {slow:.0f} ms")


def took(response: requests.Response) -> float:
    response.raise_for_status()
    return 1000 * response.elapsed.total_seconds()


def time_round(url: str) -> float:
    """Labels the suggested shapes by their folders, and asks for the classes and the next suggestions."""
    suggested = {"pile": "suggested", "count": 42}
    shapes = requests.get(f"{url}api/pile", suggested).json()["shapes"]
    labels = {shape["id"]: shape["id"].rpartition("/")[0] or "part" for shape in shapes}
    saving = took(requests.post(f"{url}api/labels", json={"by": "benchmark", "labels": labels}))
    return saving + took(requests.get(f"{url}api/classes")) + took(requests.get(f"{url}api/pile", suggested))


def time_server(url: str, ids: list[str], files: list[Path], started: float) -> None:
    took(requests.get(url))
    print(f"page served after {time.perf_counter() - started:.1f} s")
    took(requests.get(f"{url}api/map"))
    print(f"map served after {time.perf_counter() - started:.1f} s")
    took(requests.get(f"{url}api/critical", {"id": ids[0]}))
    print(f"model loaded after {time.perf_counter() - started:.1f} s")
    some = np.random.default_rng(1).choice(ids, TRIALS, replace=False).tolist()
    for path in ("v1/shape/picture", "scene", "critical", "similar"):
        show(path, [took(requests.get(f"{url}api/{path}", {"id": id})) for id in some])
    nearest = [requests.get(f"{url}api/similar", {"id": id}).json()["matches"][0]["id"] for id in some]
    pairs = ({"id": id, "other": other} for id, other in zip(some, nearest))
    show("comparison", [took(requests.get(f"{url}api/comparison", pair)) for pair in pairs])
    show("a round of labels", [time_round(url) for _ in range(3)])
    files = files[:: max(1, len(files) // TRIALS)]
    posts = (
        requests.post(f"{url}api/v1/search", file.read_bytes(), params={"name": file.name}) for file in files
    )
    show("search by file", [took(response) for response in posts if response.status_code != NO_SHAPE])


def time_map(url: str) -> None:
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking"]
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = chromium.new_page(viewport={"width": 1440, "height": 900})
        page.goto(url)
        page.wait_for_selector("#laying-out", state="detached")
        page.wait_for_timeout(2000)
        frames = page.evaluate(ZOOM_IN_AND_OUT)
        show(f"a frame while zooming ({1000 / np.mean(frames):.0f} a second)", frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shapes", type=int)
    arguments = parser.parse_args()
    files = sorted(file for file in arguments.folder.rglob("*") if file.suffix.lower() in READERS)
    with tempfile.TemporaryDirectory() as scratch:
        location = copied(Run.open(arguments.run), Path(scratch) / "run")
        if arguments.shapes:
            blow_up(location, arguments.shapes)
        count, started = len(Run.open(location).table), time.perf_counter()
        subprocess.run([sys.executable, "-c", REPORT, location.path], check=True)
        seconds, size = time.perf_counter() - started, (location / "report.html").info().size
        print(f"{count:,} shapes; report, with imports: {seconds:.1f} s, {size / 1e6:.1f} MB")

        command, started = ["-m", "pipeline", "explore", location.path, "--port", "0"], time.perf_counter()
        with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                url = re.findall(r"http\S+", server.stdout.readline())[0]
                time_server(url, Run.open(location).table["id"].to_pylist(), files, started)
                time_map(url)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
