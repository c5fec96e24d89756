"""Reads the files of a source that have changed, into a small data set of their own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from pipeline.datasets import building, intake, ledger, store
from pipeline.datasets.building import Executor, in_process
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.labelling import KEYWORDS, Labeller
from pipeline.datasets.operator_cache import OperatorCache, read_shapes
from pipeline.datasets.progress import Progress, no_progress
from pipeline.datasets.workspace import Workspace
from pipeline.formats.sources import Entry
from pipeline.retrieval.arrays import ABSENT, positions
from pipeline.retrieval.changing.locating import Target
from pipeline.retrieval.sources import Source, is_within
from pipeline.runs.run import Run
from pipeline.storage import Location

NOT_STORED = "not stored"  # As the name of a ledger row's file, it has that row read again.


def describe_here(run: Run, dataset: Dataset) -> np.ndarray:
    parts = read_shapes(dataset, run.model.operators)
    return np.concatenate([run.model.describe(shapes) for _, shapes in parts])


@dataclass(frozen=True)
class Labour:
    """Does the heavy work of a change, by default in this process."""

    execute: Executor = in_process
    solve: Callable[[OperatorCache], Dataset] = OperatorCache.complete
    describe: Callable[[Run, Dataset], np.ndarray] = describe_here
    progress: Progress = no_progress


def still_true(
    earlier: pa.Table,
    read_as: Source,
    target: Target,
    entries: list[Entry],
    held: pa.ChunkedArray,
    mirroring: bool,
) -> pa.Table:
    """Keeps the rows of a source's ledger whose files need no reading. `held` are the run's stored hashes.

    A sync also reads the files whose reader has been mended, and those that kept their size and date but
    whose status has changed, as it does when a file is swapped for another.
    """
    source = target.source
    seen = source.last_touched(target.scope) if mirroring else None
    stamps = [entry.stamp for entry in entries if seen is None or entry.touched <= seen]
    inside = np.ones(len(earlier), bool)
    if target.scope:
        inside[:] = [is_within(id, target.scope) for id in earlier["id"].to_pylist()]
        stamps += earlier["stamp"].filter(~inside).to_pylist()
    lacking = ledger.among(earlier["status"], ["ok"]) & (positions(earlier["hash"], held) == ABSENT)
    if mirroring:
        lacking &= ~ledger.among(earlier["id"], source.removed)
    if (read_as.units, read_as.settings.units) != (source.units, source.settings.units):
        lacking |= np.array(
            [read_as.unit_of(id) != source.unit_of(id) for id in earlier["id"].to_pylist()], bool
        )
    marked = ledger.with_columns(
        earlier, cloud_file=pa.array(np.full(len(earlier), NOT_STORED), mask=~(lacking & inside))
    )
    return ledger.still_true(marked, stamps, set(), source.settings, mend=inside & mirroring)


class Reading:
    """One look at a source. What it has read into `folder` is of use to the same command after a crash."""

    def __init__(
        self, target: Target, entries: list[Entry], known: pa.Table, folder: Location, labour: Labour
    ) -> None:
        self.target, self.folder, self._location = target, folder, Location(target.source.uri)
        self._run = partial(building.run_tasks, labour.execute, labour.progress)
        self._own_name = next((entry.id for entry in entries[:1] if not entry.path and not entry.member), "")
        settings, fresh = target.source.settings, ledger.SCHEMA.empty_table()
        if unread := intake.unread(entries, known):
            stamps, files = [entry.stamp for entry in unread], store.own_files(self._workspace.dataset)
            staged = ledger.still_true(self._workspace.known(), stamps, files, settings, mend=True)
            by_unit = defaultdict(list)
            for entry in unread:
                by_unit[target.source.unit_of(entry.id)].append(entry)
            tasks, begun = [], pa.concat_tables([known, staged])
            for unit, own in by_unit.items():
                tasks += intake.plan(
                    self._location, folder, settings.model_copy(update={"units": unit}), own, begun
                )
            fresh = pa.concat_tables([staged, building.read_files(folder, tasks, self._run)])
        self.read: list[str] = ledger.one_row_an_id(fresh.select(["id"]))["id"].to_pylist()
        self._split(pa.concat_tables([fresh, known]))

    @property
    def rows(self) -> pa.Table:
        """The source's whole ledger."""
        return ledger.one_row_an_id(pa.concat_tables([self._shapes, self._others]))

    def offered(self) -> dict[str, str]:
        """Returns the hash of each shape within the scope, by its path."""
        shapes = zip(self._shapes["id"].to_pylist(), self._shapes["hash"].to_pylist())
        return {id: content for id, content in shapes if is_within(id, self.target.scope)}

    def failures(self) -> dict[str, str]:
        """Returns why each file, archive or folder that is there gave no shape."""
        others = self._others.select(["id", "status", "reason", "twin"]).to_pylist()
        failures = {
            row["id"]: row["reason"] for row in others if row["status"] != "opened" and not row["twin"]
        }
        # The members of a source that is one archive do not have its name in their paths.
        return failures | ({"": failures[self._own_name]} if self._own_name in failures else {})

    def rejections(self) -> list[tuple[str, str]]:
        return [row for row in ledger.rejections(self._others) if is_within(row[0], self.target.scope)]

    def labels(self) -> dict[str, tuple[str | None, str | None]]:
        """Returns each shape's label and split, by its path."""
        settings = self.target.source.settings
        if settings.labels not in KEYWORDS and not Location.of(settings.labels).exists():
            settings = settings.model_copy(update={"labels": "none"})
        shapes = building.with_labels(self._shapes, self._others, Labeller(settings), self._location)[0]
        ids, labels, splits = (shapes[name].to_pylist() for name in ("id", "label", "split"))
        return dict(zip(ids, zip(labels, splits)))

    def publish(self, contents: Collection[str]) -> Dataset:
        """Makes the folder a data set that holds each of these contents once."""
        # Only what was read just now is stored here. A graph has no cloud, and a shape may have no surface.
        is_here = [~ledger.among(self._shapes[column], [None]) for column in ledger.FILE_COLUMNS]
        shapes = self._shapes.filter(is_here[0] | is_here[1])
        shapes = shapes.take(np.sort(positions(pa.array(list(contents)), shapes["hash"])))
        building.publish(self._workspace, shapes, self._others[:0], self._run)
        return Dataset.open(self.folder)

    def reject(self, reasons: dict[str, str]) -> None:
        """Rejects the files that have these contents after all, for the reasons given by hash."""
        by_id = {id: reasons[content] for id, content in self.offered().items() if content in reasons}
        self._split(ledger.with_rejections(self.rows, by_id, self.target.source.settings))

    def _split(self, rows: pa.Table) -> None:
        self._shapes, self._others = building.set_aside(ledger.one_row_an_id(rows))

    @cached_property
    def _workspace(self) -> Workspace:
        return Workspace(self.folder, self._location, self.target.source.settings)
