"""PLY, as text or in either byte order: a mesh, or a cloud if it has no faces."""

import codecs
import re
import struct
from typing import NamedTuple

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.readers.text import number_lines, plain, ragged, whole
from pipeline.geometry.faults import UnreadableShape, cut_short, require_face_count
from pipeline.geometry.polygons import spans, strip_triangles, triangulate
from pipeline.geometry.types import Geometry

_CODES = {
    **{"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I"},
    **{"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I"},
    **{"int64": "q", "uint64": "Q", "float16": "e", "float32": "f", "float64": "d"},
    **{"float": "f", "double": "d"},
}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_END_OF_HEADER = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\n|\r)", re.I)


class Property(NamedTuple):
    name: str
    code: str  # as `struct` and NumPy spell it
    size_code: str | None  # of a list


class Element(NamedTuple):
    name: str
    length: int
    properties: list[Property]


# A property's values; a list's are end to end, and its sizes stand under "NAME size".
Columns = dict[str, np.ndarray]


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = plain(data)
    if not plain(data[:64]).lstrip().lower().startswith(b"ply"):
        raise UnreadableShape("it is not a PLY file, which starts with 'ply'")
    if not (end := _END_OF_HEADER.search(data)):
        raise cut_short("end_header is missing")
    is_text, elements = _header(plain(data[: end.start()]).decode("latin-1").lower())
    require_face_count(sum(e.length for e in elements if e.name == "face"), settings.max_faces)
    tables = (
        _text_body(plain(data[end.end() :]), elements) if is_text else _binary_body(data, end.end(), elements)
    )
    vertex = tables.get("vertex", {})
    if "packed_position" in vertex:
        raise UnreadableShape("it is a compressed Gaussian splat: export it as a plain PLY")
    if (vertices := _vectors(vertex, "x", "y", "z")) is None:
        raise UnreadableShape("it holds no vertices with x, y and z")
    if not (polygons := tables.get("face") or tables.get("tristrips")):
        normals = _vectors(vertex, "nx", "ny", "nz")
        return Geometry(
            vertices,
            normals=_vectors(vertex, "normal_x", "normal_y", "normal_z") if normals is None else normals,
        )
    if not (name := next((n for n in ("vertex_indices", "vertex_index") if f"{n} size" in polygons), None)):
        raise UnreadableShape("its faces have no list named vertex_indices")
    corners, sizes = polygons[name], polygons[f"{name} size"]
    corners = whole(corners) if corners.dtype.kind == "f" else _packed(corners)
    if "face" in tables:
        return Geometry(vertices, triangulate(vertices, corners.ravel(), sizes.astype(np.int64)))
    return Geometry(
        vertices, strip_triangles(np.insert(corners.ravel(), np.cumsum(sizes, dtype=np.int64), -1))
    )


def _packed(view: np.ndarray) -> np.ndarray:
    """Copies a view one column at a time, which is several times quicker for short unaligned rows."""
    return (
        np.stack(list(view.T), axis=1, dtype=np.int64)
        if view.shape[1:] in ((3,), (4,))
        else view.astype(np.int64)
    )


def _vectors(table: Columns, *names: str) -> np.ndarray | None:
    if any(name not in table for name in names):
        return None
    return np.stack([table[name] for name in names], axis=1, dtype=np.float64)


def _header(text: str) -> tuple[bool, list[Element]]:
    order, elements = "=", list[Element]()
    for line in text.split("\n"):
        match line.split():
            case ["format", form, *_] if form in _ORDERS:
                order = _ORDERS[form]
            case ["element", name, length] if length.isdecimal():
                elements.append(Element(name, int(length), []))
            case ["property", "list", size, item, name] if elements and size in _CODES and item in _CODES:
                elements[-1].properties.append(Property(name, order + _CODES[item], order + _CODES[size]))
            case ["property", item, name] if elements and item in _CODES:
                elements[-1].properties.append(Property(name, order + _CODES[item], None))
            case ["format" | "element" | "property", *_]:
                raise UnreadableShape(f"its header has a line that is not PLY: {line.strip()[:60]!r}")
    if any(element.length and not element.properties for element in elements):
        raise UnreadableShape("its header names an element without properties")
    return order == "=", [element for element in elements if element.length]


def _cut(element: Element) -> UnreadableShape:
    return cut_short(f"it ends within the {element.length:,} '{element.name}' records that it promises")


def _require_whole_lines(element: Element, is_short: np.ndarray, is_last: np.ndarray) -> None:
    if is_short.any():
        detail = f"a '{element.name}' record has fewer numbers than its header says"
        raise ragged(detail, bool(is_last[is_short].all()))


def _text_body(text: bytes, elements: list[Element]) -> dict[str, Columns]:
    values, counts = number_lines(text)
    bounds, line, tables = np.concatenate([[0], np.cumsum(counts)]), 0, {}
    for element in elements:
        if line + element.length > len(counts):
            raise _cut(element)
        cursor, ends = bounds[line : line + element.length], bounds[line + 1 : line + element.length + 1]
        table: Columns = {}
        for name, _, size_code in element.properties:
            _require_whole_lines(element, cursor >= ends, ends == bounds[-1])
            table[name], cursor = values.take(cursor), cursor + 1
            if size_code:
                sizes = table[f"{name} size"] = whole(table[name])
                _require_whole_lines(element, (sizes < 0) | (sizes > ends - cursor), ends == bounds[-1])
                table[name], cursor = values.take(spans(cursor, sizes)), cursor + sizes
        tables[element.name], line = table, line + element.length
    return tables


def _binary_body(data: bytes, start: int, elements: list[Element]) -> dict[str, Columns]:
    tables = {}
    for element in elements:
        try:
            tables[element.name], start = _equal_records(data, start, element) or _unequal_records(
                data, start, element
            )
        except struct.error:
            raise _cut(element) from None
    return tables


def _equal_records(data: bytes, start: int, element: Element) -> tuple[Columns, int] | None:
    """Returns a view of the records, if each list is as long in all of them as in the first."""
    fields: list[tuple] = []
    for name, code, size_code in element.properties:
        if size_code is None:
            fields.append((name, code))
            continue
        (size,) = struct.unpack_from(size_code, data, start + np.dtype(fields).itemsize)
        if not 0 <= size < len(data):
            raise UnreadableShape(f"it is damaged: its first '{element.name}' has a list of {size:,} numbers")
        fields += [(f"{name} size", size_code), (name, code, (size,))]
    record = np.dtype(fields)
    if (end := start + element.length * record.itemsize) > len(data):
        if not any(size_code for *_, size_code in element.properties):
            raise _cut(element)
        return None
    records = np.frombuffer(data, record, element.length, start)
    table = {field[0]: records[field[0]] for field in fields}
    return (
        None
        if any((v != v[0]).any() for name, v in table.items() if name.endswith(" size"))
        else (table, end)
    )


def _unequal_records(data: bytes, start: int, element: Element) -> tuple[Columns, int]:
    """Reads records of varying size one by one, since where each starts depends on all before it."""
    steps = [
        (list[int](), struct.calcsize(code), struct.Struct(size_code) if size_code else None)
        for _, code, size_code in element.properties
    ]
    for _ in range(element.length):
        for positions, width, size in steps:
            positions.append(start)
            start += size.size + width * abs(size.unpack_from(data, start)[0]) if size else width
    if start > len(data):
        raise _cut(element)

    def at(positions: np.ndarray, code: str) -> np.ndarray:
        return np.ndarray((len(data) - struct.calcsize(code) + 1,), code, data, strides=(1,))[positions]

    table = {}
    for (name, code, size_code), (starts, width, _) in zip(element.properties, steps):
        offsets = np.array(starts)
        if size_code:
            sizes = table[f"{name} size"] = at(offsets, size_code).astype(np.int64)
            offsets = np.repeat(offsets + struct.calcsize(size_code), sizes) + width * spans(0 * sizes, sizes)
        table[name] = at(offsets, code)
    return table, start
