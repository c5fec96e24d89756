"""The duplicates that `shapecluster duplicates` last found, and the options that found them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from pipeline.datasets import store
from pipeline.errors import UserError
from pipeline.retrieval.duplicates import Pair
from pipeline.retrieval.sheets import reading_csv
from pipeline.runs.layout import DUPLICATES_CSV, PAIRS, state_folder
from pipeline.runs.run import Run, stored_version

SCHEMA = pa.schema(
    {
        "a": pa.string(),
        "b": pa.string(),
        "deviation": pa.float64(),
        "kind": pa.string(),
        "scale": pa.float64(),
        "set": pa.int64(),
        "row_a": pa.int64(),
        "row_b": pa.int64(),
        "transform": pa.list_(pa.float64()),
        "exported": pa.bool_(),
    }
)


@dataclass(frozen=True)
class Options:
    tolerance: str | None = "auto"  # None if release 0.3.0 found the pairs, since it did not record this.
    mirrored: bool = False
    scaled: bool = False


@dataclass(frozen=True)
class SavedPairs:
    pairs: list[Pair]
    options: Options


def read_pairs(run: Run) -> SavedPairs | None:
    if (file := state_folder(run.location, run.version) / PAIRS).exists():
        table = store.read_table(file)
        pairs = [
            Pair(**row | {"transform": np.reshape(row["transform"], (4, 4))}) for row in table.to_pylist()
        ]
        return SavedPairs(pairs, Options(**json.loads(table.schema.metadata[b"options"])))
    if (version := stored_version(run.location)) > run.version + 1:
        raise UserError(f"{run.location} has changed since it was opened: open it again.")
    return _from_csv(run) if version == 0 and (run.location / DUPLICATES_CSV).exists() else None


def write_pairs(run: Run, pairs: Sequence[Pair], options: Options) -> None:
    rows = [vars(pair) | {"transform": pair.transform.ravel()} for pair in pairs]
    schema = SCHEMA.with_metadata({"options": json.dumps(asdict(options))})
    store.write_table(state_folder(run.location, run.version) / PAIRS, pa.Table.from_pylist(rows, schema))


def _from_csv(run: Run) -> SavedPairs:
    """Release 0.3.0 kept only the CSV file."""
    ids, pairs = run.table["id"].to_pylist(), []
    with reading_csv(run.location / DUPLICATES_CSV, "duplicates") as rows:
        for row in rows:
            a, b = int(row["row_a"]), int(row["row_b"])
            number = int(row["set"]) if row["set"] else None
            measures = float(row["deviation"]), row["kind"], float(row["scale"]), number
            transform = np.reshape(json.loads(row["transform"]), (4, 4))
            pairs.append(Pair(ids[a], ids[b], *measures, a, b, transform))
    kinds = {kind for pair in pairs for kind in pair.kind.split("+")}
    return SavedPairs(pairs, Options(None, "mirrored" in kinds, "scaled" in kinds))
