"""Finds the parts that are files of their own and also bodies of assemblies: `duplicates --partial`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial import cKDTree

from pipeline.formats.spreadsheet import csv_bytes
from pipeline.geometry.registration.allowance import SAME_SIZE
from pipeline.geometry.registration.congruence import overlay
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.partial.index import RegionIndex
from pipeline.retrieval.partial.regions import WHOLE, Occurrence, StoredShape
from pipeline.retrieval.workers import Workers

if TYPE_CHECKING:
    from pipeline.datasets.progress import Progress

COMPARING_SECONDS = 0.01


@dataclass(frozen=True)
class Containment:
    part: str
    assembly: str
    kind: str  # "copy" or "mirrored"
    deviation: float  # The Hausdorff distance in mm.
    occurrences: list[Occurrence]

    def as_record(self) -> dict[str, Any]:
        return vars(self) | {"occurrences": [one.as_record() for one in self.occurrences]}


def find_contained(
    index: RegionIndex, tolerance: Tolerance, mirrored: bool, allowed: np.ndarray, progress: Progress
) -> list[Containment]:
    """Lists each part with each assembly that has it as a body, in the order of their ids."""
    wholes, bodies = (
        np.flatnonzero(index.within(allowed) & ((index.bodies == WHOLE) == whole)) for whole in (True, False)
    )
    tree = cKDTree(index.spreads[wholes])
    jobs = []
    for body in bodies.tolist():
        spreads = index.spreads[body]
        # No point moves further than the tolerance, so no spread changes by much more.
        slack = SAME_SIZE * spreads + 2 * (tolerance.mm + tolerance.share * index.diameters[body])
        near = wholes[tree.query_ball_point(spreads, slack.max(), p=np.inf)]
        near = near[(np.abs(index.spreads[near] - spreads) <= slack).all(axis=1)]
        if parts := [
            index.rows_of(one, allowed) for one in near if index.contents[one] != index.contents[body]
        ]:
            job = partial(
                _compare, index.region(body), index.rows_of(body, allowed), parts, tolerance, mirrored
            )
            jobs.append((len(parts) * COMPARING_SECONDS, job))
    found: dict[tuple[str, str, str], list[Containment]] = defaultdict(list)
    for outcome in Workers(index.geometry_store, progress).run("Comparing parts with bodies", jobs):
        for one in outcome:
            found[one.part, one.assembly, one.kind].append(one)
    return [
        replace(
            alike[0],
            deviation=max(one.deviation for one in alike),
            occurrences=[occurrence for one in alike for occurrence in one.occurrences],
        )
        for _, alike in sorted(found.items())
    ]


def _compare(
    region: dict[str, Any],
    assemblies: list[int],
    parts: list[list[int]],
    tolerance: Tolerance,
    mirrored: bool,
    geometry_store: GeometryStore,
) -> list[Containment]:
    """Compares one body with parts. The rows in each list have the same content."""
    shapes, ids = [StoredShape(geometry_store, row) for row in assemblies], geometry_store.run.table["id"]
    body, found = Surface(shapes[0].in_mm(region)), []
    for rows in parts:
        part = Surface(StoredShape(geometry_store, rows[0]).in_mm())
        if same := overlay(part, body, tolerance, mirrored):
            kind = "mirrored" if same.mirrored else "copy"
            for shape in shapes:
                places = shape.occurrences(region, same.transform, part.centre)
                found += [
                    Containment(
                        ids[row].as_py(), ids[shape.row].as_py(), kind, same.hausdorff_distance, places
                    )
                    for row in rows
                ]
    return found


def contained_csv(found: Sequence[Containment]) -> bytes:
    """Returns the content of `contained.csv`: a line for each occurrence."""
    header = ("part", "assembly", "body", "count", "kind", "deviation", "transform")
    rows = (
        (
            *(one.part, one.assembly, place.body, len(one.occurrences), one.kind, round(one.deviation, 9)),
            json.dumps([float(f"{value:.9g}") for value in place.transform.flat]),
        )
        for one in found
        for place in one.occurrences
    )
    return csv_bytes(header, rows)
