"""Wavefront OBJ: its polygons, or its points if it has none. Materials and curves are passed over."""

import re

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.shapes.faults import UnreadableShape, cut_short, require_face_count
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.polygons import spans, triangulate
from pipeline.shapes.readers.text import Words, blocks, last_line, plain, require_whole_last_number, whole

_CONTINUATION = re.compile(rb"\\(?:(?<=[\s\d]\\)[ \t]*\n+)(?=[ \t]*[-+.\d])")
_PROMISE_OF_FACES = re.compile(rb"\nvt[ \t]|\nusemtl|# *Faces: *[1-9]")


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
    faces = triangulate(vertices, np.concatenate(corners), np.concatenate(sizes))
    _require_whole_ending(last_line(text).partition(b"#")[0].split(), faces, vertex_count)
    return Geometry(vertices, faces)


def _require_whole_ending(ending: list[bytes], faces: np.ndarray, vertex_count: int) -> None:
    """OBJ has no counts, so a cut shows only in an unfinished last line and in what it leaves unused."""
    if not ending or ending[0].lower() not in (b"f", b"v", b"vn", b"vt"):
        return
    forms = {(word.count(b"/"), word.endswith(b"/")) for word in ending[1:]}
    if ending[0].lower() == b"f" and (len(ending) < 4 or len(forms) > 1):
        raise cut_short("it ends within a face")
    unused = vertex_count - len(np.unique(faces))
    if unused > max(8, vertex_count // 50):
        raise cut_short(f"it ends without a line break, and no face uses {unused:,} of its vertices")


def _cloud(text: bytes, points: np.ndarray) -> Geometry:
    if len(points) == 0:
        raise UnreadableShape("it holds no vertices")
    if _PROMISE_OF_FACES.search(text):
        raise cut_short("it speaks of faces or textures, and ends before the first face")
    require_whole_last_number(text)
    normals = [np.empty((0, 3))]
    if b"vn" in text:
        normals += [words.triples(words.lines_starting(b"vn")) for words in map(Words, blocks(text))]
    return Geometry(
        points, normals=np.concatenate(normals) if sum(map(len, normals)) == len(points) else None
    )
