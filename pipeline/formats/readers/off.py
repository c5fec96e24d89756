"""OFF, with its colour, normal and texture variants."""

import re

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.readers.text import columns, last_line, number_lines, plain, ragged, whole
from pipeline.geometry.faults import UnreadableShape, cut_short, require_face_count
from pipeline.geometry.polygons import spans, triangulate
from pipeline.geometry.types import Geometry

_BLANK = rb"(?:\s|#[^\n]*+)*+"
# The keyword is optional, and ModelNet glues the counts to it.
_HEADER = re.compile(_BLANK + rb"(?:(?:ST)?C?(N?)C?OFF)?" + _BLANK + rb"(\d++)\s++(\d++)[^\n]*", re.I)


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    text = plain(data)
    if not (header := _HEADER.match(text)):
        raise UnreadableShape("it does not start with OFF and the counts of vertices and faces")
    vertex_count, face_count = int(header[2]), int(header[3])
    require_face_count(face_count, settings.max_faces)

    values, counts = number_lines(text, header.end())
    if len(counts) < vertex_count + face_count:
        raise cut_short(f"{len(counts):,} lines for {vertex_count:,} vertices and {face_count:,} faces")
    firsts = np.cumsum(counts) - counts
    if (counts[:vertex_count] < 3).any():
        raise UnreadableShape("a vertex has fewer than three coordinates")
    vertices = values.take(columns(firsts[:vertex_count], 3))
    if face_count == 0:
        has_normals = header[1] and (counts[:vertex_count] >= 6).all()
        normals = values.take(columns(firsts[:vertex_count] + 3, 3)) if has_normals else None
        return Geometry(vertices, normals=normals)
    faces = slice(vertex_count, vertex_count + face_count)
    sizes = whole(values.take(firsts[faces]))
    if (is_short := (sizes >= counts[faces]) | (sizes < 0)).any():
        raise ragged(
            "a face lists fewer vertices than it promises", not is_short[:-1].any() and bool(last_line(text))
        )
    return Geometry(
        vertices, triangulate(vertices, whole(values.take(spans(firsts[faces] + 1, sizes))), sizes)
    )
