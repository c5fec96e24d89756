"""The catalogue of a run that has not changed since it was trained, or since release 0.3.0 added to it.

Such a run stores none, so it is worked out from the data sets. Only the measures are kept, in RUN/index.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets import store
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError, require_format
from pipeline.geometry.registration.moments import INVARIANTS
from pipeline.retrieval.arrays import ABSENT, positions, repeated, taken, to_arrow, to_numpy
from pipeline.retrieval.catalogue import MEASURES, SCHEMA, TRAINING_SET, UNKNOWN, measures_of
from pipeline.retrieval.recognising import recognised
from pipeline.runs.layout import ADDED, INDEX
from pipeline.runs.run import Run

FORMAT = 1
BATCHES, METADATA = "batches.json", f"shapes-v{FORMAT}.parquet"
FAR = 1e3  # The invariants of a shape that was never measured, so that no query finds it by those.


@dataclass(frozen=True)
class Holder:
    """A data set that holds some of the run's geometry."""

    batch: str
    dataset: Dataset
    renamed: dict[str, str]  # From an id in the data set, if it was taken, to the id in the run.


def training_set(run: Run) -> Dataset | None:
    """Opens the run's data set as it is now, which may be after another `prepare`."""
    with suppress(UserError):
        return Dataset.open(run.dataset_location)
    return None


def holders_of(run: Run, trained_on: Dataset | None) -> list[Holder]:
    """Lists the training set and the batches that release 0.3.0 added, but for those that are gone."""
    holders, folder = [Holder(TRAINING_SET, trained_on, {})] if trained_on else [], run.location / ADDED
    if (folder / BATCHES).exists():
        record = (folder / BATCHES).read_record()
        require_format(record.get("format"), FORMAT, f"The record of shapes added to {run.location}")
        for batch in record["batches"]:
            if (folder / batch["folder"]).exists():
                holders.append(
                    Holder(batch["folder"], Dataset.open(folder / batch["folder"]), batch["renamed"])
                )
    return holders


def first_catalogue(run: Run, trained_on: Dataset | None) -> pa.Table:
    holders, ids = holders_of(run, trained_on), run.table["id"]
    count, measures = len(ids), _measures(run, holders)
    columns = {
        "id": ids,
        "key": to_arrow(np.arange(count, dtype=np.int64)),
        "source": repeated(trained_on.source if trained_on else "", count),
        "file": ids,
        "stale": pa.nulls(count, pa.string()),
        "batch": repeated(TRAINING_SET, count),
        "has_surface": to_arrow(np.full(count, trained_on is None or trained_on.has_surfaces, np.int8)),
    }
    if any(holder.batch != TRAINING_SET for holder in holders):
        columns |= _in_batches(run, holders, measures["hash"], columns)
    return pa.table([*columns.values(), *measures.columns], SCHEMA.names).combine_chunks()


def _in_batches(
    run: Run, holders: list[Holder], hashes: pa.ChunkedArray, usual: dict[str, pa.Array]
) -> dict[str, pa.Array]:
    names = ("source", "file", "batch", "has_surface")
    source, file, batch, has_surface = (np.array(usual[name].to_pylist(), object) for name in names)
    for holder in reversed(holders):
        held = positions(hashes, holder.dataset.catalogue["hash"]) != ABSENT
        batch[held], has_surface[held] = holder.batch, int(holder.dataset.has_surfaces)
        rows, indices = _added_by(run, holder)
        source[rows] = holder.dataset.source
        file[rows] = holder.dataset.catalogue["id"].take(indices).to_pylist()
    columns = zip(names, (source, file, batch, has_surface))
    return {name: pa.array(values, SCHEMA.field(name).type) for name, values in columns}


def _added_by(run: Run, holder: Holder) -> tuple[np.ndarray, np.ndarray]:
    """Returns the run's rows that this batch added, and their rows in the batch."""
    own = [] if holder.batch == TRAINING_SET else holder.dataset.catalogue["id"].to_pylist()
    rows = positions(pa.array([holder.renamed.get(id, id) for id in own], pa.string()), run.table["id"])
    indices = np.flatnonzero(rows >= run.metrics["shapes"])
    return rows[indices], indices


def _measures(run: Run, holders: list[Holder]) -> pa.Table:
    """Reads the stored measures, and adds those that are lacking."""
    file, count = run.location / INDEX / METADATA, len(run.table)
    searched = " ".join(holder.dataset.fingerprint for holder in holders)
    known, searched_before = pa.Table.from_batches([], MEASURES), b""
    if file.exists():
        stored = store.read_table(file)
        if stored.schema.metadata[b"fingerprint"].decode() == run.record.fingerprint:
            known, searched_before = (
                stored.cast(MEASURES)[:count],
                stored.schema.metadata.get(b"searched", b""),
            )
    is_known = ~to_numpy(pc.starts_with(known["hash"], UNKNOWN))
    # Shapes that were not found may have come back since.
    if len(known) == count and (is_known.all() or searched_before.decode() == searched):
        return known
    if not holders and len(known) == 0:
        raise UserError(
            f"The data set of {run.location} is not in {run.dataset_location}: restore it, "
            "or prepare it again from the files it had."
        )
    order, parts = [np.flatnonzero(is_known)], [known.filter(is_known)]
    for holder in holders:
        rows, indices = _found_in(run, holder, np.setdiff1d(np.arange(count), np.concatenate(order)))
        distinct, repeats = np.unique(indices, return_inverse=True)
        order.append(rows)
        parts.append(taken(measures_of(holder.dataset, distinct), repeats))
    order.append(lost := np.setdiff1d(np.arange(count), np.concatenate(order)))
    unknown = {"size": np.nan, "centre": [np.nan] * 3, "radius": np.nan, "invariants": [FAR] * INVARIANTS}
    parts.append(pa.Table.from_pylist([unknown | {"hash": f"{UNKNOWN}{row}"} for row in lost], MEASURES))
    measures = pa.concat_tables(parts).take(np.argsort(np.concatenate(order)))
    with suppress(OSError):  # A run that may only be read can still be used.
        stamp = {"fingerprint": run.record.fingerprint, "searched": searched}
        store.write_table(file, measures.replace_schema_metadata(stamp))
    return measures


def _found_in(run: Run, holder: Holder, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns those of the wanted rows that this data set holds, and their rows in it."""
    dataset, trained = holder.dataset, wanted[wanted < run.metrics["shapes"]]
    if holder.batch == TRAINING_SET and dataset.fingerprint == run.record.fingerprint:
        return trained, positions(run.table["id"].take(trained), dataset.catalogue["id"])
    added, indices = _added_by(run, holder)
    is_wanted, hashes = np.isin(added, wanted), recognised(run, trained, dataset)
    found = positions(pa.array(list(hashes.values()), pa.string()), dataset.catalogue["hash"])
    return np.r_[np.array(list(hashes), int), added[is_wanted]], np.r_[found, indices[is_wanted]]
