"""The lists of groups and duplicates as users get them: as records, and as CSV files."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from pipeline.formats.spreadsheet import csv_bytes
from pipeline.retrieval.boxes import SIDES
from pipeline.retrieval.duplicates import Pair
from pipeline.retrieval.facts import Facts, Record
from pipeline.retrieval.filters import column_name

MEMBERS_AT_ONCE = 4096
# Lists go group by group, the most typical member first.
ORDER = [("group", "ascending"), ("typical", "descending"), ("similarity", "descending")]
PAIR_COLUMNS = ("a", "b", "deviation", "kind", "scale", "set", "row_a", "row_b", "transform", "exported")


def group_records(facts: Facts, groups: pa.Table) -> list[Record]:
    """Returns each group with its members, the most typical first."""
    groups, records = groups.sort_by(ORDER), []
    listed = zip(groups.drop_columns("row").to_pylist(), facts.of(groups["row"].to_numpy()))
    for number, pairs in groupby(listed, lambda pair: pair[0]["group"]):
        members = [own | member for member, own in pairs]
        records.append(
            {"group": number, "size": len(members), "typical": members[0]["id"], "members": members}
        )
    return records


def pair_records(facts: Facts, pairs: Sequence[Pair]) -> Iterator[Record]:
    """Yields each pair with the facts of both shapes, as `shape_a` and `shape_b`."""
    for pair, a, b in _with_facts(facts, pairs):
        cells = _pair_cells(pair)
        del cells["row_a"], cells["row_b"]
        yield cells | {"shape_a": a, "shape_b": b}


def groups_csv(facts: Facts, groups: pa.Table) -> bytes:
    groups, attributes = groups.sort_by(ORDER), facts.attributes.table.column_names
    rows = (
        [*own, *_cells(about, attributes)]
        for part in groups.to_batches(MEMBERS_AT_ONCE)
        for own, about in zip(zip(*part.to_pydict().values()), facts.of(part["row"].to_numpy()))
    )
    return csv_bytes([*groups.column_names, *_titles(attributes, groups.column_names)], rows)


def duplicates_csv(facts: Facts, pairs: Sequence[Pair]) -> bytes:
    attributes = facts.attributes.table.column_names
    titles = [f"{title}_{side}" for side in "ab" for title in _titles(attributes, ["row"])]

    def rows() -> Iterator[list[object]]:
        for pair, a, b in _with_facts(facts, pairs):
            cells = _pair_cells(pair)
            cells["transform"] = json.dumps(cells["transform"])
            yield [*cells.values(), *_cells(a, attributes), *_cells(b, attributes)]

    return csv_bytes([*PAIR_COLUMNS, *titles], rows())


def _with_facts(facts: Facts, pairs: Sequence[Pair]) -> Iterator[tuple[Pair, Record, Record]]:
    for start in range(0, len(pairs), MEMBERS_AT_ONCE):
        some = pairs[start : start + MEMBERS_AT_ONCE]
        both = facts.of(np.array([(pair.row_a, pair.row_b) for pair in some]).ravel())
        yield from zip(some, both[::2], both[1::2])


def _pair_cells(pair: Pair) -> Record:
    return {name: getattr(pair, name) for name in PAIR_COLUMNS} | {
        "deviation": round(pair.deviation, 9),
        "scale": round(pair.scale, 6),
        "transform": [float(f"{value:.9g}") for value in pair.transform.flat],
    }


def _titles(attributes: list[str], others: list[str]) -> list[str]:
    own = [*SIDES, "path", "stale"]
    return [*own, *(column_name(name, [*own, *others]) for name in attributes)]


def _cells(about: Record, attributes: list[str]) -> list[object]:
    extents = about["extents"] or [None] * len(SIDES)
    return [*extents, about["path"], about["stale"], *map(about["attributes"].get, attributes)]
