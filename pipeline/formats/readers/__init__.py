"""From a file's bytes to a checked `Geometry`: one reader a format."""

import errno
import io
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.archives import DECOMPRESSORS, Allowance, decompress
from pipeline.formats.readers import (
    arrays,
    cad,
    edge_list,
    gltf,
    obj,
    off,
    ply,
    points,
    scans,
    stl,
    threemf,
    tu,
)
from pipeline.formats.readers.foreign import UNSUPPORTED, misnamed, refuse_placeholder, refuse_unsupported
from pipeline.formats.readers.siblings import Sibling
from pipeline.geometry.cleaning import clean
from pipeline.geometry.faults import (
    NotAShape,
    UnreadableShape,
    explain,
    require_face_count,
    require_file_size,
)
from pipeline.geometry.types import Geometry
from pipeline.storage import Location

__all__ = [
    "CLOUD_SETS",
    "MANY_CLOUDS",
    "READERS",
    "UNSUPPORTED",
    "Sibling",
    "UnreadableShape",
    "read_bytes",
    "read_file",
    "suffix_of",
]

READERS: dict[str, Callable[..., Geometry]] = {
    ".3mf": threemf.read,
    ".asc": points.read_if_points,
    **dict.fromkeys(cad.BREP_SUFFIXES, cad.read_brep),
    ".csv": edge_list.read_points_or_edges,
    **dict.fromkeys(edge_list.SUFFIXES, edge_list.read),
    ".e57": scans.read_e57,
    ".glb": gltf.read,
    ".gltf": gltf.read,
    **dict.fromkeys(cad.IGES_SUFFIXES, cad.read_iges),
    ".las": scans.read_las,
    ".laz": scans.read_las,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".obj": obj.read,
    ".off": off.read,
    ".pcd": scans.read_pcd,
    ".ply": ply.read,
    ".pts": points.read,
    **dict.fromkeys(cad.STEP_SUFFIXES, cad.read_step),
    ".stl": stl.read,
    ".tsv": edge_list.read_if_edges,
    ".txt": edge_list.read_points_or_edges,
    ".xyz": points.read,
    ".xyzn": points.read,
    ".xyzrgb": points.read,
}
_NEED_SIBLINGS = (gltf.read, cad.read_step)
CLOUD_SETS = dict.fromkeys((".h5", ".hdf5"), arrays.read_hdf5)
MANY_CLOUDS = (*CLOUD_SETS, ".npz")  # An NPZ file of one shape has no members.
# Creo numbers each saved version after the suffix: bracket.prt.12.
_SUFFIX = re.compile(r"\.(?:prt|asm|neu|xpr|xas)(?=\.\d+$)|(?:\.tar)?\.[^./]*$")


def suffix_of(name: str) -> str:
    found = _SUFFIX.search(name[-24:].lower())
    return found[0] if found else ""


def open_file(file: Location) -> Any:
    """Opens a file to read. Arrow cannot open a local name that is not UTF-8, and would hang at a pipe."""
    if not file.is_local:
        # Archives are read a few kilobytes at a time, and each read is a request.
        return io.BufferedReader(file.open(), 4 << 20)
    if not os.path.isfile(file.path) and not os.path.isdir(file.path):
        raise FileNotFoundError(errno.ENOENT, "no such file", file.path)
    return open(file.path, "rb")


def _content(file: Location, settings: PrepareSettings) -> bytes:
    with open_file(file) as stream:
        stream.seek(0, os.SEEK_END)
        require_file_size(stream.tell(), settings.max_file_mb)
        stream.seek(0)
        return stream.read()


def siblings_of(file: Location, settings: PrepareSettings) -> Sibling:
    return lambda relative: _content(file.parent / relative, settings)


def is_graph_of_set(file: Location) -> bool:
    """Tells whether the path continues that of a file, as in MUTAG_A.txt/17."""
    return bool(tu.MEMBER.fullmatch(file.path)) and file.parent.info().is_file


def read_file(path: str | os.PathLike[str] | Location, settings: PrepareSettings) -> Geometry:
    """Reads the shape in a file. Unlike those of `read_bytes`, its errors name the file."""
    file = Location.of(path)
    try:
        refuse_unsupported(suffix_of(file.name))
        whole = file.parent if is_graph_of_set(file) else file
        data, sibling = _content(whole, settings), siblings_of(whole, settings)
        if parts := tu.parts_beside(whole.name, sibling):
            return tu.read_one(data, parts, file.name if whole is not file else None)
        return read_bytes(file.name, data, settings, sibling)
    except (UnreadableShape, OSError) as error:
        fault = explain(error, suffix_of(file.name))
        raise type(fault)(f"{file}: {fault}") from None


def read_bytes(name: str, data: bytes, settings: PrepareSettings, sibling: Sibling | None = None) -> Geometry:
    """Reads a shape from a file's content, with the reader for the suffix of its name."""
    suffix = suffix_of(name)
    inner = name[: -len(suffix)] if suffix in DECOMPRESSORS else name
    refuse_unsupported(suffix_of(inner))
    if inner != name and suffix_of(inner) in READERS:
        try:
            data = decompress(suffix, io.BytesIO(data), Allowance(len(data), settings), settings)
        except Exception as error:
            raise explain(error, suffix) from None
        suffix = suffix_of(inner)
    if suffix not in READERS:
        raise NotAShape(f"only these files hold one shape: {' '.join(sorted(READERS))}")
    require_file_size(len(data), settings.max_file_mb)
    if not data and suffix not in edge_list.TABLES:
        raise UnreadableShape("the file is empty")
    refuse_placeholder(data)
    try:
        with np.errstate(all="ignore"):  # Damaged bytes spell every kind of number.
            reader = READERS[suffix]
            geometry = reader(data, settings, sibling) if reader in _NEED_SIBLINGS else reader(data, settings)
            require_face_count(len(geometry.faces), settings.max_faces)
            return clean(geometry)
    except Exception as error:
        fault = explain(error, suffix)
        # A file that is no table is ignored whatever it is, and a missing piece says nothing of the file.
        raise (type(fault) is UnreadableShape and misnamed(data, suffix)) or fault from None
