"""Decides what becomes of each shape, from what a source holds now. Nothing here reads or writes a file."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from posixpath import basename, dirname
from typing import Any, NamedTuple

from pipeline.retrieval.catalogue import UNKNOWN


class Held(NamedTuple):
    """A shape of the run, with its path in the source at hand."""

    row: int
    id: str
    file: str
    hash: str
    present: bool  # Whether the run has its geometry.
    misread: bool  # Whether today's reader may give its file another hash.


@dataclass
class Plan:
    added: list[str] = field(default_factory=list)  # Files.
    known: list[str] = field(default_factory=list)  # Files whose shapes the run has as they are.
    revised: dict[int, str] = field(default_factory=dict)  # From a row to the file that gives its geometry.
    restored: dict[int, str] = field(default_factory=dict)  # The same, for a shape that had lost it.
    renamed: dict[int, str] = field(default_factory=dict)  # From a row to its new file.
    stale: dict[int, str] = field(default_factory=dict)  # Why each row's file no longer reads.
    deleted: list[int] = field(default_factory=list)
    removed: dict[str, str] = field(default_factory=dict)  # The files that stay out, with their hashes.

    @property
    def files_needed(self) -> list[str]:
        return [*self.added, *self.revised.values(), *self.restored.values()]


def mirrored(
    own: list[Held],
    offered: dict[str, str],
    failures: dict[str, str],
    removed: dict[str, str],
    elsewhere: Collection[tuple[str, str]],
) -> Plan:
    """Plans a sync. `elsewhere` has the id and hash of the shapes that other sources gave."""
    plan, free, gone, seen = Plan(), dict(offered), [], set()
    for shape in own:
        if shape.file in seen:  # `add` keeps a revision beside the shape that it revises.
            plan.deleted.append(shape.row)
        elif shape.file in free:
            _follow(plan, shape, shape.file, free.pop(shape.file))
        elif reason := _failure_of(shape.file, failures):
            plan.stale[shape.row] = reason
        else:
            gone.append(shape)
        seen.add(shape.file)
    plan.removed = {file: free.pop(file, content) for file, content in removed.items()}
    gone += [
        Held(-1, file, file, content, True, False)
        for file, content in removed.items()
        if file not in offered and file not in failures
    ]
    successors = _successors(gone, free)
    for shape in gone:
        if (file := successors.get(shape)) is None:
            plan.deleted += [shape.row] * (shape.row >= 0)
        elif shape.row < 0:
            del plan.removed[shape.file]
            plan.removed[file] = free.pop(file)
        else:
            plan.renamed[shape.row] = file
            _follow(plan, shape, file, free.pop(file))
    for file, content in free.items():
        (plan.known if (file, content) in elsewhere else plan.added).append(file)
    return plan


def extended(shapes: Iterable[Held], offered: dict[str, str], removed: dict[str, str]) -> Plan:
    """Plans an `add`, which replaces nothing. A shape is known by its content and its id or its file."""
    plan = Plan(removed={file: content for file, content in removed.items() if file not in offered})
    by_name = {(name, shape.hash): shape for shape in shapes for name in (shape.file, shape.id)}
    for file, content in offered.items():
        if shape := by_name.get((file, content)):
            _follow(plan, shape, file, content)
        else:
            plan.added.append(file)
    return plan


def free_ids(files: list[str], taken: set[str], name: str) -> dict[str, str]:
    """Gives each file its path as its id, or else that under the first free of `name`, `name-2` and so on."""
    clashing, used = [file for file in files if file in taken], taken.union(files)
    prefixes = (f"{name}-{number}" if number > 1 else name for number in itertools.count(1))
    prefix = next(prefix for prefix in prefixes if used.isdisjoint(f"{prefix}/{file}" for file in clashing))
    return {file: f"{prefix}/{file}" if file in taken else file for file in files}


def _follow(plan: Plan, shape: Held, file: str, content: str) -> None:
    if content == shape.hash and shape.present:
        plan.known.append(file)
    elif content == shape.hash or shape.hash.startswith(UNKNOWN):
        plan.restored[shape.row] = file
    else:
        plan.revised[shape.row] = file


def _failure_of(file: str, failures: dict[str, str]) -> str | None:
    """A file also fails with the archive or the folder that holds it."""
    while file and file not in failures:
        file = dirname(file)
    return failures.get(file)


def _successors(gone: list[Held], free: dict[str, str]) -> dict[Held, str]:
    """Pairs files that are gone with new ones. Among copies, the one of the same name or folder wins."""
    rounds: list[tuple[bool, Callable[[str, str], Hashable]]] = [
        (False, lambda file, content: (content, basename(dirname(file)), basename(file))),
        (False, lambda file, content: (content, basename(file))),
        (False, lambda file, content: (content, dirname(file))),
        (False, lambda file, content: content),
        (True, lambda file, content: (basename(dirname(file)), basename(file))),
        (True, lambda file, content: basename(file)),
    ]
    successors: dict[Held, str] = {}
    for only_misread, likeness in rounds if gone else ():
        waiting: dict[Any, list[str]] = defaultdict(list)
        for file in sorted(free.keys() - successors.values(), reverse=True):
            waiting[likeness(file, free[file])].append(file)
        for shape in gone:
            is_open = shape not in successors and (shape.misread or not only_misread)
            if is_open and (files := waiting.get(likeness(shape.file, shape.hash))):
                successors[shape] = files.pop()
    return successors
