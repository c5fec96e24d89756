"""`report.html`: one page that needs no other file. Every list in it is capped, and so is its size."""

import base64
import math
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pipeline.explorer import charts
from pipeline.explorer.overview import find_groups, map_data, shuffled_rows
from pipeline.explorer.pictures import stored_pictures
from pipeline.explorer.templates import WEB, shortened, templates
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.runs.layout import REPORT
from pipeline.runs.run import Run

SCRIPTS = ("dom.js", "dots.js", "map.js", "report.js")
PICTURES = 480  # roughly, in all
MAX_ACROSS = 6
PICTURE_SIDE = 112
MAX_GROUPS = 1000
MAX_ON_MAP = 20_000
MAX_REJECTED = 1000


def write_report(run: Run) -> None:
    table, metrics = run.table, run.metrics
    groups = find_groups(table, run.descriptors)
    across = min(math.ceil(PICTURES / len(groups)), MAX_ACROSS)
    lines = 2 if 2 * across * len(groups) <= PICTURES else 1
    galleries = [(group, group.examples(lines * across).tolist()) for group in groups[:MAX_GROUPS]]
    pictured = np.concatenate([rows for _, rows in galleries])
    others = shuffled_rows(len(table))
    on_map = np.concatenate([pictured, others[~np.isin(others, pictured)]])[:MAX_ON_MAP]
    names = [shortened(name) for name in table["id"].take(on_map).to_pylist()]
    rejected = run.dataset.rejected()
    with ThreadPoolExecutor(1) as beside:
        pictures = beside.submit(_pictures, run, np.sort(pictured))
        positions = map_data(table, run.descriptors, on_map)
    page = templates.get_template(REPORT).render(
        name=run.location.name,
        metrics=metrics,
        count=len(table),
        scores=charts.score_rows(metrics["scores"]),
        error_curves=charts.error_curves(metrics["scores"]),
        curves=charts.curves(metrics["epochs"]),
        map=positions | {"names": names},
        group_count=len(groups),
        galleries=galleries,
        across=across,
        names=dict(zip(pictured.tolist(), names)),
        pictures=pictures.result(),
        rejected=rejected[:MAX_REJECTED],
        rejected_count=len(rejected),
        seconds={phase: f"{seconds:,.1f}" for phase, seconds in metrics["seconds"].items()},
        # A report is passed around, and `tracking_uri` may hold a password.
        settings={
            key: value
            for key, value in metrics["settings"].items()
            if key != "tracking_uri" and value is not None
        },
        script=_script(),
    )
    (run.location / REPORT).write_bytes(page.encode())


def _pictures(run: Run, rows: np.ndarray) -> dict[int, str]:
    drawn = stored_pictures(GeometryStore(run), rows, PICTURE_SIDE)
    return {row: base64.b64encode(webp).decode() for row, webp in zip(rows.tolist(), drawn)}


def _script() -> str:
    """Joins the app's modules into one, since a single file has nowhere to import from."""
    return "".join(re.sub(r"(?m)^import .*\n", "", (WEB / name).read_text("utf-8")) for name in SCRIPTS)
