import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stock import part, write_shapes


@pytest.fixture(autouse=True)
def run_and_queries(trained_run, tmp_path):
    shutil.copytree(trained_run, tmp_path / "runs/parts")
    shapes = {
        "bracket.stl": part("crank", 40),
        "new-parts/=crank.stl": part("crank"),
        "new-parts/b.obj": part("crank"),
    }
    write_shapes(tmp_path, shapes)


def rows(name):
    with open(f"runs/parts/{name}", newline="") as file:
        return list(csv.DictReader(file))


def test_the_commands_in_the_docs_run(shapecluster):
    page = "".join(
        (Path(__file__).parents[2] / f"docs/{name}.md").read_text() for name in ("search", "duplicates")
    )
    commands = re.findall(r"^shapecluster (\w+ runs/parts.*)$", page, re.M)
    assert {command.split()[0] for command in commands} == {"search", "groups", "duplicates"}
    for command in commands:
        assert shapecluster(*shlex.split(command, comments=True)).out


def test_search_prints_a_line_a_query_and_goes_on_past_a_bad_one(shapecluster):
    assert "nothing is close" in shapecluster("search", "runs/parts", "bracket.stl").out
    assert "Added 2 shapes" in shapecluster("add", "runs/parts", "new-parts").out
    printed = shapecluster("search", "runs/parts", "absent.stl", "bracket.stl", "b.obj", "--json", code=1)
    absent, by_file, by_id = map(json.loads, printed.out.splitlines())
    assert (absent["query"], absent["matches"]) == ("absent.stl", [])
    assert "neither a file nor the id" in printed.err
    assert {match["id"] for match in by_file["matches"][:2]} == {"=crank.stl", "b.obj"}
    assert len(by_file["matches"]) == 10
    assert by_id["close"]
    assert by_id["matches"][0]["id"] == "=crank.stl"
    assert by_id["verdict"] == by_file["verdict"] == by_id["matches"][0]["verdict"] == "copy"
    summary, _, first, *_ = shapecluster("search", "runs/parts", "bracket.stl").out.splitlines()
    assert summary == "bracket.stl: 2 copies"
    assert first.split()[0] == "copy"
    assert " x ".join(f"{side:g}" for side in by_file["matches"][0]["extents"]) in first


def test_a_long_list_says_how_much_it_leaves_out(shapecluster):
    lines = shapecluster("groups", "runs/parts", "-k", 23).out.splitlines()
    assert (len(lines), lines[-2]) == (23, "  ... and 3 more")


def test_groups_and_duplicates_write_files_that_a_spreadsheet_opens_safely(shapecluster):
    from pipeline.retrieval.collection import Collection

    shapecluster("groups", "runs/parts", "--count", "5")
    before = rows("groups.csv")
    assert [row["group"] for row in before if row["typical"] == "True"] == list("01234")
    shapecluster("add", "runs/parts", "new-parts")
    saved = Collection.open("runs/parts").saved_groups()
    assert len(saved) == len(rows("groups.csv")) == len(before) + 2
    assert all(saved[int(row["row"])] == int(row["group"]) for row in before)
    shapecluster("duplicates", "runs/parts")
    (pair,) = (row for row in rows("duplicates.csv") if row["b"] == "b.obj")
    assert (pair["a"], pair["kind"]) == ("'=crank.stl", "copy")
    assert float(pair["deviation"]) < 1e-3


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("search new-parts bracket.stl", "not a run"),
        ("search runs/parts bracket.stl --units feet", "units=feet"),
        ("add runs/parts absent", "does not exist"),
        ("add runs/parts new-parts epochs=3", "Unknown setting"),
        ("groups runs/parts -k 99999", "Cannot make"),
        ("duplicates runs/parts --tolerance 0.1", "its unit"),
    ],
)
def test_a_mistake_is_named(shapecluster, command, cause):
    assert cause in shapecluster(*command.split(), code=1).err


def test_a_shape_that_was_lost_before_it_was_indexed_has_no_size(shapecluster):
    from pipeline.config import Settings
    from pipeline.datasets.building import build_dataset
    from pipeline.datasets.generated import write_catalogue
    from pipeline.runs.run import Run

    write_catalogue(Path("source"), 96)
    lost, other = Run.open("runs/parts").table["id"][:2].to_pylist()
    shutil.copytree("source", "lost")
    Path("source", lost).unlink()
    for folder in ("dataset", "index"):
        shutil.rmtree(Path("runs/parts", folder), ignore_errors=True)
    build_dataset("source", "runs/parts/dataset", Settings())
    matches = json.loads(shapecluster("search", "runs/parts", other, "-k", 99, "--json").out)["matches"]
    (match,) = (match for match in matches if match["id"] == lost)
    assert (match["verdict"], match["scale"], match["extents"]) == ("none", None, None)
    assert "nearest by descriptor" in shapecluster("search", "runs/parts", lost).out
    assert "Restored the geometry of 1 shape." in shapecluster("add", "runs/parts", "lost").out


def test_a_search_by_id_imports_neither_torch_nor_pandas_nor_the_readers(shapecluster):
    id = json.loads(shapecluster("search", "runs/parts", "bracket.stl", "--json").out)["matches"][0]["id"]
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "search", "runs/parts", id]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    log = subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pipeline.retrieval.search" in imported
    assert not imported & {"torch", "pandas", "faiss", "pipeline.formats.readers"}
