"""STL, binary and text. Each triangle keeps its own three vertices."""

import re

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.readers.text import Words, blocks, plain
from pipeline.geometry.faults import UnreadableShape, cut_short, require_face_count
from pipeline.geometry.polygons import triangulate
from pipeline.geometry.types import Geometry

HEADER_BYTES = 84
RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", 9), ("attribute", "<u2")])
_TEXT_START = re.compile(rb"\s*(?:solid|facet)|[^\0]*\n\s*facet", re.I)
_ENDING = re.compile(rb"end ?solid(?!.*\n\s*(?:solid|facet|vertex))", re.I | re.S)


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    stated = int.from_bytes(data[80:HEADER_BYTES], "little")
    # Binary headers often start with "solid" too, but text holds no zero bytes.
    start = plain(data[:1024])
    if len(data) != HEADER_BYTES + stated * RECORD.itemsize and _TEXT_START.match(start) and 0 not in start:
        return _read_text(plain(data), settings)
    if len(data) < HEADER_BYTES:
        raise UnreadableShape(f"it is not an STL file, or only the start of one: it has {len(data)} bytes")
    present, spare = divmod(len(data) - HEADER_BYTES, RECORD.itemsize)
    records = np.frombuffer(data, RECORD, present, HEADER_BYTES)
    if stated > present or (stated == 0 and spare):
        if 0 not in data[:1024] or not _are_lengths(records["corners"][:1024]):
            raise UnreadableShape("it is not an STL file: it holds no triangles, in text or in binary")
        raise cut_short(f"{present:,} of {stated:,} triangles" if stated else "it ends within a triangle")
    # Writers that stream leave the count at 0, or at a guess. Anything else that follows is not the part.
    if stated and (spare or not _are_triangles(records[stated:])):
        records = records[:stated]
    require_face_count(len(records), settings.max_faces)
    vertices = np.ascontiguousarray(records["corners"]).reshape(-1, 3)
    return Geometry(vertices, np.arange(len(vertices), dtype=np.int32).reshape(-1, 3))


def _are_lengths(values: np.ndarray) -> bool:
    """Tells whether values can be coordinates. Other bytes, read as numbers, are mostly huge or tiny."""
    sizes = np.abs(values)
    return np.count_nonzero((sizes == 0) | ((sizes > 1e-20) & (sizes < 1e10))) >= 0.9 * sizes.size


def _are_triangles(records: np.ndarray) -> bool:
    if len(records) == 0:
        return True
    lengths = np.linalg.norm(records["normal"].astype(float), axis=1)
    return bool((((lengths == 0) | (np.abs(lengths - 1) < 0.01)) & records["corners"].any(axis=1)).all())


def _read_text(text: bytes, settings: PrepareSettings) -> Geometry:
    vertices, loop_ends, count = [], [], 0
    if not _ENDING.search(text[-4096:]):
        raise cut_short("endsolid is missing")
    for block in blocks(text):
        words = Words(block)
        lines = words.lines_starting(b"vertex")
        vertices.append(words.triples(lines))
        loop_ends.append(count + np.searchsorted(lines, words.lines_starting(b"endloop")))
        count += len(lines)
        require_face_count(count // 3, settings.max_faces)
    sizes = np.diff(np.concatenate(loop_ends), prepend=0)
    if sizes.sum() != count or (sizes < 3).any():
        raise UnreadableShape("a facet is not a closed loop of three or more vertices")
    points = np.concatenate(vertices)
    return Geometry(points, triangulate(points, np.arange(count), sizes))
