"""`report.html`: one page that needs no other file. Every list in it is capped, and so is its size."""

import math
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np

from pipeline.explorer import charts
from pipeline.explorer.overview import Overview, examples, map_positions, shuffled_rows
from pipeline.explorer.pictures import embedded_pictures
from pipeline.explorer.templates import WEB, shortened, templates
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.decisions import group_names
from pipeline.retrieval.decisions.journal import Journal
from pipeline.retrieval.decisions.review_sets import review_sets
from pipeline.runs.layout import REPORT
from pipeline.runs.run import Run

SCRIPTS = ("dom.js", "dots.js", "legend.js", "map.js", "report.js")
PICTURES = 480  # roughly, in all
MAX_ACROSS = 6
PICTURE_SIDE = 112
MAX_GROUPS = 1000
MAX_OUTLIERS = 24
MAX_ON_MAP = 20_000
MAX_REJECTED = 1000


def write_report(run: Run) -> None:
    collection, metrics = Collection(run), run.metrics
    overview = Overview(collection)
    groups, outliers = overview.groups, np.flatnonzero(overview.is_outlier)
    across = min(math.ceil(PICTURES / len(groups)), MAX_ACROSS)
    lines = 2 if 2 * across * len(groups) <= PICTURES else 1
    galleries = [(group, examples(group.rows, lines * across).tolist()) for group in groups[:MAX_GROUPS]]
    shown_outliers = examples(outliers, MAX_OUTLIERS).tolist()
    pictured = np.array(list(dict.fromkeys([row for _, rows in galleries for row in rows] + shown_outliers)))
    others = shuffled_rows(len(collection))
    on_map = np.concatenate([pictured, others[~np.isin(others, pictured)]])[:MAX_ON_MAP]
    names = [shortened(name) for name in run.table["id"].take(on_map).to_pylist()]
    titles = group_names.group_names(collection, Journal(run.location, group_names.TOPIC).entries())
    rejected = collection.rejected()
    with ThreadPoolExecutor(1) as beside:
        pictures = beside.submit(
            embedded_pictures, collection.geometry_store, np.sort(pictured), PICTURE_SIDE
        )
        positions = map_positions(run.descriptors[on_map])
    page = templates.get_template(REPORT).render(
        name=run.location.name,
        sources=collection.sources,
        date=datetime.now(),
        metrics=metrics,
        count=len(collection),
        repeats=_repeats(collection),
        scores=charts.score_rows(metrics["scores"]),
        error_curves=charts.error_curves(metrics["scores"]),
        curves=charts.curves(metrics["epochs"]),
        map=overview.map_data(on_map, positions) | {"names": names, "groupNames": titles},
        group_count=len(groups),
        galleries=galleries,
        titles=titles,
        outliers=shown_outliers,
        outlier_count=len(outliers),
        across=across,
        points={row: point for point, row in enumerate(pictured.tolist())},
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


def _repeats(collection: Collection) -> dict[str, int | None]:
    """Counts the shapes that repeat another: in their files, and in any pose if `duplicates` has run."""
    pairs = collection.duplicates()
    sets = review_sets([pair for pair in pairs or [] if pair.set is not None], len(collection))
    copies = sum(len(own.members) - 1 for own in sets if own.kind == "copy")
    identical = len(collection) - len(collection.table["hash"].unique())
    return {"identical": identical, "copies": None if pairs is None else copies}


def _script() -> str:
    """Joins the app's modules into one, since a single file has nowhere to import from."""
    return "".join(re.sub(r"(?m)^import .*\n", "", (WEB / name).read_text("utf-8")) for name in SCRIPTS)
