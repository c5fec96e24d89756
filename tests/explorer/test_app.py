"""The map, the groups and the lists. The three jobs have files of their own."""

import re
import shutil

import numpy as np
import pyarrow as pa
from playwright.sync_api import expect

import pipeline
from pipeline.retrieval.collection import Collection
from pipeline.runs.run import Run, write_descriptors
from tests.explorer.pages import drag, fits_across, look, orange
from tests.explorer.vault import BRACKETS, screw, screw_id, stl


def dots(page):
    """Marks the map's coloured pixels, below its buttons and to the right of its key."""
    return np.ptp(look(page.locator("#map canvas")), axis=2)[50:, 260:] > 60


def open_map(page, address):
    page.goto(address)
    expect(page.locator("#laying-out")).to_have_count(0)


def test_a_click_on_the_map_shows_the_shape_and_those_like_it(page, url):
    open_map(page, f"{url}#pictures=off")
    canvas = page.locator("#map canvas")
    y, x = np.argwhere(dots(page))[-1] + [50, 260]
    canvas.hover(position={"x": int(x), "y": int(y)})
    id = page.locator(".tooltip strong").text_content()
    canvas.click(position={"x": int(x), "y": int(y)})
    expect(page.locator("#path")).to_contain_text(id)
    expect(page.locator("#matches .row")).to_have_count(12)
    assert page.evaluate("new URLSearchParams(location.hash.slice(1)).get('shape')") == id


def test_the_address_keeps_zoom_pan_and_colouring(new_page, url):
    open_map(page := new_page(), url)
    page.uncheck("[name=pictures]")
    page.select_option("[name=colour]", "label")
    whole = dots(page)
    page.click("[name=closer]")
    expect(page).to_have_url(re.compile("at=50000_50000_2"))
    drag(page, page.locator("#map canvas"))
    expect(page).not_to_have_url(re.compile("at=50000_50000"))
    page.mouse.move(0, 0)
    moved = dots(page)
    assert (moved & whole).sum() < 0.5 * whole.sum()

    open_map(other := new_page(), page.url)
    expect(other.locator("[name=colour]")).to_have_value("label")
    assert (dots(other) & moved).sum() > 0.8 * moved.sum() > 0
    other.click("[name=whole]")
    assert (dots(other) == whole).all()


def test_the_key_names_any_number_of_labels_and_shows_one_alone(page, serving, trained_run, tmp_path):
    run = Run.open(shutil.copytree(trained_run, tmp_path / "run"))
    labels = pa.array([f"class {row // 2:02}" for row in range(len(run.table))])
    write_descriptors(run.location, run.table.set_column(2, "label", labels), run.descriptors)
    with serving(run.location) as url:
        open_map(page, f"{url}#colour=label&pictures=off")
        expect(page.locator(".legend button")).to_have_count(48)
        before = dots(page).sum()
        page.get_by_role("button", name="class 47").click()
        expect(page).to_have_url(re.compile("only=47"))
        assert dots(page).sum() < before / 8


def test_a_long_list_grows_as_it_is_scrolled_and_a_late_answer_is_dropped(page, url):
    late = []
    page.route("**/api/named?name=bolt", lambda route: late.append(route))
    with page.expect_request("**/api/named?name=bolt"):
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


def test_groups_show_subgroups_and_outliers_and_keep_their_names(new_page, serving, own_run):
    collection = Collection.open(own_run)
    groups = collection.groups(2, 2)
    is_outlier = np.array(groups["id"].to_pylist()) == "wedges/small.stl"
    collection.save_groups(groups.set_column(groups.column_names.index("outlier"), "outlier", [is_outlier]))
    group = groups["group"][collection.row_of(screw_id(20))].as_py()
    sizes = np.bincount(groups["subgroup"].to_numpy()[groups["group"].to_numpy() == group])
    with serving(own_run) as url:
        (page := new_page()).goto(f"{url}#view=groups")
        page.click("text=1 outlier >> nth=0")
        expect(page.locator("#shapes .tile")).to_have_attribute("title", "wedges/small.stl")

        page.goto(f"{url}#view=groups&group={group}")
        page.click("text=Subgroup 1")
        expect(page.locator("#shapes .tile")).to_have_count(int(sizes[1]))
        page.get_by_label("The group's name").fill("<b>Fasteners")
        with page.expect_response("**/api/names*"):
            page.keyboard.press("Enter")

        (other := new_page()).goto(f"{url}#view=groups")
        expect(other.locator(".gallery h3", has_text="<b>Fasteners")).to_have_count(1)


def test_an_open_page_follows_a_sync_and_its_links_hold(page, serving, own_run, own_source):
    with serving(own_run) as url:
        page.goto(f"{url}#name=screw&shape={screw_id(20)}")
        expect(page.locator("#shapes .tile")).to_have_count(14)
        expect(page.locator("#verdict")).to_contain_text("No copy")

        (own_source / BRACKETS[0]).unlink()
        (own_source / screw_id(10)).unlink()
        for name in ("again", "once more"):
            (own_source / f"screws/{name}.stl").write_bytes(stl(screw(20), len(name)))
        pipeline.sync(own_run, own_source)
        expect(page.locator("#shapes .tile")).to_have_count(15)
        expect(page.locator("#verdict")).to_contain_text("This part has a copy")
        expect(page.locator("#path")).to_contain_text(screw_id(20))

        page.goto(f"{url}#shape={BRACKETS[0]}")
        expect(page.locator("#verdict")).to_contain_text("no shape with the id")


def test_a_browser_signs_in_with_the_token_and_lands_on_its_link(page, serving, vault_run):
    with serving(vault_run, token := "a token of some length") as url:
        page.goto(f"{url}#shape={BRACKETS[0]}")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_contain_text("This part has a copy")
        assert page.locator("#matches img").first.evaluate("image => image.decode().then(() => image.width)")


def test_every_view_fits_a_phone(new_page, serving, vault_run):
    page = new_page(375, 700)
    with serving(vault_run) as url:
        for address, shown in {
            "view=groups": ".gallery",
            "name=screw&where=Material=Steel": "#shapes .tile",
            f"shape={screw_id(20)}": "#matches .row",
            f"shape={screw_id(20)}&with={screw_id(22)}": "#compared tr",
            "view=duplicates": "#sets .row",
            f"view=duplicates&kind=copy&first={BRACKETS[0]}": ".member .keep",
            "view=classify": ".label-card input",
        }.items():
            page.goto(f"{url}#{address}")
            page.locator(shown).first.click(trial=True)
            assert fits_across(page), address


def test_a_pair_is_shown_in_colour_and_chosen_by_name(page, serving, matching_run):
    with serving(matching_run) as url:
        page.goto(f"{url}#view=match&a=test/pose6.off")
        expect(page.locator("#match-note")).to_contain_text("with confidence")
        for canvas in page.locator("#match canvas").all():
            assert np.count_nonzero(np.ptp(look(canvas), axis=2) > 80) > 2000
        second = page.get_by_label("The second shape")
        second.fill("pose3")
        second.press("Enter")
        expect(second).to_have_attribute("placeholder", "train/pose3.off")
        expect(page.get_by_label("The first shape")).to_have_attribute("placeholder", "test/pose6.off")
