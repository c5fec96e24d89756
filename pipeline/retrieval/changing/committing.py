"""Makes the next version of a run.

Everything that the version needs is written beside the present one. Replacing `descriptors.parquet`, which
names the version, is then the one step that changes the run.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets import store
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.formats import dataset_files
from pipeline.formats.spreadsheet import csv_bytes
from pipeline.retrieval import catalogue, saved_groups, saving
from pipeline.retrieval.arrays import ABSENT, positions, repeated, taken, to_arrow, to_numpy
from pipeline.retrieval.changing.reading import Labour
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.decisions import labels
from pipeline.retrieval.saved_pairs import write_pairs
from pipeline.retrieval.sources import Sources
from pipeline.runs import layout
from pipeline.runs.run import Run, write_descriptors
from pipeline.storage import Location

IDENTITY = ["id", "key", "source", "file", "stale"]
CONTENT = [name for name in catalogue.SCHEMA.names if name not in IDENTITY]
STATE, BATCH = re.compile(r"\d{6,}"), re.compile(r"\d{4}|\d{6,}-[0-9a-f]{16}")
NOTICE = """<p id="outdated" role="alert" style="margin:0;padding:1em;background:#fde68a;color:#000">\
This report is out of date: the run's shapes changed on {}. \
<code>shapecluster sync RUN SOURCE --report</code> writes it afresh.</p>
"""


@dataclass
class Edit:
    """Values are by column: any of `IDENTITY`, `label`, `split`, and `hash` for other geometry."""

    updates: dict[int, dict[str, Any]] = field(default_factory=dict)  # By row.
    new: list[dict[str, Any]] = field(default_factory=list)
    deleted: list[int] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.updates or self.new or self.deleted)


def commit(
    old: Collection, edit: Edit, sources: Sources, batch: Dataset | None, labour: Labour
) -> Collection:
    """Applies the edit, with the geometry that is new in `batch`. The caller holds the run's lock."""
    location, folder = old.run.location, layout.state_folder(old.run.location, old.version + 1)
    folder.delete_folder()  # An interrupted change may have left it.
    run, shapes = _edited(old, edit, sources.next_key, batch, labour)
    store.write_table(folder / catalogue.FILE, shapes)
    replace(sources, next_key=sources.next_key + len(edit.new)).write(run)
    if old.version == 0:
        _keep_first_version(old)
    if old.saved_group_table is not None:
        saved_groups.write_groups(run, _followed_groups(old, run, shapes))
    new = Collection(run)
    new.build_index(labour.progress)
    if options := old.duplicate_options:
        options = replace(options, tolerance=options.tolerance or "auto")
        write_pairs(run, new.find_duplicates(**vars(options), progress=labour.progress), options)
    exports = {name: export() for name, export in new.exports().items()}
    write_descriptors(folder, run.table, run.descriptors, run.version)

    if edit.new or edit.deleted or any(own.keys() - {"source", "file"} for own in edit.updates.values()):
        _mark_report(location)
    # For a moment a list is missing, but never does one name the rows of another version.
    for name in (*saving.EXPORTS, labels.CLASSES):
        (location / name).delete()
    (folder / layout.DESCRIPTORS).move_to(location / layout.DESCRIPTORS)
    for name, content in exports.items():
        (location / name).write_bytes(content)
    settle(new, sources)
    _delete_unused(location, [old, new])
    return new


def settle(collection: Collection, sources: Sources) -> None:
    """Writes what follows from the run's state. It also finishes a change that was interrupted."""
    location = collection.run.location
    collection.attributes.keep_up()
    with suppress(UserError):  # Every labelled shape may be gone, and that must not stop a sync.
        labels.restore_classes(collection)
    for name, export in collection.exports().items():
        if not (location / name).exists():
            (location / name).write_bytes(export())
    file, rejected = location / layout.ADDED / dataset_files.REJECTED, sources.rejected()
    content = csv_bytes(["id", "reason"], rejected)
    if content != file.read_bytes() if file.exists() else rejected:
        file.write_bytes(content)


def _edited(
    old: Collection, edit: Edit, next_key: int, batch: Dataset | None, labour: Labour
) -> tuple[Run, pa.Table]:
    """Returns the run with its new shapes, and their catalogue."""
    before, count = old.geometry_store.metadata, len(old)
    named = before.select(IDENTITY).append_column("label", old.run.table["label"])
    named = named.append_column("split", old.run.table["split"])
    new = [row | {"key": key} for key, row in enumerate(edit.new, next_key)]
    updated = np.array(list(edit.updates), int)
    changed = [was | now for was, now in zip(named.take(updated).to_pylist(), edit.updates.values())] + new
    named = pa.concat_tables([named, pa.Table.from_pylist(changed, named.schema)])
    rows = np.r_[np.arange(count), np.zeros(len(new), int)]
    rows[targets := np.r_[updated, count + np.arange(len(new))]] = count + np.arange(len(changed))

    # Each row takes its geometry and descriptor from a donor: itself, a shape of that content, or the batch.
    contents, descriptors = before.select(CONTENT), old.descriptors[:0]
    clusters = to_numpy(old.run.table["cluster"])
    if batch is not None:
        descriptors = labour.describe(old.run, batch)
        contents = pa.concat_tables([contents, _contents_of(batch)])
        clusters = np.r_[clusters, old.run.model.groups_of(descriptors)]
    usable = np.r_[np.flatnonzero(old.geometry_store.present), count + np.arange(len(descriptors))]
    donors, given = np.arange(len(rows)), [index for index, row in enumerate(changed) if "hash" in row]
    hashes = pa.array([changed[index]["hash"] for index in given], pa.string())
    donors[targets[given]] = usable[positions(hashes, contents["hash"].take(usable))]

    named, donors = named.take(np.delete(rows, edit.deleted)), np.delete(donors, edit.deleted)
    gathered = old.descriptors[np.minimum(donors, count - 1)]
    gathered[donors >= count] = descriptors[donors[donors >= count] - count]
    columns = [named["id"], clusters[donors], named["label"], named["split"]]
    table = pa.table(columns, old.run.table.column_names).cast(old.run.table.schema)
    shapes = pa.table([*named.select(IDENTITY).columns, *contents.take(donors).columns], IDENTITY + CONTENT)
    return old.run.next_version(table, gathered), shapes


def _contents_of(batch: Dataset) -> pa.Table:
    stored = [
        repeated(batch.location.name, len(batch)),
        to_arrow(np.full(len(batch), batch.has_surfaces, np.int8)),
    ]
    return pa.table([*stored, *catalogue.measures_of(batch, np.arange(len(batch))).columns], CONTENT)


def _keep_first_version(old: Collection) -> None:
    """Stores what only the files that are about to be replaced hold."""
    store.write_table(old.run.location / layout.COLLECTION / layout.TRAINED, old.run.trained_table)
    if old.saved_group_table is not None:
        saved_groups.write_groups(old.run, old.saved_group_table)
    if saved := old.saved_pairs:
        write_pairs(old.run, saved.pairs, saved.options)


def _followed_groups(old: Collection, run: Run, shapes: pa.Table) -> pa.Table:
    """A shape keeps its numbers unless its geometry has changed."""
    assert old.saved_group_table is not None
    rows = old.rows_of_keys(to_numpy(shapes["key"]))
    was = taken(old.geometry_store.metadata.select(["hash"]), rows)["hash"]
    is_same = to_numpy(pc.equal(was, shapes["hash"]).fill_null(False))
    numbers = (to_numpy(old.saved_group_table[name])[rows] for name in ("group", "subgroup"))
    groups, subgroups = (np.where(is_same, own, ABSENT) for own in numbers)
    return saved_groups.completed(run, groups, subgroups)


def _mark_report(run: Location) -> None:
    if (file := run / layout.REPORT).exists():
        page = re.sub(rb'(?m)^<p id="outdated".*\n', b"", file.read_bytes(), count=1)
        notice = NOTICE.format(date.today()).encode()
        file.write_bytes(re.sub(rb"(?m)^(?=<main)", notice, page, count=1))


def _delete_unused(run: Location, kept: list[Collection]) -> None:
    """The version before stays whole, for the commands and the explorers that are still reading it."""
    versions = {collection.version for collection in kept}
    batches = {name for own in kept for name in own.geometry_store.metadata["batch"].unique().to_pylist()}
    for name in (run / layout.COLLECTION).names():
        if STATE.fullmatch(name) and int(name) not in versions:
            (run / layout.COLLECTION / name).delete_folder()
    for name in (run / layout.ADDED).names():
        if BATCH.fullmatch(name) and name not in batches:
            (run / layout.ADDED / name).delete_folder()
