"""Reviewing sets of duplicates, in Chromium."""

import csv
import re

import pytest
from playwright.sync_api import expect

import pipeline
from tests.explorer.pages import blue, download, look, orange
from tests.explorer.vault import BRACKETS, MARKUP, bracket, find_duplicates, stl


@pytest.fixture
def url(serving, own_run):
    with serving(own_run) as url:
        yield f"{url}#view=duplicates"


def opened(page, url, name):
    page.goto(url)
    page.locator("#review .author input").fill(name)
    page.keyboard.press("Enter")
    return page


def member(page, id):
    return page.locator(f'.member[title="{id}"]')


def exported(page):
    with download(page, "#export-csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_kind_is_apart_and_says_where_and_by_how_much(page, url):
    page.goto(url)
    expect(page.locator("#kinds strong")).to_have_text(["2", "1", "1", "1"])
    expect(page.locator("#sets .row").first).to_contain_text(re.compile("3 parts" + "".join(BRACKETS)))
    expect(page.locator("#sets .row").last).to_contain_text(MARKUP)
    summary = page.locator("#review .summary")
    expect(summary).to_contain_text("They are the same")

    page.click("#kinds >> text=Near")
    expect(summary).to_contain_text(re.compile(r"differ by up to 0\.0[4-8]"))
    page.click("#kinds >> text=Mirrored")
    expect(summary).to_contain_text("mirror image. They differ")
    left, right = map(look, page.locator("#review canvas").all())
    assert blue(left) > 100 < orange(right)
    page.click("#kinds >> text=Other sizes")
    expect(summary).to_contain_text("scaled ×2, they are the same")
    page.uncheck("#review [name=fitted]")
    expect(summary).to_contain_text("They differ")


def test_sets_are_filtered_and_sorted(page, url):
    page.goto(url)
    rows = page.locator("#sets .row")
    page.select_option("#set-sort", "size")
    expect(rows).to_contain_text(["plate", "bracket"])
    page.fill("#set-text", "spare")
    expect(rows).to_contain_text(["bracket"])
    expect(rows).to_have_count(1)
    page.goto(f"{url}&where=length>45")
    expect(page.locator("#kinds strong")).to_have_text(["1", "0", "1", "1"])


def test_sets_are_decided_by_keyboard_and_exported(page, new_page, url):
    opened(page, f"{url}&status=open", "=Ann")
    for key in ["ArrowRight", "x", "2", "j", "x"]:
        page.keyboard.press(key)
    expect(page.locator("#progress")).to_have_text("2 of 2 sets decided")
    expect(page.locator("#sets .row")).to_have_count(0)
    page.keyboard.press("u")
    expect(page.locator("#sets .row")).to_have_count(1)

    page.select_option("#set-status", "all")
    expect(page.locator("#sets .row")).to_have_count(2)
    rows = exported(page)
    assert [(row["id"], row["decision"], row["use_instead"]) for row in rows[:3]] == [
        (BRACKETS[1], "keep", ""),
        (BRACKETS[0], "replace", BRACKETS[1]),
        (BRACKETS[2], "not the same", ""),
    ]
    assert (rows[0]["decided_by"], rows[0]["Material"], float(rows[0]["length"])) == ("'=Ann", "Brass", 40)
    assert [row["decision"] for row in rows[3:]] == ["undecided"] * 8

    file = download(page, "#export-html")
    (sheet := new_page()).goto(file.rename(file.with_suffix(".html")).as_uri())
    expect(sheet.locator(".figures dd")).to_have_text(["33", "5", "1", "1"])
    expect(sheet.locator(".set tr").first).to_contain_text(
        re.compile(r"Keep\s+old/.*Brass.*40 × 20 × 16 mm", re.S)
    )
    assert (
        sheet.locator("img").evaluate_all("images => images.filter((image) => image.naturalWidth).length")
        == 8
    )


def test_two_people_cannot_overwrite_each_other(new_page, serving, own_run, url):
    ann = opened(new_page(), url, "Ann")
    with serving(own_run) as second_server:
        bob = new_page()
        bob.route(
            "**/api/stamps*", lambda route: route.abort()
        )  # His page has not yet heard of her decision.
        opened(bob, f"{second_server}#view=duplicates", "Bob")
        member(ann, BRACKETS[0]).get_by_text("Keep this one").click()
        expect(ann.locator("#history")).to_contain_text("Ann")

        member(bob, BRACKETS[2]).get_by_text("Keep this one").click()
        expect(bob.locator("#complaint")).to_contain_text(
            "nothing was recorded. The latest decision on it is Ann's"
        )
        expect(member(bob, BRACKETS[0])).to_have_attribute("data-fate", "keep")

        for answer in ("dismiss", "accept"):
            expect(bob.locator("#history li")).to_have_count(1)
            bob.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
            member(bob, BRACKETS[2]).get_by_text("Keep this one").click()
        expect(ann.locator("#history li")).to_contain_text(["Bob", "Ann"])
        expect(member(ann, BRACKETS[2])).to_have_attribute("data-fate", "keep")


def test_the_open_set_is_not_swapped_when_another_person_decides_it(new_page, url):
    ann, bob = (opened(new_page(), f"{url}&status=open", name) for name in ("Ann", "Bob"))
    expect(bob.locator("#set-title")).to_have_text("3 true copies")
    member(ann, BRACKETS[0]).get_by_text("Keep this one").click()
    expect(bob.locator("#sets .row")).to_have_count(1)
    expect(bob.locator("#set-title")).to_have_text("3 true copiesDecided")


def test_a_decision_outlives_reruns_and_renames_but_not_a_revision(page, url, own_run, own_source):
    opened(page, url, "Ann").keyboard.press("2")
    expect(page.locator("#set-title")).to_contain_text("Decided")

    find_duplicates(own_run)
    (own_source / BRACKETS[1]).rename(own_source / "old/renamed.stl")
    pipeline.sync(own_run, own_source)
    expect(page.locator("#kinds strong")).to_have_text(["2", "0", "0", "0"])
    expect(member(page, "old/renamed.stl")).to_have_attribute("data-fate", "keep")
    expect(page.locator("#set-title")).to_contain_text("Decided")

    (own_source / "old/renamed.stl").write_bytes(stl(bracket(41)))
    pipeline.sync(own_run, own_source)
    expect(page.locator("#set-title")).to_have_text("2 true copiesChanged since")
    assert {row["decision"] for row in exported(page)} == {"review again", "undecided"}


def test_a_row_of_an_earlier_search_opens_its_own_set_or_none(page, url, own_run):
    page.route("**/api/stamps*", lambda route: route.abort())
    page.goto(f"{url}&kind=mirrored")
    expect(page.locator("#set-title")).to_have_text("2 mirror images")
    find_duplicates(own_run)
    page.click("#sets .row")
    expect(page.locator("#no-set")).to_be_visible()
    expect(page.locator("#review")).to_be_hidden()
    page.unroute("**/api/stamps*")
    expect(page.locator("#sets code")).to_contain_text("--mirrored")


def test_the_tab_names_the_command_that_fills_it(page, serving, trained_run):
    with serving(trained_run) as url:
        page.goto(f"{url}#view=duplicates")
        expect(page.locator("#not-searched")).to_be_visible()
        expect(page.locator("#not-searched code")).to_contain_text(f"shapecluster duplicates {trained_run}")
