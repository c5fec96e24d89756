"""The sources that a run follows, and what became of each of their files when they were last looked at."""

from __future__ import annotations

import json
from dataclasses import dataclass

import pyarrow as pa
from pydantic import BaseModel

from pipeline.config import PrepareSettings, Unit
from pipeline.datasets import ledger, store
from pipeline.formats import dataset_files
from pipeline.retrieval.arrays import repeated
from pipeline.retrieval.catalogue import TRAINING_SET
from pipeline.retrieval.first_catalogue import holders_of
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.runs.layout import state_folder
from pipeline.runs.run import Run

FILE = "sources.parquet"
SCHEMA = ledger.SCHEMA.append(pa.field("source", pa.string()))
# The catalogue has these, or they held only for the data set that first stored the row.
DROPPED = ("label", "split", "size", "centre", "cloud_file", "cloud_row", "surface_file", "surface_row")


class Source(BaseModel, frozen=True):
    uri: str
    settings: PrepareSettings
    units: dict[str, Unit] = {}  # Of the folders and files that were given another unit than `settings`.
    touched: dict[
        str, int
    ] = {}  # For each folder that was synced: its files' latest change of status, in ns.
    removed: dict[str, str] = {}  # The files that `remove` keeps out, with their hashes.

    def unit_of(self, file: str) -> Unit:
        folders = [folder for folder in self.units if is_within(file, folder)]
        return self.units[max(folders, key=len)] if folders else self.settings.units

    def last_touched(self, folder: str) -> int | None:
        return max((ns for own, ns in self.touched.items() if is_within(folder, own)), default=None)


def is_within(file: str, folder: str) -> bool:
    return not folder or file == folder or file.startswith(f"{folder}/")


@dataclass(frozen=True)
class Sources:
    by_uri: dict[str, Source]
    files: pa.Table  # The ledgers of all the sources.
    next_key: int

    @classmethod
    def of(cls, geometry_store: GeometryStore) -> Sources:
        file = state_folder(geometry_store.run.location, geometry_store.version) / FILE
        if geometry_store.version == 0 and not file.exists():
            return cls._of_data_sets(geometry_store)
        files = store.read_table(file)
        about = json.loads(files.schema.metadata[b"sources"])
        sources = {source["uri"]: Source.model_validate(source) for source in about["sources"]}
        return cls(sources, files.cast(SCHEMA), about["next_key"])

    @classmethod
    def _of_data_sets(cls, geometry_store: GeometryStore) -> Sources:
        run = geometry_store.run
        sources = cls({}, SCHEMA.empty_table(), len(run.table))
        for holder in holders_of(run, geometry_store.training_set):
            dataset = holder.dataset
            rows = ledger.read(dataset.location, [dataset_files.LEDGER])
            rows = rows.filter(~ledger.among(rows["reason"], ["known already"]))
            if holder.batch == TRAINING_SET:
                rows = ledger.with_rejections(rows, run.record.left_out, dataset.settings)
            written = (dataset.location / dataset_files.LEDGER).info().mtime_ns
            first = Source(uri=dataset.source, settings=dataset.settings, touched={"": written})
            rows = ledger.one_row_an_id(pa.concat_tables([rows, sources.ledger_of(dataset.source)]))
            sources = sources.with_source(sources.by_uri.get(dataset.source, first), rows)
        return sources

    def ledger_of(self, uri: str) -> pa.Table:
        return self.files.filter(ledger.among(self.files["source"], [uri])).drop_columns("source")

    def with_source(self, source: Source, rows: pa.Table, absorbed: frozenset[str] = frozenset()) -> Sources:
        """Returns these sources with one of them as it is now, and without those that it has absorbed."""
        rows = ledger.with_columns(rows, **{name: pa.nulls(len(rows)) for name in DROPPED})
        rows = rows.append_column("source", repeated(source.uri, len(rows)))
        others = self.files.filter(~ledger.among(self.files["source"], [source.uri, *absorbed]))
        by_uri = {uri: own for uri, own in self.by_uri.items() if uri not in absorbed}
        return Sources(by_uri | {source.uri: source}, pa.concat_tables([others, rows]), self.next_key)

    def rejected(self) -> list[tuple[str, str]]:
        return ledger.rejections(self.files)

    def write(self, run: Run) -> None:
        about = {"sources": [own.model_dump() for own in self.by_uri.values()], "next_key": self.next_key}
        files = self.files.replace_schema_metadata({"sources": json.dumps(about)})
        store.write_table(state_folder(run.location, run.version) / FILE, files)
