"""The list of duplicates and decisions for management: a page with pictures, or a CSV file."""

from datetime import datetime
from itertools import islice

import numpy as np

from pipeline.explorer.browsing import Json
from pipeline.explorer.consolidating import Consolidator, Listing, has_status
from pipeline.explorer.pictures import embedded_pictures
from pipeline.explorer.templates import templates
from pipeline.formats.spreadsheet import csv_bytes
from pipeline.retrieval.boxes import SIDES
from pipeline.retrieval.decisions.review_sets import KINDS
from pipeline.retrieval.filters import column_name

COLUMNS = ("set", "kind", "decision", "id", "use_instead", "decided_by", "decided_at", *SIDES)
MEASURES = ("deviation", "scale", "path")
MOST_SETS_ON_PAGE, PICTURES_IN_SET = 1000, 3
PICTURE_SIDE = 112


def decisions_csv(consolidator: Consolidator, listing: Listing) -> bytes:
    attributes = consolidator.collection.attributes.table.column_names
    titles = [*COLUMNS, *MEASURES, *(column_name(name, COLUMNS + MEASURES) for name in attributes)]
    rows = (
        [own["number"], own["kind"], part["fate"], part["id"], part["use_instead"], own["by"], own["at"]]
        + (part["extents"] or [None] * len(SIDES))
        + [*map(part.get, MEASURES), *map(part["attributes"].get, attributes)]
        for own in _listed(consolidator, listing)
        for part in own["parts"]
    )
    # The mark makes Excel read the names as UTF-8.
    return "\ufeff".encode() + csv_bytes(titles, rows)


def decisions_page(consolidator: Consolidator, listing: Listing) -> str:
    collection, sets = consolidator.collection, _listed(consolidator, listing)
    shown = sets[:MOST_SETS_ON_PAGE]
    for own in shown:
        count = 1 if own["kind"] == "copy" else PICTURES_IN_SET
        own["pictured"] = [part["row"] for part in islice(own["parts"], count)]
    pictured = np.unique([row for own in shown for row in own["pictured"]]).astype(int)
    return templates.get_template("decisions.html").render(
        name=collection.run.location.name,
        sources=collection.sources,
        date=datetime.now(),
        count=len(collection),
        filters=[*listing.where, *filter(None, [listing.text])],
        status=listing.status,
        sets=shown,
        set_count=len(sets),
        decided=sum(own["status"] == "decided" for own in sets),
        replaced=len({part["id"] for own in sets for part in own["parts"] if part["use_instead"]}),
        pictures=embedded_pictures(collection.geometry_store, pictured, PICTURE_SIDE),
    )


def _listed(consolidator: Consolidator, listing: Listing) -> list[Json]:
    """Lists the sets of every kind, the decided ones first. In each, the part to keep comes first."""
    decisions = consolidator.decisions()
    sets = [own for own in consolidator.chosen(listing) if has_status(own, listing, decisions)]
    sets.sort(key=lambda own: (decisions.of(own).status != "decided", KINDS.index(own.kind)))
    rows = [decisions.representatives(own) for own in sets]
    facts = iter(consolidator.collection.facts([row for own in rows for row in own]))
    listed = []
    for number, (own, own_rows) in enumerate(zip(sets, rows), 1):
        review = decisions.of(own)
        parts = [
            next(facts)
            | {
                "row": row,
                "fate": "review again" if review.status == "changed" else review.fate(member),
                "deviation": round(own.pairs[member].deviation, 6) if member in own.pairs else None,
                "scale": round(scale, 6) if (scale := own.scale(member)) else None,
            }
            for member, row in enumerate(own_rows)
        ]
        kept = None if review.keep is None else parts[review.keep]["id"]
        for part in parts:
            part["use_instead"] = kept if part["fate"] == "replace" else None
        latest = review.history[-1] if review.owner is not None else {}
        listed.append(
            {
                "number": number,
                "kind": own.kind,
                "status": review.status,
                "deviation": own.deviation,
                "size_ratio": own.size_ratio,
                "by": latest.get("by"),
                "at": latest.get("at"),
                "parts": sorted(parts, key=lambda part: part["fate"] != "keep"),
            }
        )
    return listed
