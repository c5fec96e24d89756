"""What became of each file, and where its rows are. A rerun starts from it."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config import PrepareSettings
from pipeline.datasets import revisions, store
from pipeline.formats.sources import stamp_of
from pipeline.storage import Location

LIMITS = ("max_file_mb", "max_faces", "max_expansion")
FILE_COLUMNS = ("cloud_file", "surface_file")
NEVER = 0  # The `limits` of an outcome that the next run must find again.
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "status": pa.string(),  # ok, rejected, ignored; or opened, for a file of many shapes
        "reason": pa.string(),
        "stamp": pa.int64(),  # of the entry that this came from
        "closes": pa.bool_(),  # the entry's own row, written after its members'
        "limits": pa.int64(),  # a rejection stands while the limits have this stamp
        "twin": pa.string(),  # the id that this shape is counted under instead
        "sidecar": pa.large_binary(),  # the content of a file that names classes or splits
        "stated_label": pa.string(),
        "hash": pa.string(),
        "label": pa.string(),
        "split": pa.string(),
        "size": pa.float64(),
        "area": pa.float64(),
        "centre": pa.list_(pa.float64()),
        "cloud_file": pa.string(),
        "cloud_row": pa.int32(),
        "surface_file": pa.string(),
        "surface_row": pa.int32(),
        "uses": pa.list_(pa.string()),  # the ids of the files that hold an assembly's parts
        "readers": pa.int32(),  # their version
    }
)


def limits_stamp(settings: PrepareSettings) -> int:
    return stamp_of(*(getattr(settings, limit) for limit in LIMITS))


def read(dataset: Location, names: Iterable[str]) -> pa.Table:
    """Reads these parts of a ledger as one table. The columns that format 1 lacks are null."""
    parts = (store.read_table(dataset / name) for name in names)
    return pa.concat_tables([SCHEMA.empty_table(), *parts], promote_options="default").cast(SCHEMA)


def among(column: pa.ChunkedArray, values: Iterable[object] | pa.ChunkedArray) -> np.ndarray:
    values = values if isinstance(values, pa.ChunkedArray) else pa.array(list(values), column.type)
    return pc.is_in(column, values).to_numpy()


def with_status(table: pa.Table, status: str) -> pa.Table:
    matches = among(table["status"], [status])
    return table if matches.all() else table.filter(matches)


def rejections(table: pa.Table) -> list[tuple[str, str]]:
    rejected = with_status(table, "rejected")
    return list(zip(rejected["id"].to_pylist(), rejected["reason"].to_pylist()))


def with_columns(table: pa.Table, **columns: Sequence[object] | np.ndarray | pa.Array) -> pa.Table:
    for name, values in columns.items():
        field = SCHEMA.field(name)
        column = values.cast(field.type) if isinstance(values, pa.Array) else pa.array(values, field.type)
        table = table.set_column(table.schema.get_field_index(name), field, column)
    return table


def with_rejections(table: pa.Table, reasons: dict[str, str], settings: PrepareSettings) -> pa.Table:
    """Turns the rows of these ids into rejections, which stand until their files change."""
    leaving = among(table["id"], reasons)
    rejected = [
        row | {"status": "rejected", "reason": reasons[row["id"]], "limits": limits_stamp(settings)}
        for row in table.select(["id", "stamp", "closes", "readers"]).filter(leaving).to_pylist()
    ]
    return pa.concat_tables([table.filter(~leaving), pa.Table.from_pylist(rejected, SCHEMA)])


def one_row_an_id(table: pa.Table) -> pa.Table:
    """Sorts the rows by id, and keeps the first of those that share one."""
    order = pc.sort_indices(table["id"]).to_numpy()
    ids = table["id"].take(order)
    is_first = np.concatenate([[True], pc.not_equal(ids[1:], ids[:-1]).to_numpy()])
    return table.take(order[is_first[: len(order)]])


def still_true(
    known: pa.Table,
    stamps: Sequence[int],
    files: set[str],
    settings: PrepareSettings,
    mend: bool | np.ndarray,
) -> pa.Table:
    """Keeps the rows that need no reading again. An entry's closing row stays only if all its others do.

    Where `mend` holds, the rows that an earlier release may have misread need it too.
    """
    is_current = among(known["stamp"], stamps)
    changed, known = known["id"].filter(~is_current), known.filter(is_current)
    sound = among(known["limits"], [None, limits_stamp(settings)])
    if np.any(mend):
        sound &= ~(revisions.outdated(known) & np.broadcast_to(mend, len(is_current))[is_current])
    uses = known["uses"].combine_chunks()
    parts = pa.chunked_array([uses.flatten()])
    sound[pc.list_parent_indices(uses).to_numpy()[among(parts, changed) | ~among(parts, known["id"])]] = False
    for column in FILE_COLUMNS:
        sound &= among(known[column], [None, *files])
    sound &= among(known["twin"], [None]) | among(known["twin"], known["id"].filter(sound))
    unfinished = among(known["stamp"], known["stamp"].filter(~sound))
    unfinished |= ~among(known["stamp"], known["stamp"].filter(known["closes"]))
    holds_others = among(known["closes"], [True]) | among(known["status"], ["opened"])
    return known.filter(sound & ~(unfinished & holds_others))
