"""3MF: every item of the build plate, with components in other parts of the package as slicers write them."""

import io
import re
import zipfile
from array import array
from dataclasses import dataclass, field
from urllib.parse import unquote
from xml.parsers import expat

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.shapes.archives import Allowance, read_zip_member
from pipeline.shapes.faults import UnreadableShape, require_file_size
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.readers.scene import Node, Placed, flatten

_MILLIMETRES = {
    "micron": 0.001,
    "millimeter": 1.0,
    "centimeter": 10.0,
    "inch": 25.4,
    "foot": 304.8,
    "meter": 1000.0,
}
_ROOT = re.compile(rb"<[^<>]*Relationship\b(?=[^<>]*/3dmodel[\"'])[^<>]*Target=[\"']([^\"']*)")


@dataclass
class Model:
    unit_mm: float = 1.0
    objects: dict[str, Node] = field(default_factory=dict)
    items: list[Placed] = field(default_factory=list)


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    package = zipfile.ZipFile(io.BytesIO(data))
    parts = {_part_name(member.filename): member for member in package.infolist()}
    allowance, models = Allowance(len(data), settings), dict[str, Model]()

    def content(name: str) -> bytes:
        if name not in parts:
            raise UnreadableShape(f"the package lacks its part {name!r}")
        allowance.spend(parts[name].file_size)
        require_file_size(parts[name].file_size, settings.max_file_mb)
        return read_zip_member(package, parts[name], settings)

    def model(name: str) -> Model:
        if name not in models:
            models[name] = _parse(name, content(name))
        return models[name]

    named = _ROOT.search(content("_rels/.rels")) if "_rels/.rels" in parts else None
    root = model(_part_name(named[1].decode()) if named else "3d/3dmodel.model")
    return flatten(root.items, lambda key: model(key[0]).objects[key[1]], root.unit_mm, settings)


def _part_name(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()


def _parse(part: str, xml: bytes) -> Model:
    model, node, coordinates, corners = Model(), Node(), array("d"), array("q")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal node
        tag = tag.rpartition(":")[2]
        if tag == "triangle":
            corners.extend((int(attributes["v1"]), int(attributes["v2"]), int(attributes["v3"])))
        elif tag == "vertex":
            coordinates.extend((float(attributes["x"]), float(attributes["y"]), float(attributes["z"])))
        elif tag in ("object", "build"):
            finish_mesh()
            node = Node()
            if tag == "object":
                # Supports, and a slicer's modifier volumes, are no part of the shape.
                is_part = attributes.get("type", "model") in ("model", "surface")
                model.objects[attributes["id"]] = node if is_part else Node()
        elif tag in ("component", "item"):
            (node.children if tag == "component" else model.items).append(_placed(part, attributes))
        elif tag == "model":
            model.unit_mm = _MILLIMETRES[attributes.get("unit", "millimeter")]

    def finish_mesh() -> None:
        if corners:
            node.pieces.append(
                Geometry(np.array(coordinates).reshape(-1, 3), np.array(corners).reshape(-1, 3))
            )
        del coordinates[:], corners[:]

    def refuse(*_: object) -> None:
        raise UnreadableShape("it has a DOCTYPE, which 3MF forbids")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.StartDoctypeDeclHandler = start, refuse
    parser.Parse(xml, True)
    finish_mesh()
    return model


def _placed(part: str, attributes: dict[str, str]) -> Placed:
    path = next((_part_name(value) for name, value in attributes.items() if name.endswith(":path")), part)
    move = np.eye(4)
    if "transform" in attributes:
        move[:3] = np.array(attributes["transform"].split(), float).reshape(4, 3).T
    return (path, attributes["objectid"]), move
