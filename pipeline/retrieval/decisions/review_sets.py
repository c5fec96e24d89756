"""Sorts the pairs of `duplicates` into sets that each ask one question.

The kinds nest. True copies are gathered first, and count as one part among near-duplicates; those count as
one among mirror images, and those as one among other sizes. So no two shapes are reviewed together twice.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.retrieval.duplicates import Pair

Kind = Literal["copy", "near", "mirrored", "resized"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(eq=False)
class ReviewSet:
    kind: Kind
    members: list[list[int]]  # For each, its own row and then the rows that it stands for.
    pairs: dict[int, Pair] = field(default_factory=dict)  # A member's pair with the first, by its index.
    deviation: float = 0.0  # The largest of any pair, in mm.

    @property
    def rows(self) -> list[int]:
        return [row for member in self.members for row in member]

    @property
    def size_ratio(self) -> float:
        """The size of the largest member over that of the smallest."""
        scales = [1.0, *filter(None, map(self.scale, self.pairs))]
        return max(scales) / min(scales)

    def member_of(self, row: int) -> int | None:
        return next((number for number, member in enumerate(self.members) if row in member), None)

    def scale(self, member: int) -> float | None:
        """Returns a member's size over that of the first, if the two were listed as a pair."""
        if (pair := self.pairs.get(member)) is None:
            return None
        return pair.scale if pair.row_a in self.members[0] else 1 / pair.scale


def kind_of(pair: Pair) -> Kind:
    if pair.kind == "copy":
        return "copy" if pair.exported else "near"
    return "mirrored" if pair.kind == "mirrored" else "resized"


def review_sets(pairs: Sequence[Pair], count: int) -> list[ReviewSet]:
    """Returns the sets among `count` shapes, kind by kind and the largest first."""
    sets: list[ReviewSet] = []
    firsts = list(range(count))  # The row that stands for each shape so far.
    involved = sorted({row for pair in pairs for row in (pair.row_a, pair.row_b)})
    for kind in KINDS:
        members = defaultdict(list)
        for row in involved:
            members[firsts[row]].append(row)
        links = [(firsts[pair.row_a], firsts[pair.row_b], pair) for pair in pairs if kind_of(pair) == kind]
        joined = _firsts_of_components([(a, b) for a, b, pair in links if pair.set is not None], count)
        # Sets do not chain, so a pair that spans two of them is a set of its own.
        linked = defaultdict(list)
        for a, b, pair in links:
            if a != b:
                linked[joined[a] if joined[a] == joined[b] else (min(a, b), max(a, b))].append((a, b, pair))
        found = [_set_of(kind, own, members) for own in linked.values()]
        sets += sorted(found, key=lambda own: (-len(own.members), own.members[0][0]))
        firsts = [joined[first] for first in firsts]
    return sets


def _set_of(kind: Kind, links: list[tuple[int, int, Pair]], members: dict[int, list[int]]) -> ReviewSet:
    firsts = sorted({first for a, b, _ in links for first in (a, b)})
    index = {first: number for number, first in enumerate(firsts)}
    with_first = {index[max(a, b)]: pair for a, b, pair in reversed(links) if min(a, b) == firsts[0]}
    deviation = max(pair.deviation for _, _, pair in links)
    return ReviewSet(kind, [members[first] for first in firsts], with_first, deviation)


def _firsts_of_components(links: list[tuple[int, int]], count: int) -> list[int]:
    ends = np.array(links, np.int64).reshape(-1, 2).T
    labels = connected_components(coo_array((np.ones(len(links)), tuple(ends)), (count, count)))[1]
    return np.unique(labels, return_index=True)[1][labels].tolist()
