"""Clouds held as arrays: NPY, and HDF5 files of many."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.shapes.archives import Allowance
from pipeline.shapes.faults import UnreadableShape, require_file_size
from pipeline.shapes.geometry import Geometry

MOST_COLUMNS = 16


def read_npy(data: bytes, settings: PrepareSettings) -> Geometry:
    table = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    if table.dtype.names and {"x", "y", "z"} <= set(table.dtype.names):
        names = [name for name in ("x", "y", "z", "nx", "ny", "nz") if name in table.dtype.names]
        table = np.stack([table[name].ravel() for name in names], axis=1)
    return cloud_of(table[0] if table.ndim == 3 and len(table) == 1 else table)


def read_hdf5(
    stream: Any, allowance: Allowance, settings: PrepareSettings
) -> Iterator[tuple[str, str | None, Callable[[], Geometry]]]:
    """Each cloud's name, its class, and a way to read it."""
    import h5py

    # Clouds are read one by one, so the cache must hold every compressed chunk that one of them spans.
    with h5py.File(stream, rdcc_nbytes=256 << 20, rdcc_nslots=100_003) as file:

        def array(*names: str) -> Any:
            """Links and outside storage are not followed: they could name any file of this machine."""
            found = (file[n] for n in names if isinstance(file.get(n, getlink=True), h5py.HardLink))
            return next(
                (a for a in found if isinstance(a, h5py.Dataset) and not (a.external or a.is_virtual)), None
            )

        points, normals = array("data", "points", "point_clouds", "xyz"), array("normal", "normals")
        if points is None:
            raise UnreadableShape("it has no array named 'data' or 'points'")
        if points.ndim not in (2, 3) or len(points) == 0:
            raise UnreadableShape(f"its array has the shape {points.shape}, not clouds x points x 3")
        count = len(points) if points.ndim == 3 else 1
        allowance.spend(points.nbytes)
        require_file_size(points.nbytes // count, settings.max_file_mb)
        if normals is not None and normals.shape != points.shape:
            normals = None
        labels = array("label", "labels")
        classes = [None] * count if labels is None or labels.size != count else np.ravel(labels[()]).tolist()

        def load(place: Any) -> Geometry:
            cloud = cloud_of(points[place])
            return (
                cloud
                if normals is None
                else Geometry(cloud.vertices, normals=cloud_of(normals[place]).vertices)
            )

        for place, label in enumerate(classes):
            yield str(place), _class_name(label), partial(load, place if points.ndim == 3 else ())


def _class_name(label: object) -> str | None:
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return None if label is None else str(label).removesuffix(".0")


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
