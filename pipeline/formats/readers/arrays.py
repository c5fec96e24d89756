"""Clouds held as arrays: NPY, and NPZ and HDF5 files, which may hold many."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.archives import Allowance, open_zip, read_zip_member, zip_members
from pipeline.formats.readers.tu import Member
from pipeline.geometry.faults import NotAShape, UnreadableShape, cut_short, require_file_size
from pipeline.geometry.types import Geometry

MOST_COLUMNS = 16
POINT_NAMES = ("data", "points", "point_clouds", "xyz")


def read_npy(data: bytes, settings: PrepareSettings) -> Geometry:
    try:
        table = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except ValueError as error:
        if str(error).startswith("EOF"):
            raise cut_short("its array ends early") from None
        raise
    if table.dtype.names and {"x", "y", "z"} <= set(table.dtype.names):
        names = [name for name in ("x", "y", "z", "nx", "ny", "nz") if name in table.dtype.names]
        table = np.stack([table[name].ravel() for name in names], axis=1)
    return cloud_of(table[0] if table.ndim == 3 and len(table) == 1 else table)


def read_npz(data: bytes, settings: PrepareSettings) -> Geometry:
    (_, _, load), *others = members_of_npz(data, settings)
    if others:
        raise UnreadableShape(f"it holds {len(others) + 1:,} clouds, where one shape is needed")
    return load()


def members_of_npz(data: bytes, settings: PrepareSettings) -> list[Member]:
    """Lists one mesh, one cloud or many clouds. An array of another name counts if only it can be points."""
    archive, allowance = open_zip(io.BytesIO(data)), Allowance(len(data), settings)
    arrays = {}
    for member in zip_members(archive, allowance, settings):
        require_file_size(member.file_size, settings.max_file_mb)
        content = io.BytesIO(read_zip_member(archive, member, settings))
        if b"'|O'" not in content.getvalue()[:128]:  # Python objects are never unpickled.
            arrays[member.filename.removesuffix(".npy").lower()] = np.lib.format.read_array(content)

    def array(*names: str) -> Any:
        return next((arrays[name] for name in names if name in arrays), None)

    possible = [name for name, found in arrays.items() if found.ndim in (2, 3) and found.shape[-1] in (3, 6)]
    if (points := array(*POINT_NAMES, "vertices", "verts", *possible[: len(possible) == 1])) is None:
        fault = UnreadableShape if possible else NotAShape
        raise fault(f"it has no array named 'points', only {', '.join(list(arrays)[:8]) or 'none'}")
    if (faces := array("faces", "triangles")) is not None and points.ndim == 2:
        return [("0", None, partial(Geometry, points, faces))]
    return list(_clouds(points, array, settings))


def read_hdf5(stream: Any, allowance: Allowance, settings: PrepareSettings) -> Iterator[Member]:
    import h5py

    # Clouds are read one by one, so the cache must hold every compressed chunk that one of them spans.
    with h5py.File(stream, rdcc_nbytes=256 << 20, rdcc_nslots=100_003) as file:

        def array(*names: str) -> Any:
            """Links and outside storage are not followed: they could name any file of this machine."""
            found = (file[n] for n in names if isinstance(file.get(n, getlink=True), h5py.HardLink))
            return next(
                (a for a in found if isinstance(a, h5py.Dataset) and not (a.external or a.is_virtual)), None
            )

        if (points := array(*POINT_NAMES)) is None:
            raise UnreadableShape("it has no array named 'data' or 'points'")
        allowance.spend(points.nbytes)
        yield from _clouds(points, array, settings)


def _clouds(points: Any, array: Callable[..., Any], settings: PrepareSettings) -> Iterator[Member]:
    """Yields each cloud in `points`. `array` looks up the file's first array that has one of some names."""
    if points.ndim not in (2, 3) or len(points) == 0:
        raise UnreadableShape(f"its array has the shape {points.shape}, not clouds x points x 3")
    count = len(points) if points.ndim == 3 else 1
    require_file_size(points.nbytes // count, settings.max_file_mb)
    normals, labels = array("normal", "normals"), array("label", "labels")
    if normals is not None and normals.shape != points.shape:
        normals = None
    classes = [None] * count if labels is None or labels.size != count else np.ravel(labels[()]).tolist()

    def load(index: Any) -> Geometry:
        cloud = cloud_of(points[index])
        return (
            cloud if normals is None else Geometry(cloud.vertices, normals=cloud_of(normals[index]).vertices)
        )

    for index, label in enumerate(classes):
        yield str(index), _class_name(label), partial(load, index if points.ndim == 3 else ())


def _class_name(label: object) -> str | None:
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return None if label is None else str(label).removesuffix(".0")


def cloud_of(table: np.ndarray) -> Geometry:
    """Makes a cloud of rows that begin with x, y and z. Three further columns of unit length are normals."""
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
