"""From a file's bytes to a checked `Geometry`: one reader a format."""

import errno
import io
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.shapes.archives import DECOMPRESSORS, Allowance, decompress
from pipeline.shapes.cleaning import clean
from pipeline.shapes.faults import (
    NotAShape,
    UnreadableShape,
    explain,
    require_face_count,
    require_file_size,
)
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.readers import arrays, cad, edge_list, gltf, obj, off, ply, points, stl, threemf, tu
from pipeline.shapes.readers.siblings import Sibling
from pipeline.storage import Location

__all__ = [
    "CLOUD_SETS",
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
    **dict.fromkeys(cad.BREP_SUFFIXES, cad.read_brep),
    ".csv": edge_list.read_points_or_edges,
    **dict.fromkeys(edge_list.SUFFIXES, edge_list.read),
    ".glb": gltf.read,
    ".gltf": gltf.read,
    **dict.fromkeys(cad.IGES_SUFFIXES, cad.read_iges),
    ".npy": arrays.read_npy,
    ".obj": obj.read,
    ".off": off.read,
    ".ply": ply.read,
    ".pts": points.read,
    **dict.fromkeys(cad.STEP_SUFFIXES, cad.read_step),
    ".stl": stl.read,
    ".tsv": edge_list.read_if_edges,
    ".txt": edge_list.read_points_or_edges,
    ".xyz": points.read,
    ".xyzn": points.read,
}
_NEED_SIBLINGS = (gltf.read, cad.read_step)
CLOUD_SETS = dict.fromkeys((".h5", ".hdf5"), arrays.read_hdf5)
# Shapes that would be lost without a word if they were ignored.
UNSUPPORTED = {
    *(".3dm", ".3ds", ".amf", ".blend", ".catpart", ".dae", ".e57", ".f3d", ".fbx", ".fcstd"),
    *(".ipt", ".jt", ".las", ".laz", ".pcd", ".prt", ".rar", ".sat", ".skp", ".sldasm"),
    *(".sldprt", ".usd", ".usda", ".usdc", ".usdz", ".vtk", ".wrl", ".x3d", ".x_b", ".x_t"),
}
_SUFFIX = re.compile(r"(\.tar)?\.[^./]*$")
_IMPOSTORS = {
    rb"version https://git-lfs": "it is a Git LFS pointer: run `git lfs pull` to get the file",
    rb"\s*<(!doctype html|html)": "it is a web page, not the file: download it again",
}


def suffix_of(name: str) -> str:
    found = _SUFFIX.search(name[-24:].lower())
    return found[0] if found else ""


def open_file(file: Location) -> Any:
    """Arrow cannot open a local name that is not UTF-8, and would wait for ever at a pipe."""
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
    """Whether the path continues that of a file, as in MUTAG_A.txt/17."""
    return bool(tu.MEMBER.fullmatch(file.path)) and file.parent.info().is_file


def read_file(place: str | os.PathLike[str] | Location, settings: PrepareSettings) -> Geometry:
    """Unlike those of `read_bytes`, its errors name the file."""
    file = Location.of(place)
    try:
        whole = file.parent if is_graph_of_set(file) else file
        data, sibling = _content(whole, settings), siblings_of(whole, settings)
        if parts := tu.parts_beside(whole.name, sibling):
            return tu.read_one(data, parts, file.name if whole is not file else None)
        return read_bytes(file.name, data, settings, sibling)
    except (UnreadableShape, OSError) as error:
        fault = explain(error, suffix_of(file.name))
        raise type(fault)(f"{file}: {fault}") from None


def read_bytes(name: str, data: bytes, settings: PrepareSettings, sibling: Sibling | None = None) -> Geometry:
    """The name's suffix chooses the reader."""
    suffix = suffix_of(name)
    if suffix in DECOMPRESSORS and suffix_of(inner := name[: -len(suffix)]) in READERS:
        try:
            data = decompress(suffix, io.BytesIO(data), Allowance(len(data), settings), settings)
        except Exception as error:
            raise explain(error, suffix) from None
        suffix = suffix_of(inner)
    if suffix not in READERS:
        if suffix == ".rar":
            raise UnreadableShape("RAR archives are not read: unpack it first")
        if suffix in UNSUPPORTED:
            raise UnreadableShape(f"{suffix} files are not read: export it as STEP, STL, OBJ or PLY")
        raise NotAShape(f"only these files hold one shape: {' '.join(sorted(READERS))}")
    require_file_size(len(data), settings.max_file_mb)
    if not data and suffix not in edge_list.TABLES:
        raise UnreadableShape("the file is empty")
    for start, cause in _IMPOSTORS.items():
        if re.match(start, data[:256], re.I):
            raise UnreadableShape(cause)
    try:
        with np.errstate(all="ignore"):  # Damaged bytes spell every kind of number.
            reader = READERS[suffix]
            geometry = reader(data, settings, sibling) if reader in _NEED_SIBLINGS else reader(data, settings)
            require_face_count(len(geometry.faces), settings.max_faces)
            return clean(geometry)
    except Exception as error:
        raise explain(error, suffix) from None
