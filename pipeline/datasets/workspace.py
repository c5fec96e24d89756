"""A data set's folder while it is written: what it may become, and the order that makes a crash safe."""

import pyarrow as pa

from pipeline.config import PrepareSettings
from pipeline.datasets import ledger, revisions, store
from pipeline.datasets.dataset import read_manifest
from pipeline.errors import UserError
from pipeline.formats import dataset_files
from pipeline.formats.spreadsheet import write_csv
from pipeline.geometry.modality import GRAPHS, modality_of_hash
from pipeline.storage import Location

FIXED_SETTINGS = ("samples", "units", "meshes")


def settings_fault(dataset: Location, earlier: dict[str, object], new: PrepareSettings) -> UserError | None:
    """Returns an error if the new settings would change stored rows. Limits may rise, and labels change."""
    old = PrepareSettings.checked(earlier)
    differing = [key for key in FIXED_SETTINGS if getattr(old, key) != getattr(new, key)]
    differing += [key for key in ledger.LIMITS if getattr(old, key) > getattr(new, key)]
    if not differing:
        return None
    was, now = (" ".join(f"{key}={getattr(s, key)}" for key in differing) for s in (old, new))
    return UserError(f"{dataset} was prepared with {was}, not {now}. Give those, or another folder.")


class Workspace:
    """Until `begin_change`, only new files are written, and the data set that was there stays whole."""

    def __init__(self, dataset: Location, source: Location, settings: PrepareSettings):
        self.dataset, self.source, self.settings = dataset, source, settings
        self.manifest = read_manifest(dataset) or {}
        present = [
            name for name in (dataset_files.LEDGER, dataset_files.REJECTED) if (dataset / name).exists()
        ]
        if present and not self.manifest:
            raise UserError(f"{dataset / present[0]} would be replaced: choose another folder.")
        for name in store.own_files(dataset):
            if not store.is_whole(dataset / name):
                (dataset / name).delete()
        has_ledger = dataset_files.LEDGER in present and store.is_whole(dataset / dataset_files.LEDGER)
        self.published = ledger.read(dataset, [dataset_files.LEDGER] if has_ledger else [])
        fault = self.manifest and settings_fault(dataset, self.manifest["settings"], settings)
        if fault and ledger.among(self.known()["status"], ["ok"]).any():
            raise fault
        if not has_ledger:
            self._write_manifest(complete=False)

    def known(self) -> pa.Table:
        """Returns the published ledger, followed by what unfinished attempts have staged."""
        staged = [
            name
            for name in store.own_files(self.dataset)
            if name.startswith(f"{dataset_files.STAGING}/ledger")
        ]
        return pa.concat_tables([self.published, ledger.read(self.dataset, sorted(staged))])

    def count_removed(self, shapes: pa.Table, others: pa.Table) -> int:
        """Counts the shapes that are gone. A source may move, but another may not replace its shapes."""
        earlier, rows = ledger.with_status(self.published, "ok"), pa.concat_tables([shapes, others])
        is_elsewhere = self.manifest.get("source") != self.source.uri
        is_kept = ledger.among(earlier["hash"], shapes["hash"])
        is_kept |= revisions.may_be_misread(earlier) & ledger.among(earlier["id"], rows["id"])
        if is_elsewhere and not is_kept.all():
            self._delete_all_but(self.published)
            raise UserError(
                f"{self.dataset} holds the shapes of {self.manifest['source']}, and {self.source} lacks some "
                "of them. Choose another folder, or delete this one first."
            )
        return int((~ledger.among(earlier["id"], shapes["id"])).sum())

    def begin_change(self) -> None:
        self._write_manifest(complete=False)

    def commit(self, shapes: pa.Table, others: pa.Table, fingerprint: str) -> None:
        rows = pa.concat_tables([shapes, others]).replace_schema_metadata({"fingerprint": fingerprint})
        store.write_table(self.dataset / dataset_files.LEDGER, rows)
        self.write_rejected(others)
        self._delete_all_but(shapes)
        graphs = len(shapes) > 0 and modality_of_hash(shapes["hash"][0].as_py()) is GRAPHS
        self._write_manifest(complete=True, shapes=len(shapes), fingerprint=fingerprint, graphs=graphs)

    def write_rejected(self, rows: pa.Table) -> None:
        write_csv(self.dataset / dataset_files.REJECTED, ("id", "reason"), ledger.rejections(rows))

    def _delete_all_but(self, rows: pa.Table) -> None:
        kept = {name for column in ledger.FILE_COLUMNS for name in rows[column].unique().to_pylist()}
        for name in store.own_files(self.dataset) - kept:
            (self.dataset / name).delete()
        if not (self.dataset / dataset_files.STAGING).names():
            (self.dataset / dataset_files.STAGING).delete_folder()

    def _write_manifest(self, **state: object) -> None:
        about = {"format": store.FORMAT, "source": self.source.uri, "settings": self.settings.model_dump()}
        (self.dataset / dataset_files.MANIFEST).write_json(about | state)
