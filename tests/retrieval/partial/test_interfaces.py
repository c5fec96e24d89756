import csv
import json
import shutil

import requests

from benchmarks.planted import geometry_of, mesh_of
from tests.cli.conftest import shapecluster  # noqa: F401
from tests.explorer.conftest import serving  # noqa: F401
from tests.geometry.registration.solids import box
from tests.machined import where


def test_the_command_and_the_http_api_give_one_answer(shapecluster, serving, shop_run, shop):  # noqa: F811
    line = json.loads(shapecluster("search", shop_run, shop / "bracket.stl", "--partial", "--json").out)
    found = [(match["id"], match["verdict"], match["body"]) for match in line["matches"]]
    assert found == [("bracket.stl", "copy", None), ("mount.stl", "body", "body 1")]
    with serving(shop_run) as url:
        search, content = f"{url.rstrip('/')}/api/v1/search", (shop / "bracket.stl").read_bytes()
        posted = requests.post(search, content, params={"name": "bracket.stl", "partial": True}).json()
        by_id = requests.get(search, params={"id": "bracket.stl", "partial": True}).json()
        refused = requests.get(search, params={"id": "bracket.stl", "partial": True, "rerank": True})
    assert [(match["id"], match["verdict"], match["body"]) for match in posted["matches"]] == found
    assert posted.keys() == line.keys() and posted["matches"][0].keys() == line["matches"][0].keys()
    assert [match["id"] for match in by_id["matches"]] == ["mount.stl"]
    assert refused.status_code == 422 and "rerank" in refused.json()["detail"]


def test_the_command_names_bodies_and_says_when_a_piece_is_plain(shapecluster, shop_run, tmp_path):  # noqa: F811
    mesh_of(where(geometry_of(box(3, 3, 3)), lambda x, y, z: z > 0)).export(tmp_path / "flat.stl")
    printed = shapecluster("search", shop_run, "screw.stl", "missing.stl", "flat.stl", "--partial", code=1)
    assert "screw.stl: found in 2 shapes" in printed.out and "=M6 <" in printed.out
    assert "flat.stl: too plain" in printed.out and "missing.stl" in printed.err


def test_duplicates_lists_each_occurrence(shapecluster, shop_run, tmp_path):  # noqa: F811
    run = shutil.copytree(shop_run, tmp_path / "run")
    assert (
        "screw.stl is in mount.stl as body 2 (copy, 2 times)"
        in shapecluster("duplicates", run, "--partial").out
    )
    with open(run / "contained.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 203 and rows[-1]["body"].startswith("'=M6") and rows[-1]["count"] == "200"
    assert len(json.loads(shapecluster("duplicates", run, "--partial", "--json").out)["contained"]) == 3
    assert "leave out scaled" in shapecluster("duplicates", run, "--partial", "--scaled", code=1).err
