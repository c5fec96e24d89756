"""Clouds held as arrays."""

import io

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.shapes.faults import UnreadableShape
from pipeline.shapes.geometry import Geometry

MOST_COLUMNS = 16


def read_npy(data: bytes, settings: PrepareSettings) -> Geometry:
    return cloud_of(np.lib.format.read_array(io.BytesIO(data), allow_pickle=False))


def cloud_of(table: np.ndarray) -> Geometry:
    """Three coordinates a row. Normals are the first three further columns that have unit length."""
    if table.ndim == 2 and len(table) in (3, 6) and table.shape[1] > MOST_COLUMNS:
        table = table.T
    if table.ndim != 2 or not 3 <= table.shape[1] <= MOST_COLUMNS or table.dtype.kind not in "fiu":
        raise UnreadableShape(f"it holds {table.shape} of {table.dtype}, not a row of x y z for each point")
    for first in range(3, table.shape[1] - 2):
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(table[:: len(table) // 64 + 1, first : first + 3].astype(float), axis=1)
        stated = lengths[lengths > 0]
        if len(stated) and np.mean(np.abs(stated - 1) < 0.03) > 0.9:
            return Geometry(table[:, :3], normals=table[:, first : first + 3])
    return Geometry(table[:, :3])
