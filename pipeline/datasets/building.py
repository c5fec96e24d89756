"""Makes a data set, or brings one up to date: scan, read what is new, label, publish."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa

from pipeline.config import PrepareSettings
from pipeline.datasets import intake, ledger, publishing, revisions, store
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.labelling import KEYWORDS, Labeller
from pipeline.datasets.layouts import Tree
from pipeline.datasets.mixing import STRAY, stray_tables
from pipeline.datasets.progress import Progress, no_progress
from pipeline.datasets.publishing import Task
from pipeline.datasets.twins import find_twins, version_of
from pipeline.datasets.workspace import Workspace, settings_fault
from pipeline.errors import UserError
from pipeline.formats import dataset_files
from pipeline.formats.readers import CLOUD_SETS, READERS, suffix_of
from pipeline.formats.sources import Entry, scan
from pipeline.locking import sole_writer
from pipeline.storage import Location, PathLike

# Runs tasks anywhere and in any order, and yields each one's position in the list with its result.
Executor = Callable[[Sequence[Task]], Iterable[tuple[int, list[str]]]]
Runner = Callable[[str, Sequence[Task], list[int]], list[str]]
SHOWN = 5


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
    source: PathLike,
    dataset: PathLike,
    settings: PrepareSettings,
    execute: Executor = in_process,
    progress: Progress = no_progress,
) -> Summary:
    """Prepares the source's shapes as a data set, or brings one up to date."""
    started = time.monotonic()
    source, dataset, settings = Location.of(source), Location.of(dataset), PrepareSettings.within(settings)
    labeller = Labeller(settings)
    listing = scan(source, settings)
    if not listing.entries:
        raise holds_no_shapes(source)
    if dataset.info().is_file:
        raise UserError(f"{dataset} is a file: name a folder for the data set.")
    run = partial(run_tasks, execute, progress)
    with sole_writer(dataset) as held:
        workspace = Workspace(held, source, settings)
        rows, read = _read(workspace, listing.entries, run)
        if not ledger.among(rows["status"], ["ok"]).any():
            raise _nothing_usable(workspace, rows)
        shapes, others = set_aside(rows)
        del rows
        shapes, notes = with_labels(shapes, others, labeller, source)
        removed = workspace.count_removed(shapes, others)
        fingerprint = publish(workspace, shapes, others, run)
    rejections = ledger.rejections(others)
    ignored = listing.ignored + Counter(
        map(suffix_of, ledger.with_status(others, "ignored")["id"].to_pylist())
    )
    passed_over = [path for path in listing.runs if not f"{dataset}/".startswith(f"{source / path}/")]
    notes += [f"{path} is a run, and was not read." for path in passed_over[:SHOWN]]
    if strays := int(ledger.among(others["reason"], [STRAY]).sum()):
        notes.append(
            f"Ignored {strays:,} table(s) of pairs. If they are graphs, give them a folder of their own."
        )
    counts = len(shapes), len(rejections), ignored.total(), dict(ignored.most_common()), read, removed
    return Summary(dataset, *counts, rejections[:SHOWN], notes, fingerprint, time.monotonic() - started)


def holds_no_shapes(source: Location) -> UserError:
    if (source / dataset_files.MANIFEST).exists():
        return UserError(f"{source} is a data set already: give it to `shapecluster train`.")
    kinds = " ".join(sorted([*READERS, *CLOUD_SETS]))
    return UserError(f"{source} holds no shape files. These are read, in archives too: {kinds}")


def require_unchanged(source: PathLike, dataset: PathLike, settings: PrepareSettings) -> None:
    """Raises if building again would give other rows. It writes nothing, and reads only touched files."""
    source, stored, settings = Location.of(source), Dataset.open(dataset), PrepareSettings.within(settings)
    if fault := settings_fault(stored.location, stored.settings.model_dump(), settings):
        raise fault
    labeller, entries = Labeller(settings), scan(source, settings).entries
    published, files = ledger.read(stored.location, [dataset_files.LEDGER]), store.own_files(stored.location)
    known = ledger.still_true(published, [entry.stamp for entry in entries], files, settings, mend=False)
    earlier = revisions.EarlierReading(published)
    hashes, fresh, strange = set(stored.catalogue["hash"].to_pylist()), [], 0
    tasks = intake.plan(source, stored.location, settings, entries, known)
    with closing(intake.guard()):
        for row in filter(None, map(earlier.of, chain.from_iterable(task.rows() for task in tasks))):
            fresh.append({name: row[name] for name in ledger.SCHEMA.names if name in row})
            strange += row["status"] == "ok" and row["hash"] not in hashes and not version_of(row["id"])
            if strange == SHOWN:  # Enough to name: another source need not be read to its end.
                break
    rows = ledger.one_row_an_id(pa.concat_tables([known, pa.Table.from_pylist(fresh, ledger.SCHEMA)]))
    shapes, others = set_aside(rows)
    was, now = (dict(zip(t["id"].to_pylist(), t["hash"].to_pylist())) for t in (stored.catalogue, shapes))
    changes = [f"{id!r} {'has changed' if id in was else 'is new'}" for id in now if was.get(id) != now[id]]
    changes += [f"{id!r} is gone or unreadable" for id in was if id not in now and strange < SHOWN]
    if not changes:
        shapes, _ = with_labels(shapes, others, labeller, source)
        for column, choice in (("label", settings.labels), ("split", settings.split)):
            # An earlier release matched fewer of a file's keys.
            is_lenient = earlier.applies and choice not in KEYWORDS
            pairs = zip(stored.catalogue[column].to_pylist(), shapes[column].to_pylist())
            if any(old != new and not (is_lenient and old is None) for old, new in pairs):
                changes.append(f"the {column}s differ")
    if changes:
        named = ", ".join(changes[:SHOWN]) + (", ..." if len(changes) >= SHOWN else "")
        raise UserError(
            f"{source} is not what {stored.location} was prepared from: {named}. "
            "`shapecluster sync RUN SOURCE` brings a finished run up to date. "
            "To train again, choose another folder."
        )


def note_on_mended_readers(rows: pa.Table) -> str | None:
    """Returns a notice if an earlier release may have misread some of the files in a ledger."""
    if count := revisions.may_be_misread(rows).sum():
        return (
            f"An earlier release read {count:,} of this run's files, and the readers of their formats "
            "have been mended since. `shapecluster sync RUN SOURCE` reads those files again."
        )
    return None


def run_tasks(
    execute: Executor, progress: Progress, phase: str, tasks: Sequence[Task], weights: list[int]
) -> list[str]:
    results, done, total = [], 0, sum(weights)
    if tasks:
        progress(phase, done, total)
        for index, names in execute(tasks):
            results += names
            done += weights[index]
            progress(phase, done, total)
    return results


def _read(workspace: Workspace, entries: list[Entry], run: Runner) -> tuple[pa.Table, int]:
    """Returns a ledger row for every file, and how many were read. It empties `entries` to save memory."""
    dataset, settings = workspace.dataset, workspace.settings
    known = ledger.still_true(
        workspace.known(), [e.stamp for e in entries], store.own_files(dataset), settings, mend=True
    )
    tasks = intake.plan(workspace.source, dataset, settings, entries, known)
    entries.clear()
    fresh = read_files(dataset, tasks, run)
    read = int((~ledger.among(fresh["status"], ["opened"])).sum())
    return ledger.one_row_an_id(pa.concat_tables([known, fresh])), read


def read_files(dataset: Location, tasks: list[intake.ReadTask], run: Runner) -> pa.Table:
    """Runs the tasks, and then those of the files that were put off. Returns the new rows of the ledger."""
    fresh = ledger.read(dataset, run("Reading", tasks, [len(task.entries) for task in tasks]))
    tasks, fresh = intake.second_round(tasks, fresh)
    slow = ledger.read(dataset, run("Reading slow files", tasks, [1] * len(tasks)))
    return pa.concat_tables([fresh, slow])


def _nothing_usable(workspace: Workspace, rows: pa.Table) -> UserError:
    causes = ledger.rejections(rows) or zip(*(rows[name].to_pylist() for name in ("id", "reason")))
    lines = [f"{workspace.source} holds no usable shape."]
    lines += [f"  {id!r}: {reason}" for id, reason in list(causes)[:SHOWN] if reason]
    if len(workspace.published):
        return UserError("\n".join([*lines, f"{workspace.dataset} is left as it was."]))
    workspace.write_rejected(rows)
    return UserError(
        "\n".join([*lines, f"Rejected files are listed in {workspace.dataset / dataset_files.REJECTED}"])
    )


def publish(workspace: Workspace, shapes: pa.Table, others: pa.Table, run: Runner) -> str:
    dataset, settings = workspace.dataset, workspace.settings
    shapes, tasks, fingerprint = publishing.plan_shards(dataset, shapes, settings.samples)
    if shapes["surface_file"].null_count < len(shapes):
        shapes, prunings = publishing.plan_pruning(dataset, shapes)
        tasks += prunings
    if tasks or fingerprint != workspace.manifest.get("fingerprint"):
        workspace.begin_change()
    run("Writing", tasks, [1] * len(tasks))
    workspace.commit(shapes, others, fingerprint)
    return fingerprint


def set_aside(rows: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Splits the rows into those that become the data set's and all the others."""
    shapes = ledger.with_status(rows, "ok")
    ids, hashes = shapes["id"].to_pylist(), shapes["hash"].to_pylist()
    twins = find_twins(ids, hashes)
    aside = {id: {"reason": f"the same shape as {twin}", "twin": twin} for id, twin in twins.items()}
    aside |= {id: {"reason": STRAY, "twin": shape} for id, shape in stray_tables(ids, hashes).items()}
    leaving = ledger.among(shapes["id"], aside)
    ignored = [
        row | aside[row["id"]] | {"status": "ignored"}
        for row in shapes.select(["id", "stamp", "closes"]).filter(leaving).to_pylist()
    ]
    others = rows.filter(~ledger.among(rows["status"], ["ok"]))
    return shapes.filter(~leaving), pa.concat_tables([others, pa.Table.from_pylist(ignored, ledger.SCHEMA)])


def with_labels(
    shapes: pa.Table, others: pa.Table, labeller: Labeller, source: Location
) -> tuple[pa.Table, list[str]]:
    beside = others.filter(others["sidecar"].is_valid())
    sidecars = dict(zip(beside["id"].to_pylist(), beside["sidecar"].to_pylist()))
    labels, splits, notes = labeller(
        Tree(shapes["id"].to_pylist(), shapes["stated_label"].to_pylist(), sidecars, source.name, [])
    )
    return ledger.with_columns(shapes, label=labels, split=splits), notes
