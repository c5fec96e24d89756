"""Puts new shapes into a run.

They are read into a data set of their own, under RUN/added. One small file then records that batch, and
`descriptors.parquet` is rewritten to hold it. Each step is atomic, and the next `add` finishes the rest.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.config import PrepareSettings
from pipeline.datasets import ledger, store
from pipeline.datasets.building import Summary, build_dataset
from pipeline.datasets.dataset import Dataset, read_manifest
from pipeline.datasets.operator_cache import OperatorCache, read_shapes
from pipeline.errors import UserError
from pipeline.formats import dataset_files
from pipeline.formats.archives import printable
from pipeline.formats.sources import scan
from pipeline.formats.spreadsheet import write_csv
from pipeline.locking import sole_writer
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.geometry_store import ADDED, UNKNOWN, Batch, read_batches, write_batches
from pipeline.retrieval.recognising import recognised
from pipeline.runs.run import Run, write_descriptors
from pipeline.storage import Location, PathLike

Describe = Callable[[Run, Dataset], np.ndarray]
RESTORES = "it is the lost geometry of a shape that the run has"


@dataclass(frozen=True)
class Addition:
    ids: list[str]  # of the shapes that are new, as the run knows them
    renamed: dict[str, str]  # of those whose path was taken by other content
    known: int  # shapes that the run had already
    rejected: list[tuple[str, str]]
    total: int
    restored: int = 0  # shapes that had lost their geometry, and have it again


def describe_here(run: Run, dataset: Dataset) -> np.ndarray:
    parts = read_shapes(dataset, run.model.operator)
    return np.concatenate([run.model.describe(shapes) for _, shapes in parts])


def reading_settings(run: Run, overrides: dict[str, Any]) -> PrepareSettings:
    """Returns the run's settings without any file of labels or splits, which named only its first shapes."""
    trained = run.model.preprocessing
    labels = "none" if trained.labels == "none" else "auto"
    settings = PrepareSettings.checked(trained.model_dump() | {"labels": labels, "split": "none"} | overrides)
    if settings.samples != trained.samples:
        raise UserError(f"Added shapes have as many points as the run's others: samples={trained.samples}.")
    return settings


def add(
    run: PathLike,
    source: PathLike,
    overrides: dict[str, Any] | None = None,
    build: Callable[..., Summary] = build_dataset,
    describe: Describe = describe_here,
    solve: Callable[[OperatorCache], Dataset] = OperatorCache.complete,
) -> Addition:
    """Adds a source's new shapes to a run, without training.

    `build`, `solve` and `describe` do the heavy work, by default in this process.
    """
    location, source = Run.open(run).location, Location.of(source)
    with sole_writer(location) as location:
        collection = catch_up(location, describe)
        settings, batches = reading_settings(collection.run, overrides or {}), read_batches(location)
        folder = location / ADDED / f"{len(batches) + 1:04d}"
        # What an interrupted `add` left is of use only to the same one.
        if (left := read_manifest(folder)) and (left["source"], left["settings"]) != (
            source.uri,
            settings.model_dump(),
        ):
            folder.delete_folder()
        known, skipped = _known(collection, batches), set()
        untouched = {id for id, _ in known & _untouched(collection, source, settings)}

        def skip(id: str, content: str) -> bool:
            if (id, content) in known or id in untouched:
                skipped.add(id)
            return id in skipped

        build(source, folder, settings, skip=skip)
        dataset, operator = Dataset.open(folder), collection.run.model.operator
        if len(dataset):
            collection.run.model.modality.require(dataset.modality)
        if operator:
            dataset = solve(OperatorCache(dataset, operator))
        rejected, restoring = dataset.rejected(), _restoring(collection, dataset)
        dataset = dataset.without(dict.fromkeys(restoring, RESTORES))
        ids, lost = dataset.catalogue["id"].to_pylist(), np.count_nonzero(~collection.geometry_store.present)
        if rejected:
            write_csv(location / ADDED / dataset_files.REJECTED, ["id", "reason"], rejected)
        renamed = _renamed(ids, set(collection.run.table["id"].to_pylist()), printable(source.name))
        if ids or restoring:
            write_batches(location, [*batches, Batch(folder.name, renamed, dataset.left_out)])
            collection = catch_up(location, describe)
        else:
            folder.delete_folder()
    restored = int(lost - np.count_nonzero(~collection.geometry_store.present))
    ids = [renamed.get(id, id) for id in ids]
    return Addition(ids, renamed, len(skipped), rejected, len(collection), restored)


def catch_up(location: Location, describe: Describe = describe_here) -> Collection:
    """Describe the recorded batches that `descriptors.parquet` lacks, and index it. Hold the run's lock."""
    collection = Collection(Run(location))
    run, start = collection.run, collection.geometry_store.base_count
    tables, descriptors = [], []
    for batch, dataset in collection.geometry_store.added:
        if start >= len(collection) and len(dataset):
            descriptors.append(describe(run, dataset))
            columns = dataset.catalogue.select(["label", "split"]).to_pydict() | {
                "id": [batch.renamed.get(id, id) for id in dataset.catalogue["id"].to_pylist()],
                "cluster": run.model.groups_of(descriptors[-1]),
            }
            tables.append(pa.table(columns, schema=run.table.schema))
        start += len(dataset)
    if tables:
        table = pa.concat_tables([run.table, *tables])
        write_descriptors(location, table, np.concatenate([run.descriptors, *descriptors]))
        collection = Collection(Run(location))
    collection.build_index()
    return collection


def _contents(collection: Collection, rows: np.ndarray) -> list[tuple[str, str]]:
    """Gives the id and the hash of each row."""
    ids, hashes = collection.run.table["id"], collection.geometry_store.metadata["hash"]
    return list(zip(ids.take(rows).to_pylist(), hashes.take(rows).to_pylist()))


def _known(collection: Collection, batches: list[Batch]) -> set[tuple[str, str]]:
    """The content of each shape that has its geometry, with its id and with the path it had in its source."""
    paths = {id: path for batch in batches for path, id in batch.renamed.items()}
    shapes = _contents(collection, np.flatnonzero(collection.geometry_store.present))
    return {(name, content) for id, content in shapes for name in (id, paths.get(id, id))}


def _untouched(collection: Collection, source: Location, settings: PrepareSettings) -> set[tuple[str, str]]:
    """The id and stored hash of each file that is as it was read. A newer reader may give another hash."""
    stamps, found = [entry.stamp for entry in scan(source, settings).entries], set[tuple[str, str]]()
    for dataset in collection.geometry_store.datasets:
        if dataset.settings.units == settings.units:
            rows = store.read_table(dataset.location / dataset_files.LEDGER, ["id", "hash", "stamp"])
            rows = rows.filter(ledger.among(rows["stamp"], stamps))
            found.update(zip(rows["id"].to_pylist(), rows["hash"].to_pylist()))
    return found


def _restoring(collection: Collection, dataset: Dataset) -> list[str]:
    """Finds the ids in a new batch that are shapes whose geometry the run has lost."""
    rows = np.flatnonzero(~collection.geometry_store.present)
    if len(rows) == 0:
        return []
    lost = dict(zip(rows.tolist(), _contents(collection, rows)))
    unknown = np.array([row for row, (_, content) in lost.items() if content.startswith(UNKNOWN)], int)
    found = {(lost[row][0], content) for row, content in recognised(collection.run, unknown, dataset).items()}
    offered = zip(dataset.catalogue["id"].to_pylist(), dataset.catalogue["hash"].to_pylist())
    return sorted(id for id, _ in found.union(lost.values()).intersection(offered))


def _renamed(ids: list[str], taken: set[str], name: str) -> dict[str, str]:
    """Moves the ids that are taken under the first free prefix of `name`, `name-2` and so on."""
    clashing, used = [id for id in ids if id in taken], taken.union(ids)
    prefixes = (f"{name}-{number}" if number > 1 else name for number in itertools.count(1))
    prefix = next(prefix for prefix in prefixes if used.isdisjoint(f"{prefix}/{id}" for id in clashing))
    return {id: f"{prefix}/{id}" for id in clashing}
