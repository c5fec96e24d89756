"""A reading task: files in; staged clouds, surfaces and their part of the ledger out."""

import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.child import Died
from pipeline.config import PrepareSettings
from pipeline.datasets import ledger, revisions, store
from pipeline.formats import dataset_files
from pipeline.formats.guard import Guard, cause_of
from pipeline.formats.readers import cad, suffix_of
from pipeline.formats.sources import Entry
from pipeline.geometry.faults import MissingPiece
from pipeline.geometry.modality import modality_of
from pipeline.geometry.sampling import in_unit_frame
from pipeline.geometry.types import Geometry
from pipeline.storage import Location

# A part is written when it reaches any of these, which bounds both memory and the work that a crash loses.
PART_ROWS, PART_BYTES, PART_SECONDS = 4096, 64 << 20, 20.0
# Work is weighed in bytes of a text mesh. Tasks are few, as each costs Ray about as much as 5 MB do.
FILE_WEIGHT, SLOWNESS = 100_000, {".3mf": 5, ".7z": 10, ".gz": 4, ".h5": 10}
SLOWNESS |= dict.fromkeys(cad.SUFFIXES, 100) | {".stpz": 500}
TASKS, LIGHTEST_TASK, HEAVIEST_TASK = 24, 16 << 20, 256 << 20
# A file that takes longer than this is put off, so that the rest of its task need not wait for it.
PATIENCE_SECONDS, PUT_OFF = 15.0, "it was put off for being slow"
LARGEST_SURFACE = 170_000_000  # Vertices or faces: a Parquet value holds 2 GB.
_guards = threading.local()


def record_of(geometry: Geometry, settings: PrepareSettings) -> dict[str, Any]:
    """Returns what the data set stores of a shape, by column."""
    modality = modality_of(geometry)
    drawn = modality.sample(geometry, settings)
    record = {"hash": drawn.hash, "size": drawn.size, "area": drawn.area, "centre": drawn.centre.tolist()}
    record["lost_points"] = geometry.kept is not None
    if modality.has_points:
        record |= {"points": drawn.points.tobytes(), "normals": drawn.normals.tobytes()}
    if settings.meshes or not modality.has_points:
        if max(len(geometry.vertices), len(geometry.faces)) > LARGEST_SURFACE:
            raise MissingPiece("its surface is too large to store: prepare with meshes=false")
        vertices = in_unit_frame(geometry, drawn, settings).vertices
        record |= {"vertices": vertices.tobytes(), "face_steps": store.pack_faces(geometry.faces)}
        record["graph"] = geometry.graph and store.pack_graph(geometry.graph)
        record["bodies"] = [store.pack_body(body) for body in geometry.bodies]
    return record


def guard() -> Guard:
    """Returns the worker's one guard, since starting its child takes longer than a small task."""
    if not hasattr(_guards, "guard"):
        _guards.guard = Guard()
    return _guards.guard


@dataclass(frozen=True)
class ReadTask:
    source: Location
    dataset: Location
    settings: PrepareSettings
    entries: list[Entry]
    settled: list[str]  # Members that an earlier attempt has read.

    def rows(self, seconds: float = math.inf) -> Iterator[dict[str, Any]]:
        """Yields ledger rows with each shape's points and surface. It puts off files that take `seconds`."""
        limits, settings, too_slow = ledger.limits_stamp(self.settings), self.settings, None
        if seconds < settings.read_seconds:
            settings = settings.model_copy(update={"read_seconds": seconds})
            too_slow = cause_of(Died(-signal.SIGALRM), settings)
        for entry, outcome in guard().outcomes(self.source, self.entries, settings, record_of, self.settled):
            row = {"id": outcome.id, "status": outcome.status, "reason": outcome.reason, "stamp": entry.stamp}
            row |= {
                "closes": outcome.id == entry.id,
                "readers": revisions.READERS_VERSION,
                **(outcome.facts or {}),
            }
            if outcome.status == "rejected":
                row["limits"] = ledger.NEVER if outcome.may_pass else limits
                row["reason"] = PUT_OFF if outcome.reason == too_slow else outcome.reason
            yield row

    def __call__(self) -> list[str]:
        """Reads and stages the entries, and returns the names of the ledger's new parts."""
        parts: list[str] = []
        rows: list[dict[str, Any]] = []
        held, started = 0, time.monotonic()
        for row in self.rows(PATIENCE_SECONDS if len(self.entries) > 1 else math.inf):
            rows.append(row)
            held += sum(len(value) for value in row.values() if isinstance(value, bytes))
            if len(rows) >= PART_ROWS or held >= PART_BYTES or time.monotonic() - started > PART_SECONDS:
                parts.append(self._write(rows))
                rows, held, started = [], 0, time.monotonic()
        return [*parts, self._write(rows)] if rows else parts

    def _write(self, rows: list[dict[str, Any]]) -> str:
        if shapes := sorted((row for row in rows if row["status"] == "ok"), key=lambda row: row["id"]):
            if clouds := [shape for shape in shapes if "points" in shape]:
                self._write_clouds(clouds)
            if surfaces := [shape for shape in shapes if "vertices" in shape]:
                name = _assign_file(surfaces, "surface", dataset_files.MESHES)
                store.write_surfaces(
                    self.dataset / name, pa.Table.from_pylist(surfaces, store.SURFACE_SCHEMA)
                )
        # The ledger comes last: what it names is whole.
        name = store.file_name(dataset_files.STAGING, "ledger")
        store.write_table(self.dataset / name, pa.Table.from_pylist(rows, ledger.SCHEMA))
        return name

    def _write_clouds(self, shapes: list[dict[str, Any]]) -> None:
        schema = store.shard_schema(self.settings.samples)
        schema = pa.schema([schema.field("points"), schema.field("normals")])
        columns = [
            pa.FixedSizeListArray.from_arrays(
                np.frombuffer(b"".join(shape[field.name] for shape in shapes), np.float32), type=field.type
            )
            for field in schema
        ]
        with store.writing(
            self.dataset / _assign_file(shapes, "cloud", dataset_files.STAGING), schema
        ) as writer:
            writer.write_table(pa.table(columns, schema), store.GROUP_ROWS)


def unread(entries: list[Entry], known: pa.Table) -> list[Entry]:
    """Returns the entries that no row of `known` closes."""
    stamps = pa.chunked_array([[entry.stamp for entry in entries]], pa.int64())
    return list(compress(entries, ~ledger.among(stamps, known["stamp"].filter(known["closes"]))))


def plan(
    source: Location, dataset: Location, settings: PrepareSettings, entries: list[Entry], known: pa.Table
) -> list[ReadTask]:
    """Returns reading tasks for the entries that `known` does not close."""
    entries = unread(entries, known)
    begun = known.select(["stamp", "id"]).filter(ledger.among(known["stamp"], [e.stamp for e in entries]))
    settled = defaultdict(list)
    for stamp, id in zip(begun["stamp"].to_pylist(), begun["id"].to_pylist()):
        settled[stamp].append(id)
    return [
        ReadTask(source, dataset, settings, batch, [id for e in batch for id in settled.get(e.stamp, ())])
        for batch in _batches(entries)
    ]


def second_round(tasks: list[ReadTask], rows: pa.Table) -> tuple[list[ReadTask], pa.Table]:
    """Returns a task for each entry with a file that was put off, and the rows that stand meanwhile."""
    is_put_off = ledger.among(rows["reason"], [PUT_OFF])
    stamps = set(rows["stamp"].filter(is_put_off).to_pylist())
    if not stamps:
        return [], rows
    holds_others = ledger.among(rows["closes"], [True]) | ledger.among(rows["status"], ["opened"])
    rows = rows.filter(~is_put_off & ~(ledger.among(rows["stamp"], stamps) & holds_others))
    settled = rows["id"].filter(ledger.among(rows["stamp"], stamps)).to_pylist()
    return [
        replace(task, entries=[entry], settled=task.settled + settled)
        for task in tasks
        for entry in task.entries
        if entry.stamp in stamps
    ], rows


def _batches(entries: list[Entry]) -> list[list[Entry]]:
    """Groups neighbouring entries, for the sake of zip files, and puts far heavier batches first."""
    weights = [FILE_WEIGHT + entry.size * SLOWNESS.get(suffix_of(entry.id), 1) for entry in entries]
    target = min(max(sum(weights) // TASKS, LIGHTEST_TASK), HEAVIEST_TASK)
    batches, first, weight = [], 0, 0
    for end, more in enumerate(weights, 1):
        weight += more
        if end == len(entries) or weight + weights[end] > target:
            batches.append((-(weight // (2 * target)), first, entries[first:end]))
            first, weight = end, 0
    return [batch for *_, batch in sorted(batches)]


def _assign_file(shapes: list[dict[str, Any]], kind: str, folder: str) -> str:
    name = store.file_name(folder, f"{kind}s")
    for row, shape in enumerate(shapes):
        shape |= {f"{kind}_file": name, f"{kind}_row": row}
    return name
