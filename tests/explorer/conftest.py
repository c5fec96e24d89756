import os
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import trimesh
from playwright.sync_api import expect, sync_playwright

import pipeline
from pipeline.datasets.generated import randomly_posed
from pipeline.explorer.server import Explorer
from pipeline.geometry.types import Geometry
from pipeline.retrieval.adding import add
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.saved_pairs import Options
from tests.explorer.vault import MARKUP, find_duplicates, write_vault

expect.set_options(timeout=30_000)
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def markup():
    """A name that runs code if a page takes it for HTML."""
    return MARKUP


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
    def serve(run, token=None):
        explorer = Explorer(Collection.open(run), "127.0.0.1", 0, max_upload_mb=1, token=token)
        explorer.service.warm_ups.clear()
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
def new_page(chromium):
    """Opens a page as a new user. It fails a test that threw, ran a name as code, or asked another host."""
    pages, faults = [], []
    local = ("http://127.0.0.1:", "file:", "data:", "blob:")

    def new_page(width=1280, height=800, **options):
        pages.append(page := chromium.new_page(viewport={"width": width, "height": height}, **options))
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        return page

    yield new_page
    for page in pages:
        faults += [frame.url for frame in page.frames if frame.evaluate("window.ran")]
        page.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(scope="session")
def vault_run(tmp_path_factory):
    """A run of `vault.py`'s parts, with attributes and duplicates. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("vault")
    sheet = write_vault(folder / "parts")
    pipeline.prepare(folder / "parts", folder / "run/dataset", {"labels": "folders"})
    pipeline.train(folder / "run/dataset", folder / "run", {"epochs": 2, "clusters": 3}, track=False)
    pipeline.attach_attributes(folder / "run", sheet)
    find_duplicates(folder / "run", tolerance="0.1mm", mirrored=True, scaled=True)
    return folder / "run"


@pytest.fixture
def own_run(vault_run, tmp_path):
    return shutil.copytree(vault_run, tmp_path / "run")


@pytest.fixture
def own_source(vault_run):
    """The folder that the run was read from, for a test to change. It is put back afterwards."""
    source = vault_run.with_name("parts")
    kept = shutil.copytree(source, source.with_name("kept"))
    yield source
    shutil.rmtree(source)
    kept.rename(source)
