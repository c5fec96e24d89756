import base64
import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
import trimesh
from scipy.spatial import KDTree

from pipeline.errors import UserError
from pipeline.explorer.browsing import Browser, telling_part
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
    for group in set(get(url, "map")["groups"]):
        for start in range(0, get(url, "shapes", group=group)["total"], 5):
            found |= {shape["id"]: group for shape in get(url, "shapes", group=group, start=start)["shapes"]}
    assert found == dict(zip(table["id"].to_pylist(), table["cluster"].to_pylist()))


def test_a_name_is_found_as_plain_text_in_any_case(url):
    assert get(url, "shapes", name="MIRRORED.")["total"] == 1
    assert get(url, "shapes", name=".*")["total"] == 0


def test_a_shape_is_named_by_the_part_of_its_path_that_differs():
    assert telling_part([f"bolts/m{size}.stl" for size in range(9)]) == 1
    assert telling_part([f"0269/{model}/models/model.obj" for model in range(9)]) == 3
    assert telling_part([f"{file}.h5/{row}" for file in range(3) for row in range(3)]) is None


def test_critical_points_lie_on_the_surface_shown(url):
    scene, marks = get(url, "shapes/20/scene"), get(url, "shapes/20/critical")
    faces = np.frombuffer(base64.b64decode(scene["faces"]), "<u4").reshape(-1, 3)
    mesh = trimesh.Trimesh(points(scene["vertices"]), faces)
    assert 10 < marks["count"] == len(points(marks["points"])) <= 1024
    assert trimesh.proximity.closest_point_naive(mesh, points(marks["points"])[:50])[1].max() < 2e-3


def test_copies_are_shown_in_one_pose_and_a_mirror_image_as_one(url):
    pairs = get(url, "duplicates")["pairs"]
    assert {pair["kind"] for pair in pairs} == {"copy", "mirrored"}
    for pair in pairs:
        a, b = (points(scene["vertices"]) for scene in get(url, f"duplicates/{pair['number']}")["scenes"])
        assert KDTree(a).query(b * [-1 if pair["kind"] == "mirrored" else 1, 1, 1])[0].max() < 0.02


def test_groups_that_the_user_made_are_the_ones_shown(explored_run, tmp_path):
    collection = Collection.open(shutil.copytree(explored_run, tmp_path / "run"))
    collection.save_groups(collection.groups(3))
    assert len(Browser(collection).group_summaries()) == 3


@pytest.mark.parametrize(
    "path",
    ["/web/../routes.py", "/web/%2e%2e/routes.py", "/web/..%2froutes.py", "/run.json", "/docs"]
    + [
        f"/api/{path}"
        for path in ("shapes/-1", "shapes/98/picture", "shapes/run.json/similar", "duplicates/99")
    ],
)
def test_nothing_else_is_served(url, path):
    assert raw(url, path) in (404, 422)


def test_other_sites_are_refused(url):
    assert raw(url, "/api/shapes/0", Host="localhost:1") == raw(url, "/", Sec_Fetch_Site="cross-site") == 200
    assert raw(url, "/api/shapes/0", Host="elsewhere.test") == 400
    assert raw(url, "/api/shapes/0/picture", Sec_Fetch_Site="cross-site") == 403
    assert raw(url, "/api/search?name=a.stl", "POST", Origin="http://elsewhere.test") == 403


def test_an_upload_over_the_limit_is_refused_whether_or_not_it_declares_its_size(url):
    assert raw(url, "/api/search?name=a.stl", "POST", Content_Length=str(1 << 40)) == 413
    response = requests.post(f"{url}api/search?name=a.stl", iter([bytes(1 << 20), b"."]))
    assert (response.status_code, "--max-upload-mb" in response.text) == (413, True)


def test_an_upload_cannot_name_a_file_to_be_read(url, tmp_path):
    files = trimesh.exchange.gltf.export_gltf(trimesh.creation.box().scene(), merge_buffers=True)
    model = json.loads(files.pop("model.gltf"))
    ((name, data),) = files.items()
    (tmp_path / name).write_bytes(data)
    for uri in (name, str(tmp_path / name)):
        model["buffers"][0]["uri"] = uri
        response = requests.post(f"{url}api/search", json.dumps(model), params={"name": tmp_path / "a.gltf"})
        assert response.status_code == 422
    model["buffers"][0]["uri"] = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    assert requests.post(f"{url}api/search?name=a.gltf", json.dumps(model)).ok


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
