"""Classifying by pictures, in Chromium."""

import csv

from playwright.sync_api import expect

from tests.explorer.pages import download
from tests.explorer.vault import MARKUP, screw_id


def card(page, id):
    return page.locator(".label-card").filter(has=page.locator(f'[title="{id}"]'))


def classes(file):
    with file.open(newline="", encoding="utf-8") as text:
        return {row["id"]: row for row in csv.DictReader(text)}


def test_label_see_the_result_correct_the_least_sure_and_again(page, serving, own_run):
    with serving(own_run) as url:
        page.goto(f"{url}#view=classify")
        cards = page.locator(".label-card")
        expect(cards).to_have_count(24)
        for folder, label in (("screws", "Screw"), ("washers", MARKUP)):
            cards.filter(has=page.locator(f'[title^="{folder}/"]')).first.locator("input").fill(label)
            page.keyboard.press("Enter")
        expect(page.locator("#class-summary")).to_contain_text("2 labels in 2 classes")
        expect(page.locator("#classes .row")).to_contain_text([MARKUP, "Screw"])
        assert classes(own_run / "classes.csv")["wedges/small.stl"]["status"] == "unlike"

        page.click("#piles >> text=Least sure")
        expect(cards).to_have_count(31)
        card(page, "wedges/small.stl").locator("input").fill("Wedge")
        page.keyboard.press("Enter")
        page.click("#again")
        expect(cards).to_have_count(30)
        expect(card(page, "wedges/large.stl").locator("input")).to_have_attribute("placeholder", "Wedge")
        card(page, "wedges/large.stl").get_by_text("Accept").click()
        expect(page.locator("#class-summary")).to_contain_text("4 labels in 3 classes")

        found = classes(download(page, "#classes-csv"))
        assert found == classes(own_run / "classes.csv") and len(found) == 33
        assert {found[screw_id(length)]["label"] for length in (10, 20, 36)} == {"Screw"}

        page.click("#piles >> text=/^Labelled/")
        expect(cards).to_have_count(4)
        card(page, "wedges/large.stl").locator("input").fill("")
        page.keyboard.press("Enter")
        expect(page.locator("#class-summary")).to_contain_text("3 labels in 3 classes")
        page.click("#views >> text=Map")
        page.select_option("[name=colour]", "class")
        expect(page.locator(".legend button")).to_have_count(3)
