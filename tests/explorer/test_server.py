import base64
import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pytest
import requests
import trimesh
from scipy.spatial import KDTree

from pipeline.errors import UserError
from pipeline.explorer.browsing import Browser, telling_part
from pipeline.explorer.finding import Finder
from pipeline.explorer.server import Explorer
from pipeline.retrieval.collection import Collection


def get(url, path, **parameters):
    response = requests.get(f"{url}api/{path}", parameters)
    response.raise_for_status()
    return response.json()


def raw(url, path, method="GET", **headers):
    """The status, with the path sent just as it is written."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request(
        method, path, headers={name.replace("_", "-"): value for name, value in headers.items()}
    )
    status = connection.getresponse().status
    connection.close()
    return status


def points(text):
    return np.frombuffer(base64.b64decode(text), "<f4").reshape(-1, 3)


def test_the_groups_pages_hold_every_shape_once(url, explored_run, monkeypatch):
    monkeypatch.setattr("pipeline.explorer.browsing.PAGE", 5)
    table, found = Collection.open(explored_run).table, {}
    for group in get(url, "groups")["groups"]:
        for start in range(0, group["size"], 5):
            page = get(url, "members", group=group["number"], start=start)
            found |= {shape["id"]: group["number"] for shape in page["shapes"]}
    assert found == dict(zip(table["id"].to_pylist(), table["cluster"].to_pylist()))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("M6 BOLT", [0, 1, 2]),
        ("bolt m6.stl", [1, 2, 0]),
        ("steel old", [2]),
        (".*", []),
        ("GRÖSSE größe", []),
        ("gro\u0308ße", [3]),
        ("/srv/vault/old/Bolt M6.stl", [2]),
        ('"Z:\\vault\\new\\bolt m6.STL"', [1]),
        ("C:\\Users\\me\\Desktop\\Bolt M6.stl", [1, 2]),
        ("file:///srv/old/Bolt%20M6.stl", [2]),
        ("Z:\\cad\\old\\Bolt M6.SLDPRT", [2]),
        ("/srv/vault/unknown.stl", []),
    ],
)
def test_shapes_are_found_by_words_and_by_pasted_paths(text, rows):
    ids = pa.chunked_array([["new/long bolt x m6.stl", "new/Bolt M6.stl", "old/Bolt M6.stl", "Größe 2.stl"]])
    assert Finder(ids, pa.table({"Material": ["Steel", None, "Steel", None]})).rows(text).tolist() == rows


def test_a_shape_is_named_by_the_part_of_its_path_that_differs():
    assert telling_part([f"bolts/m{size}.stl" for size in range(9)]) == 1
    assert telling_part([f"0269/{model}/models/model.obj" for model in range(9)]) == 3
    assert telling_part([f"{file}.h5/{row}" for file in range(3) for row in range(3)]) is None


def test_critical_points_lie_on_the_surface_shown(url):
    scene, marks = get(url, "scene", id="mirrored.stl"), get(url, "critical", id="mirrored.stl")
    faces = np.frombuffer(base64.b64decode(scene["faces"]), "<u4").reshape(-1, 3)
    mesh = trimesh.Trimesh(points(scene["vertices"]), faces)
    assert 10 < marks["count"] == len(points(marks["points"])) <= 1024
    assert trimesh.proximity.closest_point_naive(mesh, points(marks["points"])[:50])[1].max() < 2e-3


def test_copies_are_shown_in_one_pose_whichever_comes_first(url):
    sets = get(url, "sets", kind="copy")["sets"]
    assert sets
    for ids in (
        [own["address"]["first"], own["address"]["member"]][::way] for own in sets for way in (1, -1)
    ):
        found = get(url, "comparison", id=ids[0], other=ids[1])
        a, b = (points(scene["vertices"]) for scene in found["scenes"])
        assert found["coincide"] and KDTree(a).query(b)[0].max() < 0.02


def test_groups_that_the_user_made_are_the_ones_shown(explored_run, tmp_path):
    collection = Collection.open(shutil.copytree(explored_run, tmp_path / "run"))
    collection.save_groups(collection.groups(3))
    assert len(Browser(Collection.open(tmp_path / "run")).groups([])["groups"]) == 3


@pytest.mark.parametrize(
    "path",
    ["/web/../routes.py", "/web/%2e%2e/routes.py", "/web/..%2froutes.py", "/run.json", "/docs"]
    + [
        f"/api/{path}"
        for path in ("shape?key=-1", "picture?key=98", "similar?id=run.json", "scene?id=../run.json", "scene")
    ],
)
def test_nothing_else_is_served(url, path):
    assert raw(url, path) in (404, 422)


def test_other_sites_are_refused(url):
    assert (
        raw(url, "/api/shape?key=0", Host="localhost:1") == raw(url, "/", Sec_Fetch_Site="cross-site") == 200
    )
    assert raw(url, "/api/shape?key=0", Host="elsewhere.test") == 400
    assert raw(url, "/api/picture?key=0", Sec_Fetch_Site="cross-site") == 403
    assert raw(url, "/api/uploads?name=a.stl", "POST", Origin="http://elsewhere.test") == 403


def test_an_upload_over_the_limit_is_refused_whether_or_not_it_declares_its_size(url):
    assert raw(url, "/api/uploads?name=a.stl", "POST", Content_Length=str(1 << 40)) == 413
    response = requests.post(f"{url}api/uploads?name=a.stl", iter([bytes(1 << 20), b"."]))
    assert (response.status_code, "--max-upload-mb" in response.text) == (413, True)


def test_an_upload_cannot_name_a_file_to_be_read(url, tmp_path):
    files = trimesh.exchange.gltf.export_gltf(trimesh.creation.box().scene(), merge_buffers=True)
    model = json.loads(files.pop("model.gltf"))
    ((name, data),) = files.items()
    (tmp_path / name).write_bytes(data)
    for uri in (name, str(tmp_path / name)):
        model["buffers"][0]["uri"] = uri
        response = requests.post(f"{url}api/uploads", json.dumps(model), params={"name": tmp_path / "a.gltf"})
        assert response.status_code == 422
    model["buffers"][0]["uri"] = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    assert requests.post(f"{url}api/uploads?name=a.gltf", json.dumps(model)).ok


def test_a_decision_needs_the_set_as_it_is_and_leave_to_change_anothers(serving, own_run):
    with serving(own_run) as url:

        def decide(by, shown, **more):
            target = shown["members"][0]["id"]
            given = shown["address"] | {"by": by, "stamp": shown["stamp"], "action": "keep", "target": target}
            return requests.post(f"{url}api/decisions", json=given | more).status_code

        first = get(url, "set")
        with ThreadPoolExecutor(6) as pool:
            assert sorted(pool.map(decide, "ABCDEF", [first] * 6)) == [200] + [409] * 5
        assert decide("G", first, overrule=True) == decide("G", get(url, "set")) == 409
        assert decide("G", get(url, "set"), overrule=True) == 200
        assert len(get(url, "set")["history"]) == 2


def test_an_export_of_no_sets_is_empty_rather_than_an_error(url):
    page, sheet = (requests.get(f"{url}api/decisions.{kind}?status=decided").text for kind in ("html", "csv"))
    assert "Only sets that are decided" in page and "<article" not in page and len(sheet.splitlines()) == 1


def test_a_port_in_use_is_named(explored_run):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="--port"):
        Explorer(Collection.open(explored_run), "127.0.0.1", taken.getsockname()[1], 1)


def test_the_command_serves_on_loopback_until_ctrl_c(explored_run):
    command = [sys.executable, "-m", "pipeline", "explore", explored_run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            page = requests.get(re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0])
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.communicate(timeout=60)[1], server.returncode) == ("", 0)
    assert "98 shapes" in page.text
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
