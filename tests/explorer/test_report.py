import shutil

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.generated import write_catalogue
from pipeline.explorer import report
from pipeline.explorer.report import write_report
from pipeline.runs.run import Run
from pipeline.runs.score_names import SCORE_NAMES, format_score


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
    monkeypatch.setattr(run.dataset, "rejected", lambda: [(name, name * 9)] * count)
    monkeypatch.setattr(report, "_pictures", lambda run, rows: dict.fromkeys(rows.tolist(), "A" * 10_000))
    assert len(html_of(run).encode()) < 30e6


def test_added_shapes_are_pictured_too(explored_run, tmp_path):
    run = Run.open(shutil.copytree(explored_run, tmp_path / "run"))
    run.table = run.table.set_column(1, "cluster", pa.array(np.arange(len(run.table)) // len(run.dataset)))
    assert 'title="mirrored.stl"' in html_of(run)
