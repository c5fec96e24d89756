import shutil

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

import pipeline
from benchmarks.planted import mesh_of
from pipeline.geometry.cutting import within_balls
from pipeline.geometry.triangles import face_areas
from pipeline.geometry.types import Geometry
from tests.explorer.pages import drop, fits_across, look, orange
from tests.machined import bracket, flanged_pipe, joined, screw, shifted


@pytest.fixture(scope="module")
def shop(trained_run, serving, markup, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inside")
    (folder / "shop").mkdir()
    mount = joined(bracket(), shifted(screw(), -15, 6, 2.6), shifted(screw(), 5, 0, 30))
    for name, shape in {"screw.stl": screw(), "bracket.stl": bracket(), markup: mount}.items():
        mesh_of(shape).export(folder / "shop" / name)
    pipeline.add(shutil.copytree(trained_run, folder / "run"), folder / "shop")
    with serving(folder / "run") as url:
        yield url.rstrip("/")


def test_a_ball_cuts_a_disc_out_of_a_wide_face():
    square = Geometry(
        np.array([[0, 0, 0], [9, 0, 0], [9, 9, 0], [0, 9, 0.0]]), np.array([[0, 1, 2], [0, 2, 3]])
    )
    disc = within_balls(square, np.array([[4, 5, 0, 2.0]]))
    assert 0.9 < face_areas(disc.vertices, disc.faces).sum() / (4 * np.pi) < 1


def test_a_part_is_highlighted_in_the_assembly_that_holds_it(page, shop, markup):
    page.goto(f"{shop}/#shape=screw.stl")
    page.get_by_role("link", name="Search inside").click()
    expect(page.locator("#inside-summary")).to_have_text("Found this part in 1 shape.")
    expect(page.locator("#holder-caption")).to_contain_text("2 times")
    expect(page.locator("#holder-caption strong")).to_have_text(markup)
    pixels = look(page.locator("#holder-view"))
    assert 0 < orange(pixels) < np.count_nonzero(pixels[..., 2] - pixels[..., 0] > 20)


def test_a_picked_piece_is_searched_for_and_a_flat_one_is_called_plain(page, shop):
    page.goto(f"{shop}/#view=inside&shape=bracket.stl")
    expect(page.locator("#holder-caption")).to_contain_text("as a body")
    pixels = look(page.locator("#piece-view"))
    assert orange(pixels) == 0
    steel = np.argwhere(pixels[..., 2] - pixels[..., 0] > 20)
    y, x = steel[len(steel) * 3 // 4 :].mean(axis=0).tolist()  # The middle of the base's near side.
    page.locator("#patch-size").fill("0")
    page.locator("#piece-view canvas").click(position={"x": x, "y": y})
    expect(page.locator("#holder-caption")).to_contain_text("100% covered")
    expect(page.locator("#piece-caption")).to_contain_text("Click to add")
    assert orange(look(page.locator("#piece-view"))) > 1000 < orange(look(page.locator("#holder-view")))
    page.locator("#patch-size").fill("-1.7")
    expect(page.locator("#inside-summary")).to_contain_text("too plain")
    page.get_by_role("button", name="Whole part").click()
    expect(page.locator("#inside-summary")).to_have_text("Found this part in 1 shape.")


def test_a_dropped_file_is_searched_for(page, shop):
    page.goto(f"{shop}/#view=inside&shape=bracket.stl")
    drop(page, "pipe.stl", mesh_of(flanged_pipe()).export(file_type="stl"))
    expect(page.locator("#piece-caption strong")).to_have_text("pipe.stl")
    expect(page.locator("#inside-summary")).to_contain_text("No other shape holds")
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits_across(page)


@pytest.mark.parametrize("pick", ["1,2", "a,b,c,d", "nan,0,0,1", "0,0,0,1e-9", "3,3,3,0.1"])
def test_a_pick_that_is_no_piece_is_refused(shop, pick):
    answer = requests.get(f"{shop}/api/inside/holders", params={"id": "screw.stl", "pick": pick})
    assert answer.status_code == 422 and "piece" in answer.json()["detail"]
