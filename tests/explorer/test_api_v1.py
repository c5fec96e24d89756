import io
import json
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
import trimesh
from PIL import Image

import pipeline
from benchmarks.planted import mesh_of
from pipeline.errors import UserError
from pipeline.explorer import service
from pipeline.explorer.access import token_for
from pipeline.explorer.server import Explorer
from pipeline.explorer.uploads import Uploads
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.saved_pairs import Options
from tests.stock import part, stocked, write_shapes

TOKEN = "a-token-of-enough-length"
ODD = "x/#1 & 100%?.stl"
CRANK = mesh_of(part("crank", 40)).export(file_type="stl")


@pytest.fixture(scope="module")
def run(trained_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    run = stocked(
        trained_run, folder, {ODD: part("crank"), "x/b.obj": part("crank", 48), "x/c.stl": part("bolt")}
    )
    (folder / "export.csv").write_text("Part,Material\nb,brass\nx,steel\n")
    pipeline.attach_attributes(run, folder / "export.csv")
    collection = Collection.open(run)
    collection.save_duplicates(collection.find_duplicates(), Options())
    return run


@contextmanager
def serving(run, token=None):
    explorer = Explorer(Collection.open(run), "127.0.0.1", 0, 1, token)
    explorer.service.warm_ups.clear()
    thread = threading.Thread(target=explorer.serve_forever)
    thread.start()
    try:
        yield explorer.url + "api/v1/"
    finally:
        explorer.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def api(run):
    with serving(run) as api:
        yield api


def get(api, path, **parameters):
    response = requests.get(api + path, parameters)
    response.raise_for_status()
    return response.json()


def search(api, name="crank.stl", **parameters):
    response = requests.post(api + "search", CRANK, params={"name": name} | parameters, timeout=30)
    response.raise_for_status()
    return response.json()


def test_a_search_answers_with_a_line_of_the_command(api, run, tmp_path):
    (tmp_path / "crank.stl").write_bytes(CRANK)
    (result,) = Collection.open(run).search(tmp_path / "crank.stl", 3, where="Material=steel")
    answer = search(api, count=3, where="Material=steel")
    assert answer == json.loads(json.dumps(result.as_record())) | {"query": "crank.stl"}
    assert (answer["verdict"], [match["id"] for match in answer["matches"]]) == ("copy", [ODD, "x/c.stl"])
    assert search(api, units="in")["matches"][0]["scale"] == pytest.approx(1 / 25.4, rel=0.01)
    assert get(api, "search", id=ODD, count=1)["matches"][0]["id"] == "x/b.obj"


def test_a_shape_has_facts_a_picture_and_the_mesh_of_its_file(api):
    facts = get(api, "shape", id=ODD)
    assert facts["attributes"] == {"Material": "steel"} and len(facts["extents"]) == 3
    assert Image.open(
        io.BytesIO(requests.get(api + "shape/picture", {"id": ODD, "side": 64}).content)
    ).size == (64, 64)
    for format in ("ply", "stl", "obj"):
        content = requests.get(api + "shape/mesh", {"id": ODD, "format": format}).content
        mesh = trimesh.load_mesh(io.BytesIO(content), format)
        np.testing.assert_allclose(mesh.bounds, trimesh.load_mesh(facts["path"]).bounds, atol=1e-3)


def test_groups_shapes_and_duplicates_are_listed_filtered_and_paged(api):
    groups = get(api, "groups")["groups"]
    assert sum(group["size"] for group in groups) == get(api, "collection")["shapes"] == 99
    members = get(api, "shapes", where=f"group={groups[0]['group']}")["shapes"]
    assert len(members) == groups[0]["size"] and groups[0]["typical"] in [own["id"] for own in members]
    assert get(api, "shapes", where=f"group={groups[0]['group']}", start=1, count=2)["shapes"] == members[1:3]
    (pair,) = get(api, "duplicates", where="Material!=")["pairs"]
    assert (pair["a"], pair["shape_b"]["attributes"]) == (ODD, {"Material": "brass"})
    assert get(api, "duplicates", where="Material=steel")["total"] == 0


def test_an_id_is_never_opened_as_a_path(api):
    path = get(api, "shape", id="x/c.stl")["path"]
    for route in ("search", "shape", "shape/picture", "shape/mesh"):
        assert requests.get(api + route, {"id": path}).status_code == 404


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"count": 0}, "count"), ({"where": "Colour=red"}, "Colour"), ({"name": "a.txt.docx"}, "a.txt.docx")],
)
def test_a_mistake_is_named_in_one_sentence(api, parameters, cause):
    response = requests.post(api + "search", CRANK, params={"name": "a.stl"} | parameters)
    assert response.status_code == 422 and cause in response.json()["detail"]


def test_the_openapi_document_has_the_public_routes_alone(api):
    paths = get(api, "openapi.json")["paths"]
    assert all(path.startswith("/api/v1/") for path in paths)
    parameters = {own["name"] for own in paths["/api/v1/search"]["post"]["parameters"]}
    assert {"name", "count", "where", "same_size", "units"} <= parameters


def test_slow_senders_and_slow_readers_hold_up_no_other_search(api, monkeypatch):
    release, reading, read = threading.Event(), threading.Semaphore(0), Uploads.read

    def slowly(uploads, name, *rest):
        if name.endswith(".step"):
            reading.release()
            release.wait(60)
        return read(uploads, "a.stl", *rest)

    monkeypatch.setattr(Uploads, "read", slowly)
    with ThreadPoolExecutor(8) as pool, ExitStack() as stack:
        stack.callback(release.set)
        for _ in range(10):
            hanging = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(api).port)))
            hanging.sendall(
                b"POST /api/v1/search?name=a.stl HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n"
            )
        slow = [pool.submit(search, api, "a.step") for _ in range(service.SLOW_READERS + 1)]
        assert all(reading.acquire(timeout=30) for _ in range(service.SLOW_READERS))
        assert search(api)["verdict"] == "copy"
        assert not any(own.done() for own in slow)
    assert {own.result()["verdict"] for own in slow} == {"copy"}


def test_a_running_server_sees_each_change(run, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    with serving(run) as api:
        assert get(api, "duplicates", where="id~x/")["total"] == 1
        pipeline.remove(run, "x/b.obj")
        assert get(api, "duplicates", where="id~x/")["total"] == 0
        pipeline.sync(run, write_shapes(tmp_path / "new", {"d.stl": part("crank")}))
        (tmp_path / "export.csv").write_text("Part,Material\nd,oak\n")
        pipeline.attach_attributes(run, tmp_path / "export.csv")
        assert [match["id"] for match in search(api, where="Material=oak")["matches"]] == ["d.stl"]
        assert requests.get(api + "shape", {"id": "x/b.obj"}).status_code == 404


def test_off_loopback_there_is_always_a_token():
    assert token_for(None, is_private=True) is None
    assert len({token_for(given, is_private=False) for given in (None, "", " ")} - {None}) == 3
    with pytest.raises(UserError, match="16 characters"):
        token_for("secret", is_private=False)


def test_a_token_guards_everything_but_health(run):
    with serving(run, TOKEN) as api:
        home = api.removesuffix("api/v1/")
        assert get(api, "health") == {"status": "ok"}
        for url in (home, home + "web/app.js", home + "api/map", api + "shapes", api + "openapi.json"):
            assert requests.get(url).status_code == 401
            assert requests.get(url, headers={"Authorization": f"Bearer {TOKEN}ü"}).status_code == 401
        assert requests.post(api + "search?name=a.stl", CRANK).status_code == 401
        assert requests.get(api + "shapes", headers={"Authorization": f"Bearer {TOKEN}"}).ok
        with requests.Session() as visitor:
            assert visitor.get(home, params={"token": "wrong"}).status_code == 401
            assert visitor.get(home, params={"token": TOKEN}).url == home
            assert visitor.get(api + "shapes").ok and TOKEN not in str(visitor.cookies)


def test_a_browser_signs_in_once_and_keeps_its_link(run, chromium):
    with serving(run, TOKEN) as api, chromium.new_context() as context:
        page, link = context.new_page(), api.removesuffix("api/v1/") + "#view=groups"
        page.goto(link)
        for token in ("wrong", TOKEN):
            page.get_by_label("Token").fill(token)
            with page.expect_navigation():
                page.get_by_role("button", name="Sign in").click()
        assert page.get_by_label("Token").count() == 0 and "view=groups" in page.url
        assert page.evaluate("fetch('api/v1/collection').then(answer => answer.json())")["shapes"] == 99
