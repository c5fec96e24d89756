"""The manual's commands, links and worked example. Its Python and search examples run in other tests."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from pipeline.cli import app
from pipeline.config import Settings
from pipeline.workflows.sweep.grid import trials_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_commands_take_the_options_and_settings_that_the_manual_gives_them(monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = [line for page in PAGES for line in re.findall(r"^shapecluster (.*)", page.read_text(), re.M)]
    assert len(lines) > 20
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        given = typer.main.get_command(app).commands[name].make_context(name, words).params
        config = given.get("config") and Path(given["config"])
        (trials_of if name == "sweep" else Settings.load)(config, given.get("overrides") or ())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
