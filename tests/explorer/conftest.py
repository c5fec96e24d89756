import os
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import trimesh
from playwright.sync_api import sync_playwright

from pipeline.datasets.generated import randomly_posed
from pipeline.explorer.server import Explorer
from pipeline.geometry.types import Geometry
from pipeline.retrieval.adding import add
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.saved_pairs import Options

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def markup():
    """A name that runs code if a page takes it for HTML."""
    return """"'><img src=x onerror=window.ran=1><!--<script>{{7}}ü.stl"""


@pytest.fixture(scope="session")
def explored_run(trained_run, tmp_path_factory, markup):
    """With added shapes (an oddly named one and its mirror image), and its duplicates found."""
    folder = tmp_path_factory.mktemp("explored")
    shutil.copytree(trained_run, folder / "run")
    (folder / "new").mkdir()
    rng = np.random.default_rng(0)
    stone = trimesh.convex.convex_hull(rng.normal(size=(30, 3)) * [20, 12, 7])
    for name, sign in ((markup, 1), ("mirrored.stl", -1)):
        posed = randomly_posed(Geometry(stone.vertices * [sign, 1, 1], stone.faces), rng)
        trimesh.Trimesh(posed.vertices, posed.faces).export(folder / "new" / name)
    add(folder / "run", folder / "new")
    collection = Collection.open(folder / "run")
    collection.save_duplicates(collection.find_duplicates(mirrored=True), Options(mirrored=True))
    return folder / "run"


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serve(run):
        explorer = Explorer(Collection.open(run), "127.0.0.1", 0, max_upload_mb=1)
        thread = threading.Thread(target=explorer.serve_forever)
        thread.start()
        try:
            yield explorer.url
        finally:
            explorer.should_exit = True
            thread.join()

    return serve


@pytest.fixture(scope="module")
def url(serving, explored_run):
    with serving(explored_run) as url:
        yield url


@pytest.fixture(scope="module")
def chromium():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if found is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=found, args=QUIET, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def page(chromium):
    """Fails a test whose page threw, ran a name as code, or asked another host for anything."""
    page, faults = chromium.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
    )
    local = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield page
    faults += [frame.url for frame in page.frames if frame.evaluate("window.ran")]
    page.close()
    assert faults == []
