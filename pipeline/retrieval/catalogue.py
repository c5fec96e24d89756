"""The catalogue says, for each row of `descriptors.parquet`, where the shape came from and is stored."""

import numpy as np
import pyarrow as pa

from pipeline.datasets import store
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.geometry.registration.moments import INVARIANTS
from pipeline.runs.layout import state_folder
from pipeline.storage import Location

FILE = "shapes.parquet"
TRAINING_SET = ""  # The `batch` of the shapes that lie in the data set that the run was trained on.
UNKNOWN = "unknown-"  # Starts the hash of a shape that was lost before it was measured.
MEASURES = pa.schema(
    {
        "hash": pa.string(),
        "size": pa.float64(),
        "centre": pa.list_(pa.float64()),
        "radius": pa.float64(),  # root mean square, mm
        "invariants": pa.list_(pa.float32(), INVARIANTS),
    }
)
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "key": pa.int64(),  # It outlasts renames and revisions, and is never used again. Keys ascend.
        "source": pa.string(),  # The URI of the folder, archive or file that it was read from.
        "file": pa.string(),  # Its path within that source.
        "stale": pa.string(),  # Why that file no longer reads, if it does not.
        "batch": pa.string(),  # The folder in RUN/added that holds its geometry.
        "has_surface": pa.int8(),
    }
    | dict(zip(MEASURES.names, MEASURES.types))
)


def read_catalogue(run: Location, version: int) -> pa.Table:
    file = state_folder(run, version) / FILE
    if not file.exists():
        raise UserError(f"{file} is missing. If the run has changed meanwhile, try again; else restore it.")
    return store.read_table(file).cast(SCHEMA).combine_chunks()


def measures_of(dataset: Dataset, rows: np.ndarray) -> pa.Table:
    """Measures these ascending rows of a data set."""
    parts = [MEASURES.empty_table()]
    for some, points, normals in dataset.batches(rows):
        radii, invariants = zip(*map(dataset.modality.radius_and_invariants, points, normals))
        listed = dataset.catalogue.select(["hash", "size", "centre"]).take(some)
        flat = np.array(invariants, np.float32).ravel()
        columns = [listed["size"].to_numpy() * radii, pa.FixedSizeListArray.from_arrays(flat, INVARIANTS)]
        parts.append(pa.table([*listed.columns, *columns], schema=MEASURES))
    return pa.concat_tables(parts)


def path_of(source: str, file: str) -> str:
    """Joins a source and a path within it. A source that is one shape file is named by its own name."""
    folder, _, name = source.rpartition("/")
    is_own = file == name or ("." in name and file.startswith(f"{name}/") and _holds_clouds(name))
    return f"{folder if is_own else source}/{file}" if source else file


def _holds_clouds(name: str) -> bool:
    from pipeline.formats.kinds import Kind, kind_of  # Imports the readers, which a search by id never needs.

    return kind_of(name) not in (Kind.OTHER, Kind.ARCHIVE)
