"""The app's view of the duplicates: sets to review, in some order, and the decisions on them."""

import zlib
from collections import defaultdict
from dataclasses import asdict
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from pipeline.explorer.browsing import PAGE, Browser, Json
from pipeline.geometry.registration.congruence import Overlay
from pipeline.retrieval.decisions.journal import Conflict, Entry, Journal
from pipeline.retrieval.decisions.review_sets import KINDS, Kind, ReviewSet, review_sets
from pipeline.retrieval.decisions.reviews import Action, Decisions, record_review
from pipeline.retrieval.duplicates import Pair

NAMES_IN_ROW = 3


class Listing(BaseModel):
    """Which sets the user has asked for, and in which order."""

    kind: Kind | None = None  # Left out, it is the first kind that has any.
    status: Literal["all", "open", "decided"] = "all"
    sort: Literal["count", "difference", "size", "name"] = "count"
    text: str = Field("", max_length=1000)
    where: list[str] = []
    start: int = Field(0, ge=0)
    # The set that is open is named by two of its shapes, so that its address outlives a new search.
    first: str | None = None
    member: str | None = None


class Decision(BaseModel):
    kind: Kind
    first: str
    member: str
    target: str
    action: Action
    stamp: str  # Of the set and its review, as the user saw them.
    by: str = Field(max_length=100)
    overrule: bool = False


class Consolidator:
    def __init__(self, browser: Browser, journal: Journal) -> None:
        self.browser, self.collection, self._journal = browser, browser.collection, journal
        self._latest: tuple[int, Decisions] | None = None  # With the number of entries behind it.

    @cached_property
    def sets(self) -> list[ReviewSet]:
        return review_sets(self.collection.duplicates() or [], len(self.collection))

    def decisions(self) -> Decisions:
        entries, latest = self._journal.entries(), self._latest
        if latest is None or latest[0] != len(entries):
            latest = self._latest = len(entries), Decisions(self.collection, entries, self.sets)
        return latest[1]

    def chosen(self, listing: Listing) -> list[ReviewSet]:
        """Returns the sets of every kind and status in which some shape meets the filters, in order."""
        allowed = self.browser.allowed(listing.where)
        if listing.text:
            allowed &= np.isin(np.arange(len(allowed)), self.browser.finder.rows(listing.text))
        passes = allowed.tolist()
        sets = [own for own in self.sets if any(passes[row] for member in own.members for row in member)]
        if listing.sort == "difference":
            sets.sort(key=lambda own: -(own.size_ratio if own.kind == "resized" else own.deviation))
        elif listing.sort != "count":
            values = self.collection.table["id" if listing.sort == "name" else "size"].to_pylist()
            sets.sort(key=lambda own: values[own.members[0][0]], reverse=listing.sort == "size")
        return sets

    def page(self, listing: Listing) -> Json:
        if (options := self.collection.duplicate_options) is None:
            return {"options": None}
        sets, decisions = self.chosen(listing), self.decisions()
        kind = self._kind(listing)
        counts = {own: {"sets": 0, "decided": 0} for own in KINDS}
        for own in sets:
            counts[own.kind]["sets"] += 1
            counts[own.kind]["decided"] += decisions.of(own).status == "decided"
        listed = [own for own in sets if own.kind == kind and has_status(own, listing, decisions)]
        rows = [self._summary(own, decisions) for own in listed[listing.start : listing.start + PAGE]]
        return {
            "options": asdict(options),
            "kind": kind,
            "counts": counts,
            "total": len(listed),
            "sets": rows,
        }

    def detail(self, listing: Listing, most_members: int) -> Json | None:
        """Returns the set that is named, or else the first in the list, with the ways to its neighbours."""
        decisions, kind = self.decisions(), self._kind(listing)
        sets = [own for own in self.chosen(listing) if own.kind == kind]
        is_listed = [has_status(own, listing, decisions) for own in sets]
        if listing.first is None:
            shown = next((own for own, listed in zip(sets, is_listed) if listed), None)
        else:
            shown = self._find(kind, listing.first, listing.member)
        if shown is None:
            return None
        at = sets.index(shown) if shown in sets else -1
        indices = np.flatnonzero(is_listed)
        before, after = indices[indices < at][-1:], indices[indices > at][:1]
        review, rows = decisions.of(shown), decisions.representatives(shown)
        members = [
            shape
            | {
                "standsFor": len(shown.members[number]) - 1,
                "deviation": shown.pairs[number].deviation if number in shown.pairs else None,
                "scale": shown.scale(number),
                "fate": review.fate(number),
            }
            for number, shape in enumerate(self.browser.shapes(rows[:most_members]))
        ]
        return self._summary(shown, decisions) | {
            "members": members,
            "history": [_told(entry) for entry in reversed(review.history)],
            "stamp": self._stamp(shown, decisions),
            "position": int((indices <= at).sum()) if at in indices else None,
            "total": len(indices),
            "previous": self._address(sets[before[0]], decisions) if len(before) else None,
            "next": self._address(sets[after[0]], decisions) if len(after) else None,
        }

    def decide(self, decision: Decision) -> None:
        with self._journal.turn():
            decisions, shown = self.decisions(), self._find(decision.kind, decision.first, decision.member)
            if shown is None or self._stamp(shown, decisions) != decision.stamp:
                history = decisions.of(shown).history if shown else ()
                news = f" The latest decision on it is {history[-1]['by']}'s." if history else ""
                raise Conflict(f"This set changed while you were looking, so nothing was recorded.{news}")
            review, row = decisions.of(shown), self.collection.require_row(decision.target)
            if (owner := review.owner) not in (None, decision.by) and not decision.overrule:
                raise Conflict(f"{owner} has decided on this set, so nothing was recorded.")
            if (member := shown.member_of(row)) is None:
                raise Conflict(f"{decision.target} is not in this set.")
            after = review.after(decision.action, member)
            record_review(self.collection, self._journal, decision.by, shown, after)

    def overlay(self, a: int, b: int) -> Overlay | None:
        """Returns how `duplicates` laid `b` over `a`, if it listed the two."""
        if (pair := self._pairs.get((a, b)) or self._pairs.get((b, a))) is None:
            return None
        is_mirrored, is_scaled = (kind in pair.kind for kind in ("mirrored", "scaled"))
        found = Overlay(pair.deviation, pair.transform, is_mirrored, is_scaled, pair.exported)
        return found if pair.row_a == a else found.inverse

    @cached_property
    def _pairs(self) -> dict[tuple[int, int], Pair]:
        return {(pair.row_a, pair.row_b): pair for pair in self.collection.duplicates() or []}

    @cached_property
    def _holding(self) -> dict[int, list[ReviewSet]]:
        holding = defaultdict(list)
        for own in self.sets:
            for row in own.rows:
                holding[row].append(own)
        return holding

    def _kind(self, listing: Listing) -> Kind:
        return listing.kind or (self.sets[0].kind if self.sets else KINDS[0])

    def _find(self, kind: Kind, *ids: str | None) -> ReviewSet | None:
        """Finds the set that holds these shapes, or the one of them that is still in the run."""
        rows = [row for id in ids if id is not None and (row := self.collection.row_of(id)) is not None]
        sets = self._holding.get(rows[0], []) if rows else []
        return next((own for own in sets if own.kind == kind and rows[-1] in own.rows), None)

    def _address(self, shown: ReviewSet, decisions: Decisions) -> Json:
        first, member = self.collection.table["id"].take(decisions.representatives(shown)[:2]).to_pylist()
        return {"kind": shown.kind, "first": first, "member": member}

    def _summary(self, shown: ReviewSet, decisions: Decisions) -> Json:
        review = decisions.of(shown)
        return {
            "address": self._address(shown, decisions),
            "size": len(shown.members),
            "deviation": shown.deviation,
            "sizeRatio": shown.size_ratio,
            "status": review.status,
            "owner": review.owner,
            "shapes": self.browser.shapes(decisions.representatives(shown)[:NAMES_IN_ROW]),
        }

    def _stamp(self, shown: ReviewSet, decisions: Decisions) -> str:
        shapes = self.collection.table.select(["key", "hash"]).take(shown.rows).to_pydict()
        latest = [entry["name"] for entry in decisions.of(shown).history[-1:]]
        return f"{zlib.crc32(repr((shapes, latest)).encode()):08x}"


def has_status(shown: ReviewSet, listing: Listing, decisions: Decisions) -> bool:
    """A set that has changed since its decision counts as open."""
    is_decided = decisions.of(shown).status == "decided"
    return listing.status == "all" or is_decided == (listing.status == "decided")


def _told(entry: Entry) -> Json:
    ids = {name: [entry["shapes"][index][1] for index in entry[name]] for name in ("keep", "different")}
    return {"by": entry["by"], "at": entry["at"]} | ids
