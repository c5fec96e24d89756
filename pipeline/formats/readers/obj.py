"""Wavefront OBJ: its polygons, or its points if it has none. Materials and lines are passed over."""

import re

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.readers.text import Words, blocks, last_line, plain, require_whole_last_number, whole
from pipeline.geometry.faults import UnreadableShape, cut_short, require_face_count
from pipeline.geometry.polygons import spans, triangulate
from pipeline.geometry.types import Geometry

_CONTINUATION = re.compile(rb"\\(?:(?<=[\s\d]\\)[ \t]*\n+)(?=[ \t]*[-+.\d])")
_COUNT_OF_FACES = re.compile(rb"# *Faces: *[1-9]")
_FREE_FORM = re.compile(rb"\n[ \t]*(?:surf|curv)[ \t]")
_POINT_ELEMENT = re.compile(rb"\n[ \t]*p[ \t]")


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    text = plain(data)
    if b"\\" in text:
        text = _CONTINUATION.sub(b" ", text)
    points, corners, sizes = [np.empty((0, 3))], [], []
    vertex_count = face_count = 0
    for block in blocks(text):
        words = Words(block, suffix_mark=b"/")
        vertex_lines, face_lines = words.lines_starting(b"v"), words.lines_starting(b"f")
        points.append(words.triples(vertex_lines))
        if len(face_lines):
            size = words.counts.take(face_lines) - 1
            numbers = whole(words.numbers(spans(words.firsts.take(face_lines) + 1, size)))
            if (relative := numbers < 0).any():
                read_so_far = np.repeat(vertex_count + np.searchsorted(vertex_lines, face_lines), size)
                numbers[relative] += read_so_far[relative] + 1
            corners.append(numbers - 1)
            sizes.append(size)
        vertex_count, face_count = vertex_count + len(vertex_lines), face_count + len(face_lines)
        require_face_count(face_count, settings.max_faces)
    vertices = np.concatenate(points)
    if not face_count:
        return _cloud(text, vertices)
    all_corners = np.concatenate(corners)
    _require_whole_ending(last_line(text).partition(b"#")[0].split(), all_corners, vertex_count)
    return Geometry(vertices, triangulate(vertices, all_corners, np.concatenate(sizes)))


def _require_whole_ending(ending: list[bytes], corners: np.ndarray, vertex_count: int) -> None:
    """Refuses a cut file. OBJ has no counts, so only an unfinished line and unused vertices show a cut."""
    if not ending or ending[0].lower() not in (b"f", b"v", b"vn", b"vt"):
        return
    forms = {(word.count(b"/"), word.endswith(b"/")) for word in ending[1:]}
    if ending[0].lower() == b"f" and (len(ending) < 4 or len(forms) > 1):
        raise cut_short("it ends within a face")
    unused = vertex_count - len(np.unique(corners))
    if unused > max(8, vertex_count // 50):
        raise cut_short(f"it ends without a line break, and no face uses {unused:,} of its vertices")


def _prepares_faces(text: bytes) -> bool:
    """Points may have a material too, but then it comes first and the last of them ends its line."""
    material = text.rfind(b"\nusemtl")
    return b"\nvt " in text or material > text.rfind(b"\nv ") or (material >= 0 and bool(last_line(text)))


def _cloud(text: bytes, points: np.ndarray) -> Geometry:
    if len(points) == 0:
        raise UnreadableShape("it holds no vertices")
    if _FREE_FORM.search(text):
        raise UnreadableShape("it holds NURBS and no polygons: export it as a polygon mesh, or as STEP")
    if _COUNT_OF_FACES.search(text):
        raise cut_short("it states a number of faces, and ends before the first")
    if not _POINT_ELEMENT.search(text) and _prepares_faces(text):
        raise UnreadableShape("it has textures or materials for faces, but no faces: export or copy it again")
    require_whole_last_number(text)
    normals = [np.empty((0, 3))]
    if b"vn" in text:
        normals += [words.triples(words.lines_starting(b"vn")) for words in map(Words, blocks(text))]
    return Geometry(
        points, normals=np.concatenate(normals) if sum(map(len, normals)) == len(points) else None
    )
