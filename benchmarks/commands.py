"""Times every command, the Python API and the explorer's requests, for each encoder and folder of shapes.

usage: python -m benchmarks.commands WORK FOLDER... [--encoders A,B] [--only A,B] [--set KEY=VALUE ...]

Times are seconds on the clock, start-up included. Data sets and runs stay in WORK, and so does the table: a
second call with --only times those parts again on the same runs. Queries are files that were not trained on.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import quote

import requests

from pipeline.formats.readers import READERS

COMMAND = [sys.executable, "-m", "pipeline"]
HELD_OUT = 10
SUFFIXES = set(READERS) - {".csv", ".txt"}  # Most of those are no shapes.
ONCE = ("help", "demo", "ui")
FOR_A_FOLDER = ("inspect", "prepare", "sweep", "correspondence", "match")
FOR_A_RUN = ("train", "evaluate", "search", "groups", "duplicates", "explore", "api", "add")


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work, inputs):
    return statistics.median(seconds(partial(work, each)) for each in inputs)


def emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    return folder


class Bench:
    """Each part yields the names of its rows, with their seconds."""

    def __init__(self, work, settings, folder=None, encoder=None):
        self.work, self.settings, self.encoder = work, settings, encoder
        self.column = " ".join(filter(None, (folder and folder.name, encoder))) or "any"
        if folder:
            here = work / folder.name
            self.source, self.new, self.dataset = here / "source", here / "new", here / "dataset"
            self.run = here / (encoder or "correspondence")
            if not here.exists():
                self._hold_out(folder)
            self.queries = sorted(file for file in self.new.rglob("*") if file.is_file())

    def _hold_out(self, folder):
        files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in SUFFIXES)
        held = set(files[:: len(files) // HELD_OUT][:HELD_OUT])
        for file in files:
            link = (self.new if file in held else self.source) / file.relative_to(folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)

    def command(self, *arguments):
        line = [*COMMAND, *arguments]
        return seconds(partial(subprocess.run, line, cwd=self.work, stdout=subprocess.DEVNULL, check=True))

    @contextmanager
    def serving(self, *arguments):
        line = [*COMMAND, *arguments, "--port", "0"]
        with subprocess.Popen(line, cwd=self.work, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield re.findall(r"http\S+", server.stdout.readline())[0]
            finally:
                server.terminate()

    def help(self):
        yield "`--help`", self.command("--help")

    def demo(self):
        yield "`demo`", self.command("demo", emptied(self.work / "demo"))

    def ui(self):
        started = time.perf_counter()
        with self.serving("ui"):
            yield "`ui`, until it answers", time.perf_counter() - started

    def inspect(self):
        yield "`inspect`, one file", self.command("inspect", self.queries[0])

    def prepare(self):
        yield "`prepare`", self.command("prepare", self.source, emptied(self.dataset))
        yield "`prepare` again", self.command("prepare", self.source, self.dataset)

    def sweep(self):
        folder = emptied(self.run.with_name("sweep"))
        yield "`sweep`, two runs", self.command("sweep", self.dataset, folder, "seed=0,1", *self.settings)

    def correspondence(self):
        """On the held-out files alone: correspondence is for one family, not for a catalogue."""
        settings = "recipe=correspondence", *self.settings
        yield (
            "`run recipe=correspondence`, ten files",
            self.command("run", self.new, emptied(self.run), *settings),
        )

    def match(self):
        yield "`match`", self.command("match", self.run, *self.queries[:2])

    def train(self):
        yield (
            "`train`",
            self.command("train", self.dataset, emptied(self.run), f"encoder={self.encoder}", *self.settings),
        )
        phases = json.loads((self.run / "metrics.json").read_text())["seconds"]
        for phase in ("train", "describe", "evaluate"):
            yield f"... its phase `{phase}`", phases[phase]

    def evaluate(self):
        yield "`evaluate`", self.command("evaluate", self.run)
        yield "`evaluate` again", self.command("evaluate", self.run)

    def search(self):
        yield "`search`, one file", self.command("search", self.run, self.queries[0])
        yield "`search`, ten files", self.command("search", self.run, *self.queries)

    def groups(self):
        yield "`groups`", self.command("groups", self.run)

    def duplicates(self):
        yield "`duplicates`", self.command("duplicates", self.run)

    def add(self):
        shutil.copytree(self.run, grown := emptied(self.run.with_name("grown")))
        yield "`add`, ten files", self.command("add", grown, self.new)

    def explore(self):
        started = time.perf_counter()
        with self.serving("explore", self.run) as url:

            def ask(path, **options):
                requests.request("POST" if options else "GET", url + path, **options).raise_for_status()

            ids = [shape["id"] for shape in requests.get(f"{url}api/named").json()["shapes"][:30:3]]
            first = f"api/critical?id={quote(ids[0])}"
            for what, path in (("page", ""), ("map", "api/map"), ("model", first)):
                ask(path)
                yield f"`explore`, until the {what} is served", time.perf_counter() - started
            for path in ("api/v1/shape", "api/v1/shape/picture", "api/scene", "api/critical", "api/similar"):
                yield f"GET `{path}`", median_seconds(ask, [f"{path}?id={quote(id)}" for id in ids])
            uploads = [{"data": file.read_bytes(), "params": {"name": file.name}} for file in self.queries]
            yield "POST `api/v1/search`", median_seconds(lambda one: ask("api/v1/search", **one), uploads)
            yield "GET `api/sets`", seconds(partial(ask, "api/sets"))

    def api(self):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            yield from fresh.submit(time_api, self.run, self.queries).result().items()


def time_api(run, queries):
    import pipeline

    started = time.perf_counter()
    model = pipeline.load_model(run)
    times = {"`load_model`, with imports": time.perf_counter() - started}
    times["`describe`, one file"] = median_seconds(lambda file: model.describe([file]), queries)
    times["`describe_points`"] = median_seconds(model.describe_points, queries)
    times["`critical_points`"] = median_seconds(model.critical_points, queries)
    times["`open_run`"] = median_seconds(pipeline.open_run, [run] * 3)
    collection = pipeline.open_run(run)
    return times | {"`Collection.search`": median_seconds(lambda file: collection.search([file]), queries)}


def print_table(table):
    columns = list(dict.fromkeys(column for cells in table.values() for column in cells))
    print(f"| Seconds | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row, cells in table.items():
        shown = (f"{cells[column]:.3g}" if column in cells else "" for column in columns)
        print(f"| {row} | {' | '.join(shown)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--encoders", default="pointnet,monet,diffusion")
    parser.add_argument("--only", default=",".join(ONCE + FOR_A_FOLDER + FOR_A_RUN), help="of %(default)s")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="settings for training")
    arguments = parser.parse_args()
    work, chosen = arguments.work.resolve(), arguments.only.split(",")
    work.mkdir(parents=True, exist_ok=True)
    bench, benches = partial(Bench, work, arguments.set), []
    for folder in map(Path.resolve, arguments.folders):
        benches.append((bench(folder), FOR_A_FOLDER))
        benches += [(bench(folder, encoder), FOR_A_RUN) for encoder in arguments.encoders.split(",")]
    saved = work / "times.json"
    table = json.loads(saved.read_text()) if saved.exists() else {}
    for each, parts in [*benches, (bench(), ONCE)]:
        for part in filter(chosen.__contains__, parts):
            for row, taken in getattr(each, part)():
                print(f"{each.column}: {row} {taken:.3g} s", file=sys.stderr)
                table.setdefault(row, {})[each.column] = taken
            saved.write_text(json.dumps(table))
    print_table(table)


if __name__ == "__main__":
    main()
