"""The formats of laser scanners and of the Point Cloud Library, each read by its own library."""

import io
import re
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.geometry.faults import MissingPiece, UnreadableShape, cut_short, require_file_size
from pipeline.geometry.types import Geometry

POINT_BYTES = 24  # These formats compress, so the limit on a file's size also holds for its points.


def read_pcd(data: bytes, settings: PrepareSettings) -> Geometry:
    library = _library("pypcd4")
    if not (end := re.search(rb"\nDATA +\w+\r?\n", data[:4096])):
        raise UnreadableShape("it is not a PCD file, whose header ends with a line DATA")
    lines = map(str.strip, data[: end.end()].decode("latin-1").split("\n"))
    header = library.MetaData.parse_header([line for line in lines if line and not line.startswith("#")])
    require_file_size(header.points * POINT_BYTES, settings.max_file_mb)
    if header.data == library.Encoding.ASCII:
        _require_all(data.rstrip().count(b"\n", end.end()) + 1, header.points)
    elif header.data == library.Encoding.BINARY:
        _require_all((len(data) - end.end()) // header.build_dtype().itemsize, header.points)
    cloud = library.PointCloud.from_fileobj(io.BytesIO(data))
    normals = ("normal_x", "normal_y", "normal_z")
    return Geometry(
        cloud.numpy(("x", "y", "z")), normals=cloud.numpy(normals) if normals[0] in cloud.fields else None
    )


def read_las(data: bytes, settings: PrepareSettings) -> Geometry:
    """Reads LAS or LAZ. The unit is that of a coordinate system, which is not looked up."""
    with _library("laspy").open(io.BytesIO(data)) as file:
        header = file.header
        require_file_size(header.point_count * POINT_BYTES, settings.max_file_mb)
        if not header.are_points_compressed:
            _require_all(
                (len(data) - header.offset_to_point_data) // header.point_format.size, header.point_count
            )
        return Geometry(file.read().xyz)


def read_e57(data: bytes, settings: PrepareSettings) -> Geometry:
    """Reads all the scans of an E57 file as one cloud, in metres."""
    if not data.startswith(b"ASTM-E57"):
        raise UnreadableShape("it is not an E57 file, which starts with ASTM-E57")
    if len(data) < (stated := int.from_bytes(data[16:24], "little")):
        raise cut_short(f"{len(data):,} of {stated:,} bytes")
    library = _library("pye57")
    with tempfile.TemporaryDirectory() as folder:  # The library reads only from a file.
        (path := Path(folder, "scan.e57")).write_bytes(data)
        with library.E57(str(path)) as file:
            count = sum(file.get_header(scan).point_count for scan in range(file.scan_count))
            require_file_size(count * POINT_BYTES, settings.max_file_mb)
            scans = [_scan_in_place(file, scan) for scan in range(file.scan_count)]
    return Geometry(np.concatenate([np.empty((0, 3)), *scans]), unit_mm=1000.0)


def _scan_in_place(file: Any, scan: int) -> np.ndarray:
    """Returns a scan's points in the file's frame, without missed returns, which would lie at the scanner."""
    header, fields = file.get_header(scan), file.read_scan(scan, ignore_missing_fields=True)
    points = np.stack([fields[f"cartesian{axis}"] for axis in "XYZ"], axis=1)
    is_moved = header.has_pose() and header.translation.any()
    return points[(points != header.translation).any(axis=1)] if is_moved else points


def _require_all(found: int, stated: int) -> None:
    if found < stated:
        raise cut_short(f"{max(found, 0):,} of {stated:,} points")


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise MissingPiece(
            "PCD, LAS and E57 files need the [scans] extra: pip install laspy lazrs pye57 pypcd4"
        ) from None
