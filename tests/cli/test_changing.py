import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from pipeline.storage import Location
from tests.stock import part, write_shapes


@pytest.fixture(autouse=True)
def run_and_vault(trained_run, tmp_path):
    shutil.copytree(trained_run, tmp_path / "runs/parts")
    shapes = {"vault/levers/a.stl": part("crank"), "vault/levers/b.obj": part("crank", 48)}
    write_shapes(tmp_path, shapes | {"vault/bolts/m8.stl": part("bolt"), "bracket.stl": part("crank", 40)})
    (tmp_path / "export.csv").write_text("Part,Material,=Note\na,steel,=1+1\nb,steel,\nm8,brass,\n")


def rows(name):
    return list(csv.DictReader(Path("runs/parts", name).read_text().splitlines()))


def test_the_commands_in_the_docs_run(shapecluster):
    page = "".join(
        (Path(__file__).parents[2] / f"docs/{name}.md").read_text() for name in ("sync", "attributes")
    )
    commands = re.findall(r"^shapecluster (\w+ runs/parts.*)$", page, re.M)
    assert {"sync", "add", "remove", "attributes", "search"} <= {command.split()[0] for command in commands}
    for command in commands:
        assert shapecluster(*shlex.split(command, comments=True)).out


def test_sync_says_what_changed_and_the_report_says_that_it_is_behind(shapecluster):
    assert "is a new source" in shapecluster("sync", "runs/parts", "vault").out
    Path("vault/levers/a.stl").rename("vault/levers/c.stl")
    Path("vault/bolts/m8.stl").write_text("solid")
    assert "Nothing was changed" in shapecluster("sync", "runs/parts", "vault", "--dry-run").out
    renamed, stale, summary = shapecluster("sync", "runs/parts", "vault").out.splitlines()
    assert renamed.split() == ["renamed", "levers/a.stl", "->", "levers/c.stl"]
    assert "bolts/m8.stl keeps its last good shape" in stale
    assert summary == "1 renamed, 1 stale, 1 unchanged. The run holds 99 shapes."
    assert "out of date" in Path("runs/parts/report.html").read_text()
    changes = json.loads(shapecluster("sync", "runs/parts", "vault", "--json", "--report").out)
    assert (changes["unchanged"], list(changes["stale"])) == (2, ["bolts/m8.stl"])
    assert "out of date" not in Path("runs/parts/report.html").read_text()


def test_results_and_files_carry_extents_paths_and_attributes(shapecluster):
    shapecluster("sync", "runs/parts", "vault")
    shapecluster("duplicates", "runs/parts")
    shapecluster("groups", "runs/parts")
    shapecluster("attributes", "runs/parts", "export.csv")
    (pair,) = (row for row in rows("duplicates.csv") if row["a"] == "levers/a.stl")
    assert (pair["path_b"], pair["Material_a"]) == (str(Path("vault/levers/b.obj").resolve()), "steel")
    (member,) = (row for row in rows("groups.csv") if row["id"] == "levers/a.stl")
    assert (member["length"], member["'=Note"]) == (pair["length_a"], "'=1+1")

    steel, whole = ("--where", "Material=steel"), rows("groups.csv")
    (listed,) = json.loads(shapecluster("duplicates", "runs/parts", "--json", *steel).out)["pairs"]
    assert listed["shape_a"]["extents"][0] == float(pair["length_a"])
    (group,) = json.loads(shapecluster("groups", "runs/parts", "--json", *steel).out)["groups"]
    assert (group["group"], group["size"]) == (int(member["group"]), 2)
    assert rows("groups.csv") == whole and len(rows("groups-filtered.csv")) == 2
    assert shapecluster("search", "runs/parts", "bracket.stl", *steel).out.count("steel") == 2
    shapecluster("remove", "runs/parts", "levers/a.stl")
    assert not list(Path("runs/parts").glob("*-filtered.csv"))


def test_the_last_labelled_shapes_can_go(shapecluster):
    shapecluster("sync", "runs/parts", "vault")
    Path("labels.csv").write_text("id,label\nlevers/a.stl,lever\nbolts/m8.stl,bolt\n")
    shapecluster("classify", "runs/parts", "labels.csv")
    shapecluster("remove", "runs/parts", "levers/a.stl", "bolts/m8.stl")
    assert "2 kept out" in shapecluster("sync", "runs/parts", "vault").out
    assert not Path("runs/parts/classes.csv").exists()


def test_a_read_only_run_prints_whole_lists(shapecluster, monkeypatch):
    def refuse(*_):
        raise PermissionError("Read-only file system")

    monkeypatch.setattr(Location, "writing", refuse)
    groups = shapecluster("groups", "runs/parts", "-k", 23)
    assert len(groups.out.splitlines()) == 25 and "not saved" in groups.err
    assert "-copy.stl" in shapecluster("duplicates", "runs/parts").out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sync runs/parts absent", "does not exist"),
        ("sync vault runs/parts", "not a run"),
        ("sync runs/parts vault epochs=3", "Unknown setting"),
        ("remove runs/parts a.stl", "no shape with the id"),
        ("attributes runs/parts absent.csv", "no such file"),
        ("search runs/parts bracket.stl --where Material=steel", "`shapecluster attributes`"),
        ("groups runs/parts --where length<big", "a length"),
        ("groups runs/parts --where length<0", "No shape meets"),
    ],
)
def test_a_mistake_is_named(shapecluster, command, cause):
    assert cause in shapecluster(*command.split(), code=1).err
