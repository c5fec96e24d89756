"""Gathers linked shapes into sets that do not chain, and chooses the pairs to list."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations, product

from pipeline.geometry.registration.congruence import IDENTICAL, Overlay
from pipeline.retrieval.linking import SMALL_SET, Rows, Verdicts


class Sets:
    """Each member of a set is a copy of its first shape.

    Exact copies are alike in every comparison, so the earliest of them, their original, stands for all.
    `judge` compares two shapes that have no verdict. Without it, `verdicts` holds every pair of copies.
    """

    def __init__(self, verdicts: Verdicts, judge: Callable[[int, int], Overlay | None] | None) -> None:
        self._judge = judge
        self._originals: dict[int, tuple[int, Overlay]] = {}
        self._exact_copies: dict[int, list[int]] = defaultdict(list)
        for (a, b), found in sorted(verdicts.items(), key=lambda item: item[0][::-1]):
            if found and found.exact and b not in self._originals:
                original, to_original = self._original(a)
                self._originals[b] = original, found.then(to_original)
                self._exact_copies[original].append(b)
        self._verdicts: Verdicts = {}
        for (a, b), found in verdicts.items():
            (first, to_first), (second, to_second) = self._original(a), self._original(b)
            link = found and to_second.inverse.then(found).then(to_first)
            if first != second and not self._verdicts.get(pair := (min(first, second), max(first, second))):
                self._verdicts[pair] = link if first < second else link and link.inverse

    def pairs(self) -> Iterator[tuple[int | None, Rows, Overlay]]:
        """Yields each pair with the number of its set, largest set first, then those that span two sets."""
        sets = sorted(self._gather(), key=lambda members: (-len(self._with_copies(members)), members[0]))
        number_of = {member: number for number, members in enumerate(sets, 1) for member in members}
        links = sorted(pair for pair, found in self._verdicts.items() if found)
        inside: dict[int, list[Rows]] = defaultdict(list)
        spanning: list[Rows] = []
        for a, b in links:
            (inside[number_of[a]] if number_of.get(a, 0) == number_of.get(b) else spanning).append((a, b))
        for number, members in enumerate(sets, 1):
            for pair in sorted(set(self._listed(members, inside[number]))):
                if found := self._between(*pair):
                    yield number, pair, found
        for pair in sorted(pair for link in spanning for pair in self._expanded(*link)):
            if found := self._between(*pair):
                yield None, pair, found

    def _gather(self) -> list[list[int]]:
        """Returns the ascending originals of each set. The best fits are joined first."""
        first_of: dict[int, int] = {}
        members = {original: [original] for original in self._exact_copies}
        for _, (a, b) in sorted((found.rank, pair) for pair, found in self._verdicts.items() if found):
            first, later = sorted((first_of.get(a, a), first_of.get(b, b)))
            if first != later and all(self._verdict(first, row) for row in members.get(later, [later])):
                joining = members.pop(later, [later])
                members.setdefault(first, [first]).extend(joining)
                first_of |= dict.fromkeys(joining, first)
        return [sorted(rows) for rows in members.values()]

    def _listed(self, members: list[int], links: list[Rows]) -> Iterator[Rows]:
        first, *others = rows = self._with_copies(members)
        if len(rows) <= SMALL_SET:
            yield from combinations(rows, 2)
            return
        yield from ((first, row) for row in others)
        if self._judge is None:
            yield from (pair for link in links for pair in self._expanded(*link))
            yield from (pair for member in members for pair in combinations(self._shown(member), 2))
        # A true copy stays listed as one when the set's first is only its mirror image or of another size.
        plain = {b: a for a, b in reversed(links) if (found := self._verdicts[a, b]) and found.is_plain}
        for member in members:
            original = plain.get(member, member)
            yield from ((original, row) for row in self._with_copies([member]) if row != original)

    def _expanded(self, a: int, b: int) -> Iterator[Rows]:
        return ((min(pair), max(pair)) for pair in product(self._shown(a), self._shown(b)))

    def _shown(self, original: int) -> list[int]:
        rows = self._with_copies([original])
        return rows if len(rows) <= SMALL_SET else [original]

    def _with_copies(self, originals: list[int]) -> list[int]:
        return sorted(row for own in originals for row in (own, *self._exact_copies.get(own, ())))

    def _original(self, row: int) -> tuple[int, Overlay]:
        return self._originals.get(row, (row, IDENTICAL))

    def _verdict(self, a: int, b: int) -> Overlay | None:
        if (a, b) not in self._verdicts and self._judge is not None:
            self._verdicts[a, b] = self._judge(a, b)
        return self._verdicts.get((a, b))

    def _between(self, a: int, b: int) -> Overlay | None:
        """Lays `b` over `a`, by way of their originals."""
        (first, to_first), (second, to_second) = self._original(a), self._original(b)
        link = IDENTICAL if first == second else self._verdict(*sorted((first, second)))
        return link and to_second.then(link if first <= second else link.inverse).then(to_first.inverse)
