import shutil
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect

import pipeline
from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.generated import write_catalogue
from pipeline.explorer import report
from pipeline.explorer.overview import Overview
from pipeline.explorer.report import write_report
from pipeline.retrieval.collection import Collection
from pipeline.runs.run import Run
from pipeline.runs.score_names import SCORE_NAMES, format_score
from tests.explorer.pages import fits_across


@pytest.fixture
def run(trained_run, tmp_path):
    return Run.open(shutil.copytree(trained_run, tmp_path / "run"))


def html_of(run):
    write_report(run)
    return (run.location / "report.html").read_bytes().decode()


def in_sandbox(page, html):
    """As the MLflow UI shows an artifact."""
    page.set_content('<iframe sandbox="allow-scripts" width="1200" height="780"></iframe>')
    page.evaluate(
        """html => {
            const blob = new Blob([html], { type: "text/html" });
            document.querySelector("iframe").src = URL.createObjectURL(blob);
        }""",
        html,
    )
    return page.frame_locator("iframe")


def test_the_report_works_in_a_sandboxed_frame_and_names_stay_text(page, run, markup):
    names = [f"</script>{row}{markup}" for row in range(len(run.table))]
    run.table = run.table.set_column(0, "id", pa.array(names)).set_column(2, "label", pa.array(names))
    run.metrics["warnings"] = [markup]
    frame = in_sandbox(page, html_of(run))

    expect(frame.locator(".notice")).to_have_text(markup)
    expect(frame.locator(".gallery")).to_have_count(len(run.table["cluster"].unique()))
    expect(frame.locator("#curves figure")).to_have_count(8)
    for name, values in run.metrics["scores"].items():
        cells = frame.get_by_role("row").filter(has=frame.get_by_text(SCORE_NAMES[name], exact=True))
        expect(cells.locator(".number").first).to_have_text(format_score(name, values["trained"]))
        expect(cells.locator(".number").nth(1)).to_have_text(format_score(name, values["untrained"]))
    assert frame.locator(".strip img").evaluate_all("images => images.every((image) => image.naturalWidth)")

    canvas = frame.locator("#map canvas")
    canvas.scroll_into_view_if_needed()
    dot = canvas.evaluate(
        """canvas => {
            const image = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            const at = new Int32Array(image.data.buffer).findLastIndex((pixel) => pixel !== -1);
            return { x: at % canvas.width, y: at / canvas.width - 3 };
        }"""
    )
    canvas.hover(position=dot)
    expect(frame.locator(".tooltip strong")).to_contain_text(markup)
    group = frame.locator(".tooltip > span").text_content()
    canvas.click(position=dot)
    expect(frame.locator(".gallery:focus h3")).to_have_text(group)


def test_the_report_opens_with_what_was_found_and_says_when_it_is_out_of_date(page, own_run, own_source):
    shutil.copy(own_source / "hooks/left.stl", own_source / "hooks/left again.stl")
    pipeline.sync(own_run, own_source)
    page.goto((own_run / "report.html").as_uri())
    expect(page.locator("#outdated")).to_be_in_viewport()

    write_report(Run.open(own_run))
    page.reload()
    expect(page.locator("#outdated")).to_have_count(0)
    expect(page.locator(".top")).to_contain_text(f"parts. Written on {date.today().day} ")
    expect(page.locator("#findings")).to_contain_text("34 shapes were read and sorted by likeness into")
    expect(page.locator("#findings")).to_contain_text("4 of them are copies of another part.")
    figures = dict(zip(*(page.locator(f".figures {part}").all_inner_texts() for part in ("dt", "dd"))))
    figures = {title.partition("\n")[0]: number for title, number in figures.items()}
    assert (figures["Identical shapes"], figures["Rejected files"]) == ("1", "1") and "Outliers" in figures
    headings = page.locator("h2").all_inner_texts()
    assert headings[0] == "Groups" and headings.index("Rejected files") < headings.index("Scores")


def test_a_phone_scrolls_past_the_map_and_print_shows_every_rejected_file(new_page, run, monkeypatch):
    monkeypatch.setattr(
        Collection, "rejected", lambda _: [(f"{number}.stl", "empty") for number in range(80)]
    )
    write_report(run)
    page = new_page(375, 700, has_touch=True, is_mobile=True)
    page.goto(f"file://{run.location}/report.html")
    assert fits_across(page)
    page.locator("#map").evaluate("map => map.scrollIntoView()")
    before, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for step, y in (("touchStart", 300), ("touchMove", 250), ("touchMove", 180), ("touchMove", 100)):
        touch.send("Input.dispatchTouchEvent", {"type": step, "touchPoints": [{"x": 180, "y": y}]})
    page.wait_for_function("before => scrollY > before + 100", arg=before)

    page.set_viewport_size({"width": 800, "height": 700})
    is_cut = "list => list.scrollHeight > list.clientHeight"
    assert page.locator(".rejected").evaluate(is_cut)
    page.emulate_media(media="print")
    assert not page.locator(".rejected").evaluate(is_cut)


def test_a_data_set_without_meshes_gets_pictures_and_its_rejected_files_are_listed(run, tmp_path):
    write_catalogue(tmp_path / "source", len(run.table))
    (tmp_path / "source" / "bolt" / "<b>broken.stl").write_bytes(b"\x07" * 90)
    build_dataset(tmp_path / "source", tmp_path / "clouds", Settings(meshes=False))
    dataset = Dataset.open(tmp_path / "clouds")
    moved = {"dataset": [str(dataset.location)], "fingerprint": dataset.fingerprint}
    run.record.model_copy(update=moved).write(run.location)
    html = html_of(Run.open(run.location))
    assert "bolt/&lt;b&gt;broken.stl" in html
    assert html.count("data:image/webp") >= len(run.table["cluster"].unique())


def test_a_password_in_the_tracking_uri_stays_out(run):
    run.metrics["settings"]["tracking_uri"] = "postgresql://me:secret@localhost/runs"
    assert "secret" not in html_of(run)


def test_the_size_is_bounded_whatever_the_run(run, monkeypatch):
    """Every cap is reached, by the names that escape worst. A real picture is half this size."""
    count, name = 30_000, "<" * 500
    run.descriptors = np.resize(run.descriptors, (count, run.descriptors.shape[1]))
    labels = [f"{name}{row}" for row in range(count)]
    run.table = pa.table({"id": [name] * count, "cluster": np.arange(count) % 5000, "label": labels})
    run.metrics["epochs"] *= 5000
    monkeypatch.setattr(Collection, "rejected", lambda _: [(name, name * 9)] * count)
    monkeypatch.setattr(Collection, "table", run.table.append_column("hash", run.table["label"]))
    monkeypatch.setattr(Collection, "keys", np.arange(count))
    monkeypatch.setattr(Overview, "is_outlier", np.ones(count, bool))
    monkeypatch.setattr(
        report, "embedded_pictures", lambda store, rows, side: dict.fromkeys(rows.tolist(), "A" * 10_000)
    )
    assert len(html_of(run).encode()) < 30e6


def test_added_shapes_are_pictured_too(explored_run, tmp_path):
    run = Run.open(shutil.copytree(explored_run, tmp_path / "run"))
    run.table = run.table.set_column(1, "cluster", pa.array(np.arange(len(run.table)) // len(run.dataset)))
    assert 'title="mirrored.stl"' in html_of(run)
