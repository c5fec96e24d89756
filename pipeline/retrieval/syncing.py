"""Makes a run's shapes from one source mirror it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from posixpath import basename
from typing import Any

from pipeline.datasets.building import holds_no_shapes
from pipeline.errors import UserError
from pipeline.locking import sole_writer
from pipeline.retrieval.changing.planning import Held, Plan, mirrored
from pipeline.retrieval.changing.reading import Labour
from pipeline.retrieval.changing.visit import Visit
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.drift import WORTH_TRAINING, unfamiliar_share
from pipeline.retrieval.sources import is_within
from pipeline.runs.run import Run
from pipeline.storage import Location, PathLike


@dataclass(frozen=True)
class Changes:
    """What a sync did, or would do. Shapes are named by id."""

    added: list[str]
    changed: list[str]
    renamed: dict[str, str]  # From the old id to the new one.
    deleted: list[str]
    restored: list[str]  # They had lost their geometry.
    stale: dict[str, str]  # Why each one's file no longer reads. It keeps its last good shape.
    rejected: dict[str, str]  # Every file of the source that cannot be read, and why.
    unchanged: int
    kept_out: int  # The files that `remove` keeps out.
    read: int  # The files that had to be read.
    total: int  # The shapes in the run.
    new_source: bool
    moved_from: list[str]  # The known sources that this one was found to be, at another place.
    assumed_tolerance: bool  # Release 0.3.0 had found the duplicates, and `auto` has found them again.
    unfamiliar: float  # The share of the run's shapes that are of kinds that training never saw.

    @property
    def worth_training(self) -> bool:
        return self.unfamiliar >= WORTH_TRAINING


def sync(
    run: PathLike,
    source: PathLike,
    overrides: dict[str, Any] | None = None,
    *,
    dry_run: bool = False,
    force: bool = False,
    labour: Labour | None = None,
) -> Changes:
    """Brings new, changed, renamed and deleted files into a run, without training.

    A dry run writes nothing to the run. Without `force`, it refuses to delete most of a source's shapes.
    """
    source = Location.of(source)
    with _holding(Run.open(run).location, dry_run) as (location, scratch):
        before = Collection(Run(location))
        visit = Visit(before, source, overrides or {}, labour or Labour(), mirroring=True)
        if not visit.entries and visit.target.is_new:
            raise holds_no_shapes(source)
        visit.read(scratch)
        moved_from, target = _take_over_moved(visit, force), visit.target
        own = [shape for shape in visit.held[target.source.uri] if is_within(shape.file, target.scope)]
        others = (shapes for uri, shapes in visit.held.items() if uri != target.source.uri)
        elsewhere = {(shape.id, shape.hash) for shapes in others for shape in shapes}

        def planned() -> Plan:
            failures = visit.reading.failures()
            return mirrored(own, visit.offered, failures, visit.target.source.removed, elsewhere)

        _require_most_to_stay(plan := planned(), own, len(before), source, force)
        plan, batch = (plan, None) if dry_run else visit.stored(plan, planned)
        new_ids, after = visit.ids(plan), before if dry_run else visit.commit(plan, batch)
    ids = {shape.row: shape.id for shape in own}
    now = ids | {row: new_ids[file] for row, file in plan.renamed.items()}
    return Changes(
        added=[new_ids[file] for file in plan.added],
        changed=[now[row] for row in plan.revised],
        renamed={ids[row]: now[row] for row in plan.renamed},
        deleted=[ids[row] for row in plan.deleted],
        restored=[now[row] for row in plan.restored],
        stale={ids[row]: reason for row, reason in plan.stale.items()},
        rejected=dict(visit.reading.rejections()),
        unchanged=len(set(plan.known).difference(plan.renamed.values())),
        kept_out=len(plan.removed.keys() & visit.offered.keys()),
        read=len(visit.reading.read),
        total=len(before) + len(plan.added) - len(plan.deleted),
        new_source=target.is_new and not visit.absorbed,
        moved_from=moved_from,
        assumed_tolerance=after.duplicate_options != before.duplicate_options,
        unfamiliar=unfamiliar_share(after),
    )


@contextmanager
def _holding(run: Location, dry_run: bool) -> Iterator[tuple[Location, Location | None]]:
    """Locks the run, or else gives a dry run a folder of its own to read into."""
    if dry_run:
        with tempfile.TemporaryDirectory() as scratch:
            yield run, Location.of(scratch)
    else:
        with sole_writer(run) as held:
            yield held, None


def _take_over_moved(visit: Visit, force: bool) -> list[str]:
    """Finds the known sources that have most of their shapes here, and makes those shapes this source's."""
    target, moved = visit.target, []
    uri, suspect = target.source.uri, visit.namesake and visit.namesake.uri
    for other in [other for other in visit.held if other != uri]:
        if _has_moved_here(visit, visit.held[other]) or (force and other == suspect):
            moved.append(other)
        elif other == suspect:
            raise UserError(
                f"{uri} has the file names of the known source {other}, but mostly other shapes. Nothing "
                "was changed. If it is another source, begin with `shapecluster add`. If it is the same one, "
                "give --force."
            )
    removed = dict(target.source.removed)
    for other in moved:
        visit.held[uri] = sorted(visit.held[uri] + visit.held.pop(other))
        removed |= visit.sources.by_uri[other].removed if other in visit.sources.by_uri else {}
    visit.absorbed.update(moved)
    visit.target = replace(target, source=target.source.model_copy(update={"removed": removed}))
    return moved


def _has_moved_here(visit: Visit, shapes: list[Held]) -> bool:
    offered = visit.offered
    if not visit.target.is_new:
        # `add` may have met the source at its new place first, and skipped the shapes that were known.
        shared = sum(offered.get(shape.id) == shape.hash for shape in shapes)
        return not visit.target.scope and 2 * shared > max(len(shapes), len(offered))
    contents = {(basename(file), content) for file, content in offered.items()}
    names = {name for name, _ in contents}
    shared = sum(
        basename(shape.file) in names
        if shape.misread or not shape.present
        else (basename(shape.file), shape.hash) in contents
        for shape in shapes
    )
    return 2 * shared > len(shapes)


def _require_most_to_stay(plan: Plan, own: list[Held], total: int, source: Location, force: bool) -> None:
    files, deleted = {shape.file for shape in own}, set(plan.deleted)
    gone = files - {shape.file for shape in own if shape.row not in deleted}
    if len(deleted) == total and not plan.added:
        raise UserError(f"{source} holds none of the run's shapes. Is it mounted? Nothing was changed.")
    if 2 * len(gone) > len(files) and not force:
        raise UserError(
            f"{len(gone):,} of the {len(files):,} shapes from {source} are gone, such as {min(gone)!r}. "
            "Is it mounted? Nothing was changed. If they were meant to go, give --force. "
            "With --dry-run as well, that only lists them."
        )
