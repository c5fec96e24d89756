import base64
import io

import numpy as np
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import expect

from pipeline.datasets.generated import randomly_posed
from pipeline.retrieval.collection import Collection

expect.set_options(timeout=30_000)


def look(locator):
    return np.array(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def orange(pixels):
    return np.count_nonzero(pixels[..., 0] - pixels[..., 2] > 100)


def drag(page, locator):
    locator.hover()
    page.mouse.down()
    page.mouse.move(locator.bounding_box()["x"] + 20, 300, steps=2)
    page.mouse.up()


def drop(page, name, data):
    page.evaluate(
        """([name, data]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        [name, base64.b64encode(data).decode()],
    )


def test_a_click_on_the_map_shows_the_shape_and_those_like_it(page, url):
    page.goto(url)
    expect(page.locator("#laying-out")).to_have_count(0)
    canvas = page.locator("#map canvas")
    page.uncheck("[name=pictures]")
    y, x = np.argwhere(np.ptp(look(canvas), axis=2)[50:] > 60)[-1] + [50, 0]
    canvas.hover(position={"x": int(x), "y": int(y)})
    name = page.locator(".tooltip strong").text_content()
    canvas.click(position={"x": int(x), "y": int(y)})
    expect(page.locator("#subject")).to_contain_text(name)
    expect(page.locator("#matches .tile")).to_have_count(12)

    best = page.locator("#matches .tile").first
    other = best.get_attribute("title")
    best.click()
    expect(page.locator("#title")).to_have_text(other.rpartition("/")[2])
    page.go_back()
    expect(page.locator("#title")).to_have_text(name.rpartition("/")[2])


def test_the_map_zooms_and_fits_again(page, url):
    page.goto(url)
    expect(page.locator("#laying-out")).to_have_count(0)
    page.uncheck("[name=pictures]")

    def dots():
        return np.ptp(look(page.locator("#map canvas")), axis=2)[50:] > 60

    whole = dots()
    page.click("[name=closer]")
    assert (dots() & whole).sum() < 0.5 * whole.sum()
    page.click("[name=whole]")
    assert (dots() == whole).all()


def test_a_long_list_grows_as_it_is_scrolled_and_a_late_answer_is_dropped(page, url):
    late = []
    page.route("**/api/shapes?name=bolt", lambda route: late.append(route))
    with page.expect_request("**/api/shapes?name=bolt"):
        page.goto(f"{url}#name=bolt")
    page.fill("#find", ".stl")
    tiles = page.locator("#shapes .tile")
    tiles.nth(59).scroll_into_view_if_needed()
    with page.expect_request_finished(lambda request: request.url.endswith("name=bolt")):
        late[0].continue_()
    page.wait_for_timeout(200)
    expect(tiles).to_have_count(98)
    expect(page.locator("#shapes h2")).to_contain_text(".stl")


def test_the_view_turns_and_marks_critical_points(page, url):
    page.goto(f"{url}#view=groups")
    page.locator(".gallery").first.click()
    page.locator("#shapes .tile").first.click()
    expect(page.locator("#facts")).to_contain_text("mm")
    view = page.locator("#view canvas")
    before = look(view)
    drag(page, view)
    assert (np.abs(look(view) - before) > 30).mean() > 0.02
    page.check("#critical")
    expect(page.locator("#critical-note")).to_contain_text("points")
    assert orange(before) == 0 < orange(look(view))
    assert page.locator("#shapes img").first.evaluate(
        "image => image.decode().then(() => image.naturalWidth)"
    )


def test_a_dropped_copy_finds_its_original(page, url, explored_run, markup):
    collection = Collection.open(explored_run)
    copy = randomly_posed(collection.surface(40), np.random.default_rng(0))
    page.goto(f"{url}#view=duplicates")
    expect(page.locator("#pair-count")).to_contain_text("pairs")
    drop(page, markup, trimesh.Trimesh(copy.vertices, copy.faces).export(file_type="stl"))
    expect(page.locator("#matches .tile").first).to_have_attribute(
        "title", collection.table["id"][40].as_py()
    )
    expect(page.locator("#title")).to_have_text(markup)
    expect(page.locator("#verdict")).to_contain_text("at another size")
    expect(page.locator("#matches .verdict").first).to_contain_text("resized ×")
    page.check("#same-size")  # The copy has a radius of 1 mm.
    expect(page.locator("#verdict")).to_contain_text("No other shape")


@pytest.mark.parametrize(("size", "cause"), [(90, "broken.stl: "), (2**20 + 1, "over the limit of 1 MB")])
def test_a_file_that_is_refused_says_why(page, url, size, cause):
    page.goto(url)
    page.set_input_files("#file", {"name": "broken.stl", "mimeType": "model/stl", "buffer": b"\x07" * size})
    expect(page.locator("#verdict")).to_contain_text(cause)


def test_names_stay_text_and_duplicates_turn_together(page, url, markup):
    page.goto(url)
    page.fill("#find", "<img")
    expect(page.locator("#shapes .tile")).to_have_text([markup])
    page.click("#shapes .tile")
    expect(page.locator("#title")).to_have_text(markup)
    page.click("nav >> text=Duplicates")
    page.locator(".pair-row", has_text="mirrored").click()
    expect(page.locator("#pair-title")).to_have_text("A mirror image")
    expect(page.locator("#pair strong")).to_have_text([markup, "mirrored.stl"])
    left, right = page.locator("#pair canvas").all()
    before = look(right)
    drag(page, left)
    assert (np.abs(look(right) - before) > 30).mean() > 0.02


def test_the_duplicates_tab_names_the_command_that_fills_it(page, serving, trained_run):
    with serving(trained_run) as url:
        page.goto(f"{url}#view=duplicates")
        expect(page.locator("#not-searched")).to_be_visible()
        expect(page.locator("#not-searched code")).to_have_text(f"shapecluster duplicates {trained_run}")
        expect(page.locator("#laying-out")).to_have_count(0)


def test_a_pair_is_shown_in_colour_and_chosen_by_name(page, serving, matching_run):
    with serving(matching_run) as url:
        page.goto(f"{url}#view=match&a=2")
        expect(page.locator("#match-note")).to_contain_text("with confidence")
        for canvas in page.locator("#match canvas").all():
            assert np.count_nonzero(np.ptp(look(canvas), axis=2) > 80) > 2000
        second = page.get_by_label("The second shape")
        second.fill("pose3")
        second.press("Enter")
        expect(second).to_have_attribute("placeholder", "train/pose3.off")
        expect(page.get_by_label("The first shape")).to_have_attribute("placeholder", "test/pose6.off")
