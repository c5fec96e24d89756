"""The steps that `sync` and `add` share, from a path that the user names to the run's next version."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.datasets import ledger, revisions
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.labelling import KEYWORDS
from pipeline.datasets.operator_cache import OperatorCache
from pipeline.formats.archives import printable
from pipeline.formats.sources import scan
from pipeline.geometry.modality import modality_of_domain, modality_of_hash
from pipeline.retrieval.changing.committing import Edit, commit, settle
from pipeline.retrieval.changing.locating import locate, namesake, with_overrides
from pipeline.retrieval.changing.planning import Held, Plan, free_ids
from pipeline.retrieval.changing.reading import Labour, Reading, still_true
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.sources import Source, Sources, is_within
from pipeline.runs.layout import ADDED
from pipeline.storage import Location


class Visit:
    """Lists a source and reads what has changed. With `mirroring`, it reads as a sync must."""

    def __init__(
        self,
        collection: Collection,
        location: Location,
        overrides: dict[str, Any],
        labour: Labour,
        mirroring: bool,
    ) -> None:
        self.collection, self._labour, self._mirroring = collection, labour, mirroring
        self.sources = Sources.of(collection.geometry_store)
        self.target = locate(self.sources, location, collection.run.preprocessing, overrides)
        source = self.target.source
        self.entries = scan(Location(source.uri), source.settings, below=self.target.below).entries
        # The known source whose files these seem to be, at another place.
        self.namesake = namesake(self.sources, self.entries) if self.target.is_new else None
        if self.namesake and mirroring and self.namesake.uri not in self.target.nested:
            moved = self.namesake.model_copy(update={"uri": source.uri, "touched": {}})
            self.target = with_overrides(replace(self.target, source=moved), overrides)
        self.absorbed = set(self.target.nested)

    def read(self, folder: Location | None = None) -> None:
        """Reads into the run, or else into `folder`."""
        target, store = self.target, self.collection.geometry_store
        if folder is None:
            digest = hashlib.sha256(ascii((target.below, target.source)).encode()).hexdigest()[:16]
            folder = store.run.location / ADDED / f"{store.version + 1:06d}-{digest}"
        earlier = self.namesake or self.sources.by_uri.get(target.source.uri, target.source)
        self._stored = store.metadata["hash"].filter(store.present)
        rows = self.sources.ledger_of(earlier.uri)
        known = still_true(rows, earlier, target, self.entries, self._stored, self._mirroring)
        self.reading = Reading(target, self.entries, known, folder, self._labour)
        self.offered = self.reading.offered()
        if self.offered:
            modality = modality_of_hash(next(iter(self.offered.values())))
            modality_of_domain(store.run.plan.domain).require(modality)

    @cached_property
    def held(self) -> dict[str, list[Held]]:
        """The run's shapes by source. Those of a nested source have their paths in the outer one."""
        store, files, target = self.collection.geometry_store, self.sources.files, self.target
        suspects = files.select(["source", "id"]).filter(revisions.may_be_misread(files))
        misread = set(zip(suspects["source"].to_pylist(), suspects["id"].to_pylist()))
        columns = (store.metadata[name].to_pylist() for name in ("id", "source", "file", "hash"))
        held: dict[str, list[Held]] = {target.source.uri: []}
        for row, (id, source, file, content, present) in enumerate(zip(*columns, store.present.tolist())):
            is_misread = (source, file) in misread
            if source in target.nested:
                source, file = target.source.uri, target.file_of(source, file)
            held.setdefault(source, []).append(Held(row, id, file, content, present, is_misread))
        return held

    def stored(self, plan: Plan, plan_again: Callable[[], Plan]) -> tuple[Plan, Dataset | None]:
        """Stores the geometry that the plan needs. A shape that the encoder cannot read changes the plan."""
        needed = pa.chunked_array([list({self.offered[file] for file in plan.files_needed})], pa.string())
        if not (contents := needed.filter(~ledger.among(needed, self._stored)).to_pylist()):
            return plan, None
        whole = batch = self.reading.publish(contents)
        if operators := self.collection.run.model.operators:
            batch = self._labour.solve(OperatorCache(whole, operators))
        if batch.left_out:
            hashes = dict(zip(whole.catalogue["id"].to_pylist(), whole.catalogue["hash"].to_pylist()))
            self.reading.reject({hashes[id]: reason for id, reason in batch.left_out.items()})
            self.offered = self.reading.offered()
            plan = plan_again()
        return plan, batch if len(batch) else None

    def ids(self, plan: Plan) -> dict[str, str]:
        """Returns the id of each file that the plan adds or renames."""
        if not (files := [*plan.renamed.values(), *plan.added]):
            return {}
        ids = np.delete(self.collection.run.table["id"].to_numpy(), [*plan.deleted, *plan.renamed])
        return free_ids(files, set(ids), printable(Location(self.target.source.uri).name))

    def commit(self, plan: Plan, batch: Dataset | None) -> Collection:
        collection, source = self.collection, self._source_after(plan)
        sources = self.sources.with_source(source, self.reading.rows, frozenset(self.absorbed))
        settle(collection, self.sources)
        if batch is None:
            self.reading.folder.delete_folder()
        if edit := self._edit(plan):
            return commit(collection, edit, sources, batch, self._labour)
        before = ledger.one_row_an_id(self.sources.ledger_of(source.uri))
        if sources.by_uri != self.sources.by_uri or not sources.ledger_of(source.uri).equals(before):
            sources.write(collection.run)  # The shapes are the same, so this is no new version.
            settle(collection, sources)
        return collection

    def _source_after(self, plan: Plan) -> Source:
        source = self.target.source
        after: dict[str, Any] = {
            "removed": plan.removed,
            "settings": source.settings.model_copy(update={"split": "none"}),
        }
        if self.entries and (self.target.is_new or self._mirroring):
            others = {own: ns for own, ns in source.touched.items() if not is_within(own, self.target.scope)}
            after["touched"] = others | {self.target.scope: max(entry.touched for entry in self.entries)}
        return source.model_copy(update=after)

    def _edit(self, plan: Plan) -> Edit:
        uri, ids, catalogue = self.target.source.uri, self.ids(plan), self.collection.geometry_store.metadata
        labels = self.reading.labels() if ids else {}
        edit = Edit(deleted=plan.deleted)

        def update(row: int, **values: Any) -> None:
            edit.updates.setdefault(row, {}).update(values)

        is_absorbed = ledger.among(catalogue["source"], self.absorbed)
        is_marked, readable = ~ledger.among(catalogue["stale"], [None]), set(plan.known)
        for shape in self.held[uri]:
            if is_absorbed[shape.row]:
                update(shape.row, source=uri, file=shape.file)
            if is_marked[shape.row] and shape.file in readable and self.offered[shape.file] == shape.hash:
                update(shape.row, stale=None)
        for row, reason in plan.stale.items():
            if catalogue["stale"][row].as_py() != reason:
                update(row, stale=reason)
        for row, file in (plan.revised | plan.restored).items():
            update(row, hash=self.offered[file], stale=None)
        for row, file in plan.renamed.items():
            update(row, id=ids[file], file=file, stale=None)
            if labels[file][0] and self._labels_follow_folders:
                update(row, label=labels[file][0])
        for file in plan.added:
            origin = {"id": ids[file], "source": uri, "file": file, "hash": self.offered[file]}
            edit.new.append(origin | dict(zip(("label", "split"), labels[file])))
        return edit

    @cached_property
    def _labels_follow_folders(self) -> bool:
        """A label that came from a file, in `prepare` or in `train`, stays with a shape that is moved."""
        trained, dataset = self.collection.run.trained_table, self.collection.geometry_store.training_set
        labels = dataset and dataset.without(self.collection.run.record.left_out).catalogue["label"]
        is_as_prepared = not labels or len(labels) != len(trained) or labels.equals(trained["label"])
        return self.target.source.settings.labels in KEYWORDS and is_as_prepared
