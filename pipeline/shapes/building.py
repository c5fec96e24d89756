"""Makes a data set, or brings one up to date: scan, read what is new, label, publish."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.locking import sole_writer
from pipeline.shapes import intake, ledger, publishing, store
from pipeline.shapes.dataset import read_manifest
from pipeline.shapes.labelling import Labeller
from pipeline.shapes.layouts import Tree
from pipeline.shapes.publishing import Task
from pipeline.shapes.readers import READERS, suffix_of
from pipeline.shapes.sources import Entry, Listing, scan
from pipeline.shapes.spreadsheet import write_csv
from pipeline.shapes.twins import find_twins
from pipeline.storage import Location

Place = str | os.PathLike[str] | Location
# Runs tasks anywhere and in any order, and yields each one's place in the list with its result.
Executor = Callable[[Sequence[Task]], Iterable[tuple[int, list[str]]]]
Progress = Callable[[str, int, int], None]  # The phase, the work done and all of it.

FIXED_SETTINGS = ("samples", "units", "meshes")
# Work is weighed in bytes of text. Tasks are few, as each costs Ray about as much as 5 MB do.
FILE_WEIGHT, STEP_FACTOR = 100_000, 50
TASKS, LIGHTEST_TASK, HEAVIEST_TASK = 24, 16 << 20, 256 << 20


@dataclass(frozen=True)
class Summary:
    """`found` is `shapes + rejected + ignored`. An archive counts as its members."""

    dataset: Location
    shapes: int
    rejected: int
    ignored: int
    ignored_kinds: dict[str, int]  # by suffix
    read: int  # files read this time
    removed: int  # shapes that the data set held, and holds no more
    rejections: list[tuple[str, str]]  # the first few
    notes: list[str]  # what was inferred
    fingerprint: str
    seconds: float

    @property
    def found(self) -> int:
        return self.shapes + self.rejected + self.ignored


def in_process(tasks: Sequence[Task]) -> Iterator[tuple[int, list[str]]]:
    try:
        yield from enumerate(task() for task in tasks)
    finally:
        intake.guard().close()


def build_dataset(
    source: Place,
    dataset: Place,
    settings: PrepareSettings,
    execute: Executor = in_process,
    progress: Progress = lambda phase, done, total: None,
    skip: Callable[[str, str], bool] | None = None,
) -> Summary:
    """`skip` takes a shape's id and hash, and says whether to leave it out. It may leave out all of them."""
    started = time.monotonic()
    source, dataset, settings = Location.of(source), Location.of(dataset), PrepareSettings.within(settings)
    labeller = Labeller(settings)
    listing = scan(source, settings)
    if not listing.entries:
        raise UserError(
            f"{source} holds no shape files. These are read: {' '.join(sorted(READERS))}, and archives of them."
        )
    if dataset.info().is_file:
        raise UserError(f"{dataset} is a file: name a folder for the data set.")
    with sole_writer(dataset):
        build = _Build(source, dataset, settings, execute, progress)
        rows, read = build.read(listing)
        shapes, others = _set_aside(rows, skip)
        rejected = ledger.with_status(others, "rejected")
        rejections = list(zip(rejected["id"].to_pylist(), rejected["reason"].to_pylist()))
        if not len(ledger.with_status(rows, "ok")):
            raise build.nothing_usable(rejections)
        shapes, notes = _label(shapes, others, labeller, source) if len(shapes) else (shapes, [])
        removed = build.count_removed(shapes)
        fingerprint = build.publish(shapes, others, rejections)
    ignored = listing.ignored + Counter(
        map(suffix_of, ledger.with_status(others, "ignored")["id"].to_pylist())
    )
    counts = len(shapes), len(rejections), ignored.total(), dict(ignored.most_common()), read, removed
    return Summary(dataset, *counts, rejections[:5], notes, fingerprint, time.monotonic() - started)


class _Build:
    """Until `publish`, only new files are written, and the data set that was there stays whole."""

    def __init__(
        self,
        source: Location,
        dataset: Location,
        settings: PrepareSettings,
        execute: Executor,
        progress: Progress,
    ):
        self.source, self.dataset, self.settings = source, dataset, settings
        self.execute, self.progress = execute, progress
        self.manifest = read_manifest(dataset)
        self.published = ledger.read(
            dataset, [store.LEDGER] if self.manifest and (dataset / store.LEDGER).exists() else []
        )
        if self.manifest is None:
            for name in (store.LEDGER, store.REJECTED):
                if (dataset / name).exists():
                    raise UserError(
                        f"{dataset / name} belongs to no data set, and would be replaced: choose another folder."
                    )
        elif len(self.published):
            self._require_same_settings(self.manifest["settings"])
        if not len(self.published):
            if self.manifest and any(
                self.manifest["settings"][k] != getattr(settings, k)
                for k in (*FIXED_SETTINGS, *ledger.LIMITS)
            ):
                self._delete_all_but(set())  # What an unfinished first attempt staged does not fit.
            self._write_manifest(complete=False)

    def _require_same_settings(self, earlier: dict[str, object]) -> None:
        old, new = PrepareSettings.checked(earlier), self.settings
        differing = [key for key in FIXED_SETTINGS if getattr(old, key) != getattr(new, key)]
        differing += [key for key in ledger.LIMITS if getattr(old, key) > getattr(new, key)]
        if differing:
            was, now = (" ".join(f"{key}={getattr(s, key)}" for key in differing) for s in (old, new))
            raise UserError(
                f"{self.dataset} was prepared with {was}, not {now}. Give the same settings, or another folder."
            )

    def read(self, listing: Listing) -> tuple[pa.Table, int]:
        """A row for every file, and how many of them had to be read."""
        files = store.own_files(self.dataset)
        staged = sorted(name for name in files if name.startswith(f"{store.STAGING}/ledger"))
        known = pa.concat_tables([self.published, ledger.read(self.dataset, staged)])
        known = ledger.still_true(known, [entry.stamp for entry in listing.entries], files, self.settings)
        finished = ledger.among(
            pa.chunked_array([[entry.stamp for entry in listing.entries]]),
            known["stamp"].filter(known["closes"]),
        )
        waiting = [entry for entry, is_finished in zip(listing.entries, finished) if not is_finished]
        listing.entries.clear()
        settled = defaultdict(list)
        begun = known.filter(ledger.among(known["stamp"], [entry.stamp for entry in waiting]))
        for stamp, id in zip(begun["stamp"].to_pylist(), begun["id"].to_pylist()):
            settled[stamp].append(id)
        tasks = [
            intake.ReadTask(
                self.source,
                self.dataset,
                self.settings,
                batch,
                [id for e in batch for id in settled.get(e.stamp, ())],
            )
            for batch in _batches(waiting)
        ]
        fresh = ledger.read(self.dataset, self._run("Reading", tasks, [len(task.entries) for task in tasks]))
        read = len(fresh) - len(ledger.with_status(fresh, "opened"))
        return ledger.one_row_an_id(pa.concat_tables([known, fresh])), read

    def _run(self, phase: str, tasks: Sequence[Task], weights: Sequence[int]) -> list[str]:
        results, done = [], 0
        if tasks:
            self.progress(phase, done, sum(weights))
            for place, names in self.execute(tasks):
                results += names
                done += weights[place]
                self.progress(phase, done, sum(weights))
        return results

    def nothing_usable(self, rejections: list[tuple[str, str]]) -> UserError:
        lines = [
            f"{self.source} holds no usable shape.",
            *(f"  {id}: {reason}" for id, reason in rejections[:5]),
        ]
        if len(self.published):
            lines.append(f"{self.dataset} is left as it was.")
        else:
            write_csv(self.dataset / store.REJECTED, ("id", "reason"), rejections)
            lines += [f"All {len(rejections):,} are listed in {self.dataset / store.REJECTED}."] * (
                len(rejections) > 5
            )
        return UserError("\n".join(lines))

    def count_removed(self, shapes: pa.Table) -> int:
        """The source may move, but another source may not replace what this one gave."""
        earlier = ledger.with_status(self.published, "ok")
        if (
            self.manifest
            and self.manifest["source"] != self.source.uri
            and not ledger.among(earlier["hash"], shapes["hash"]).all()
        ):
            self._delete_all_but(self._files_of(self.published))
            raise UserError(
                f"{self.dataset} holds the shapes of {self.manifest['source']}, and {self.source} lacks some of them. "
                "Choose another folder, or delete this one first."
            )
        return int((~ledger.among(earlier["id"], shapes["id"])).sum())

    def publish(self, shapes: pa.Table, others: pa.Table, rejections: list[tuple[str, str]]) -> str:
        present = store.own_files(self.dataset)
        shapes, tasks, fingerprint = publishing.plan_shards(
            self.dataset, shapes, self.settings.samples, present
        )
        if self.settings.meshes and len(shapes):
            shapes, prunings = publishing.plan_pruning(self.dataset, shapes)
            tasks += prunings
        if tasks or fingerprint != (self.manifest or {}).get("fingerprint"):
            self._write_manifest(complete=False)
        self._run("Writing", tasks, [1] * len(tasks))
        rows = pa.concat_tables([shapes, others])
        store.write_table(
            self.dataset / store.LEDGER, rows.replace_schema_metadata({"fingerprint": fingerprint})
        )
        write_csv(self.dataset / store.REJECTED, ("id", "reason"), rejections)
        self._delete_all_but(self._files_of(rows))
        self._write_manifest(complete=True, shapes=len(shapes), fingerprint=fingerprint)
        return fingerprint

    @staticmethod
    def _files_of(rows: pa.Table) -> set[str]:
        return {
            name for column in ("cloud_file", "surface_file") for name in rows[column].unique().to_pylist()
        }

    def _delete_all_but(self, kept: set[str]) -> None:
        # Ledgers go first, so that none is left without some of its entry's other parts.
        for name in sorted(store.own_files(self.dataset) - kept, key=lambda name: "ledger" not in name):
            (self.dataset / name).delete()
        if not (self.dataset / store.STAGING).names():
            (self.dataset / store.STAGING).delete_folder()

    def _write_manifest(self, **state: object) -> None:
        about = {"format": store.FORMAT, "source": self.source.uri, "settings": self.settings.model_dump()}
        (self.dataset / store.MANIFEST).write_json(about | state)


def _batches(entries: list[Entry]) -> list[list[Entry]]:
    """Neighbours stay together, for the sake of zip files; the heaviest batches start first."""
    weights = [
        FILE_WEIGHT + e.size * (STEP_FACTOR if suffix_of(e.id) in (".step", ".stp") else 1) for e in entries
    ]
    target = min(max(sum(weights) // TASKS, LIGHTEST_TASK), HEAVIEST_TASK)
    batches, first, weight = [], 0, 0
    for end, more in enumerate(weights, 1):
        weight += more
        if end == len(entries) or weight + weights[end] > target:
            batches.append((-(weight // (2 * target)), first, entries[first:end]))
            first, weight = end, 0
    return [batch for *_, batch in sorted(batches)]


def _set_aside(rows: pa.Table, skip: Callable[[str, str], bool] | None) -> tuple[pa.Table, pa.Table]:
    """The rows that become the data set's, and all the others."""
    shapes = ledger.with_status(rows, "ok")
    ids, hashes = shapes["id"].to_pylist(), shapes["hash"].to_pylist()
    twins = find_twins(ids, hashes)
    aside = {id: {"reason": f"the same shape as {twin}", "twin": twin} for id, twin in twins.items()}
    if skip:
        aside |= {
            id: {"reason": "known already", "limits": ledger.NEVER}
            for id, hash in zip(ids, hashes)
            if skip(id, hash)
        }
    leaving = ledger.among(shapes["id"], aside)
    ignored = [
        row | aside[row["id"]] | {"status": "ignored"}
        for row in shapes.select(["id", "stamp", "closes"]).filter(leaving).to_pylist()
    ]
    others = rows.filter(~ledger.among(rows["status"], ["ok"]))
    return shapes.filter(~leaving), pa.concat_tables([others, pa.Table.from_pylist(ignored, ledger.SCHEMA)])


def _label(
    shapes: pa.Table, others: pa.Table, labeller: Labeller, source: Location
) -> tuple[pa.Table, list[str]]:
    beside = others.filter(others["sidecar"].is_valid())
    sidecars = dict(zip(beside["id"].to_pylist(), beside["sidecar"].to_pylist()))
    labels, splits, notes = labeller(
        Tree(shapes["id"].to_pylist(), shapes["stated_label"].to_pylist(), sidecars, source.name, [])
    )
    return ledger.with_columns(shapes, label=labels, split=splits), notes
