"""Finding a part to reuse, in Chromium."""

import re
import shutil

import numpy as np
import pytest
import trimesh
from playwright.sync_api import expect

from pipeline.explorer.workbench import UPLOADS_KEPT
from tests.explorer.pages import blue, drag, drop, drop_from_disk, look, orange
from tests.explorer.vault import BRACKETS, LENGTHS, MARKUP, bracket, screw, screw_id, stl


@pytest.fixture(scope="module")
def url(serving, vault_run):
    with serving(vault_run) as url:
        yield url


def row(page, id):
    return page.locator(f'#matches .row[title="{id}"]')


def test_a_dropped_part_gets_a_verdict_and_is_compared_without_losing_its_results(page, url):
    page.goto(f"{url}#view=duplicates")
    expect(page.locator("#set-title")).to_contain_text("copies")
    drop(page, MARKUP, stl(screw(21), 0))
    expect(page.locator("#verdict")).to_have_text("No copy, but you have parts of the same kind.")
    expect(row(page, screw_id(24)).locator("b")).to_have_text("M6x24")
    expect(row(page, screw_id(24))).to_contain_text(re.compile("28 × .* mm.*Brass"))

    row(page, screw_id(24)).click()
    expect(page.locator("#compare .summary")).to_contain_text("differ by up to 3 mm")
    expect(page.locator("#compared tr").first).to_have_text("Length25 mm28 mm (+3)")
    left, right = page.locator("#compare canvas").all()
    before = look(right)
    assert orange(before) > 100 and blue(before) == orange(look(left)) == 0
    drag(page, left)
    assert (np.abs(look(right) - before) > 30).mean() > 0.01
    page.click("#compare >> text=Overlaid")
    expect(right).to_be_hidden()
    assert orange(look(left)) > 100

    page.keyboard.press("j")
    expect(row(page, screw_id(24))).to_have_attribute("aria-current", "false")
    page.go_back()
    expect(page.locator("#compare")).to_be_hidden()
    expect(page.locator("#title")).to_have_text(MARKUP)
    expect(page.locator("#matches .row")).to_have_count(12)


def test_back_returns_from_a_search_by_a_match_to_the_dropped_file(page, url):
    page.goto(url)
    drop(page, "mine.stl", stl(bracket(), 9))
    expect(page.locator("#verdict")).to_have_text("You have this part: bracket.stl, and 2 more")
    expect(page.locator("#matches .verdict.copy")).to_have_count(3)
    row(page, BRACKETS[1]).click()
    expect(page.locator("#compare .summary")).to_contain_text("They are the same")
    page.click("#search-by-match")
    expect(page.locator("#title")).to_have_text("bracket.stl")
    page.go_back()
    expect(page.locator("#title")).to_have_text("mine.stl")
    expect(page.locator("#matches .verdict.copy")).to_have_count(3)


def test_results_are_filtered_and_extended_and_a_path_is_copied(page, url, vault_run):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{url}#shape={screw_id(10)}")
    page.click("#more")
    expect(page.locator("#matches .row")).to_have_count(32)
    expect(page.locator("#more")).to_be_hidden()
    expect(page.locator("#properties")).to_contain_text("MaterialSteel")
    page.click("#path >> text=Copy")
    assert page.evaluate("navigator.clipboard.readText()") == str(vault_run.with_name("parts") / screw_id(10))

    for condition in ("Material=brass", "length<29", "Colour=red"):
        page.fill("#where", condition)
        page.keyboard.press("Enter")
        if condition != "Colour=red":
            expect(page.locator("#filters")).to_contain_text(condition)
    expect(page.locator("#complaint")).to_contain_text("Nothing is called 'Colour'")
    expect(page.locator("#matches .row")).to_have_count(3)
    expect(page.locator("#verdict")).to_contain_text("No copy within the filter")
    page.click(".chip >> text=length")
    expect(page.locator("#matches .row")).to_have_count(6)


def test_a_file_is_read_in_another_unit_even_after_it_was_saved_again(page, url, tmp_path):
    (file := tmp_path / "inches.stl").write_bytes(stl(bracket().scale([1 / 25.4] * 3)))
    page.goto(url)
    drop_from_disk(page, file)
    expect(page.locator("#verdict")).to_contain_text("at another size (×25.4)")
    file.write_bytes(b"saved again")
    page.select_option("#units", "in")
    expect(page.locator("#verdict")).to_contain_text("You have this part")
    expect(page.locator("#facts")).to_contain_text("40 × 20 × 16 mm")

    # The server forgets the file once others have come, and the page sends it again.
    for _ in range(UPLOADS_KEPT):
        assert page.request.post(f"{url}api/uploads?name=a.stl", data=stl(screw(9))).ok
    page.check("#same-size")
    expect(page.locator("#matches .row")).to_have_count(3)


def test_a_file_that_states_its_unit_says_so(page, url):
    page.goto(url)
    drop(page, "box.glb", trimesh.creation.box().export(file_type="glb"))
    expect(page.locator("#path")).to_contain_text("states its unit: m")


def test_every_file_of_a_dropped_folder_gets_its_verdict(page, url, vault_run, tmp_path):
    folder = shutil.copytree(vault_run.with_name("parts") / "hooks", tmp_path / "order/hooks").parent
    (folder / "notes.pdf").write_text("no shape")
    (folder / "broken.stl").write_bytes(b"\x07" * 90)
    (tmp_path / "loose.stl").write_bytes(stl(bracket().mirror((1, 0, 0))))
    page.goto(url)
    drop_from_disk(page, folder, tmp_path / "loose.stl")
    expect(page.locator(".file-row")).to_contain_text(
        [
            re.compile("loose.stl.*mirror image"),
            "broken.stl: ",
            "have this part: left",
            "have this part: right",
        ]
    )
    page.locator(".file-row").first.click()
    expect(page.locator("#title")).to_have_text("loose.stl")
    (tmp_path / "empty").mkdir()
    drop_from_disk(page, tmp_path / "empty")
    expect(page.locator("#complaint")).to_contain_text("holds no shape files")


@pytest.mark.parametrize(("size", "cause"), [(90, "broken.stl: "), (2**20 + 1, "over the limit of 1 MB")])
def test_a_file_that_is_refused_says_why(page, url, size, cause):
    page.goto(url)
    page.set_input_files("#file", {"name": "broken.stl", "mimeType": "model/stl", "buffer": b"\x07" * size})
    expect(page.locator("#verdict")).to_contain_text(cause)


def test_names_are_found_by_words_and_paths_and_stay_text(page, url):
    page.goto(url)
    tiles = page.locator("#shapes .tile")
    page.fill("#find", "a2k SCREW")
    expect(tiles).to_have_count(len(LENGTHS))
    assert len(set(tiles.locator(".name").all_inner_texts())) == len(LENGTHS)
    page.fill("#find", '"Z:\\Vault\\old\\bracket.stl"')
    expect(tiles).to_have_count(1)
    expect(tiles).to_have_attribute("title", BRACKETS[1])
    page.fill("#find", "<img")
    expect(tiles.locator(".name")).to_have_text([MARKUP])
    tiles.click()
    expect(page.locator("#title")).to_have_text(MARKUP)
