"""Decisions on sets of duplicates: which part to keep, and which are not the same after all.

A decision is stored with its shapes, not with its set, so it outlives a new search for duplicates.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pipeline.retrieval.collection import Collection
from pipeline.retrieval.decisions.journal import Entry, Journal, current_rows, references
from pipeline.retrieval.decisions.review_sets import KINDS, ReviewSet

TOPIC = "duplicates"
Status = Literal["open", "changed", "decided"]
Fate = Literal["keep", "replace", "not the same", "undecided"]
Action = Literal["keep", "different", "same", "clear"]


@dataclass(frozen=True)
class Review:
    """What has been decided on a set. Members are named by their index in it."""

    status: Status = "open"  # `changed` means that a part has joined, left or been revised since.
    keep: int | None = None
    different: frozenset[int] = frozenset()
    history: tuple[Entry, ...] = ()  # The latest is last, and it alone counts.

    @property
    def owner(self) -> str | None:
        """Who made the decision that counts, unless there is none or it has been taken back."""
        latest = self.history[-1] if self.history else None
        return latest["by"] if latest and (latest["keep"] or latest["different"]) else None

    def fate(self, member: int) -> Fate:
        if member in self.different:
            return "not the same"
        if member == self.keep:
            return "keep"
        if self.status != "decided":
            return "undecided"
        return "not the same" if self.keep is None else "replace"

    def after(self, action: Action, member: int) -> Review:
        # The last of a set whose others are all different has no mark of its own to take back.
        if action == "clear" or (action == "same" and member not in self.different):
            return UNDECIDED
        if action == "different":
            return replace(
                self, keep=None if self.keep == member else self.keep, different=self.different | {member}
            )
        return replace(
            self, keep=member if action == "keep" else self.keep, different=self.different - {member}
        )


UNDECIDED = Review()


class Decisions:
    """The review of every set. `sets` come kind by kind, as `review_sets` lists them."""

    def __init__(self, collection: Collection, entries: Sequence[Entry], sets: Sequence[ReviewSet]) -> None:
        self._entries, self._rows = entries, current_rows(collection, entries)
        self._hashes = collection.table["hash"]
        self._naming: dict[tuple[str, int], set[int]] = defaultdict(set)
        for number, (entry, rows) in enumerate(zip(entries, self._rows)):
            for row in rows:
                self._naming[entry["kind"], row].add(number)
        self._reviews: dict[ReviewSet, Review] = {}
        self._replaced: dict[int, int] = {}  # For a row, the index of the first kind in which it is replaced.
        named = {row for _, row in self._naming}
        for shapes in (own for own in sets if not named.isdisjoint(own.rows)):
            review = self._reviews[shapes] = self._applied(shapes)
            for member, row in enumerate(self.representatives(shapes)):
                if review.fate(member) == "replace":
                    self._replaced.setdefault(row, KINDS.index(shapes.kind))

    def of(self, shapes: ReviewSet) -> Review:
        return self._reviews.get(shapes, UNDECIDED)

    def representatives(self, shapes: ReviewSet) -> list[int]:
        """Returns a row for each member: of the shapes that it stands for, the first that is being kept."""
        kind = KINDS.index(shapes.kind)
        return [
            min(member, key=lambda row: self._replaced.get(row, kind) < kind) for member in shapes.members
        ]

    def _applied(self, shapes: ReviewSet) -> Review:
        """Applies the latest entry that names at least two of the set's members."""
        once, twice = set[int](), set[int]()
        for member in shapes.members:
            naming = set[int]().union(*(self._naming.get((shapes.kind, row), ()) for row in member))
            once, twice = once | naming, twice | (once & naming)
        if not twice:
            return UNDECIDED
        entry, rows = self._entries[max(twice)], self._rows[max(twice)]
        member_of = {row: number for number, member in enumerate(shapes.members) for row in member}
        unchanged = {
            index: member_of[row]
            for index, (row, (_, _, content)) in enumerate(zip(rows, entry["shapes"]))
            if row in member_of and self._hashes[row].as_py() == content
        }
        keep = next((unchanged[index] for index in entry["keep"] if index in unchanged), None)
        different = frozenset(unchanged[index] for index in entry["different"] if index in unchanged) - {keep}
        has_changed = len(set(unchanged.values())) < len(shapes.members) or (entry["keep"] and keep is None)
        status: Status = "open"
        if has_changed and (entry["keep"] or entry["different"]):
            status = "changed"
        elif keep is not None or len(different) >= len(shapes.members) - 1:
            status = "decided"
        return Review(status, keep, different, tuple(self._entries[number] for number in sorted(twice)))


def record_review(
    collection: Collection, journal: Journal, by: str, shapes: ReviewSet, review: Review
) -> None:
    owners = [number for number, member in enumerate(shapes.members) for _ in member]
    journal.append(
        by,
        kind=shapes.kind,
        shapes=references(collection, shapes.rows),
        keep=[index for index, owner in enumerate(owners) if owner == review.keep],
        different=[index for index, owner in enumerate(owners) if owner in review.different],
    )
