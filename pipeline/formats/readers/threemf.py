"""3MF: every item of the build plate, with components in other parts of the package as slicers write them."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote
from xml.parsers import expat

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.archives import Allowance, open_zip, read_zip_member
from pipeline.formats.readers import slicers
from pipeline.formats.readers.scene import Node, Placed, flatten
from pipeline.formats.readers.slicers import Role
from pipeline.formats.readers.text import Words, blocks, plain, whole
from pipeline.geometry.faults import UnreadableShape, require_file_size
from pipeline.geometry.types import Geometry

_MILLIMETRES = {
    "micron": 0.001,
    "millimeter": 1.0,
    "centimeter": 10.0,
    "inch": 25.4,
    "foot": 304.8,
    "meter": 1000.0,
}
# Extensions that a reader of geometry can honour or safely pass over.
_UNDERSTOOD = ("production", "material", "slice", "trianglesets")
_ROOT = re.compile(rb"<[^<>]*Relationship\b(?=[^<>]*/3dmodel[\"'])[^<>]*Target=[\"']([^\"']*)")
_LIST = re.compile(rb"<((?:\w+:)?(?:vertices|triangles))(?:\s[^<>]*|/)?>")
_AN_ELEMENT_A_LINE = bytes.maketrans(b"\n=\"'>", b"    \n")


@dataclass
class Model:
    unit_mm: float = 1.0
    objects: dict[str, Node] = field(default_factory=dict)
    items: list[Placed] = field(default_factory=list)


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    package = open_zip(io.BytesIO(data))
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
    prusa, bambu = slicers.PRUSA_SETTINGS, slicers.BAMBU_SETTINGS
    volumes = slicers.prusa_volumes(content(prusa)) if prusa in parts else {}
    components = slicers.bambu_components(content(bambu)) if bambu in parts else {}

    def load(key: tuple[str, str]) -> Node:
        owner, id = model(key[0]), key[1]
        node = owner.objects[id]
        if owner is not root:
            return node
        roles = _roles(node, volumes.get(id, []), components.get(id, []))
        if roles.keys() <= {Role.PART}:
            return node
        if Role.CUTTER not in roles:
            return replace(roles[Role.PART], name=node.name)
        solids, cutters = (
            roles[role].pieces + [flatten([child], load, None, settings) for child in roles[role].children]
            for role in (Role.PART, Role.CUTTER)
        )
        return Node([slicers.subtract(solid, cutters) for solid in solids], name=node.name)

    return flatten(root.items, load, root.unit_mm, settings)


def _roles(
    node: Node, volumes: list[tuple[slice, Role]], components: list[tuple[str, Role]]
) -> dict[Role, Node]:
    """Sorts an object's triangles and components by what the slicer uses them for."""
    roles: dict[Role, Node] = defaultdict(Node)
    for piece in node.pieces:
        for triangles, role in volumes or [(slice(None), Role.PART)]:
            roles[role].pieces.append(Geometry(piece.vertices, piece.faces[triangles]))
    children: list[Any] = node.children
    # Components that share a mesh share its id too, so their order counts first.
    is_in_order = [id for id, _ in components] == [id for (_, id), _ in children]
    for index, child in enumerate(children):
        role = components[index][1] if is_in_order else dict(components).get(child[0][1], Role.PART)
        roles[role].children.append(child)
    return roles


def _require_known_extensions(attributes: dict[str, str]) -> None:
    for prefix in attributes.get("requiredextensions", "").split():
        address = attributes.get(f"xmlns:{prefix}", prefix)
        name = re.sub(r"[/\d]+$", "", address).rpartition("/")[2]
        if name not in _UNDERSTOOD:
            raise UnreadableShape(
                f"it needs the 3MF extension {name!r}, which is not read: export a plain mesh"
            )


def _part_name(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()


def _parse(part: str, xml: bytes) -> Model:
    """Parses a model. Vertices and triangles are split as text, many times quicker than as XML."""
    model, node = Model(), Node()
    skeleton, lists = _without_lists(plain(xml))
    vertices, id, helper_flag = b"", "", None  # The last is the text of a Cura setting that is open.

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal node, vertices, id, helper_flag
        match tag.rpartition(":")[2]:
            case "vertices":
                vertices = lists.pop()  # Slices have these too, so they are read only with triangles.
            case "triangles":
                if len(faces := whole(_attributes(lists.pop(), b"v1", b"v2", b"v3"))):
                    node.pieces.append(Geometry(_attributes(vertices, b"x", b"y", b"z"), faces))
            case "metadata" if attributes.get("name") in slicers.CURA_HELPERS:
                helper_flag = ""
            case "object":
                node, id = Node(name=attributes.get("name", "")), attributes["id"]
                # Supports, and a slicer's modifier volumes, are no part of the shape.
                is_part = attributes.get("type", "model") in ("model", "surface")
                model.objects[id] = node if is_part else Node()
            case "component":
                node.children.append(_placed(part, attributes))
            case "item":
                model.items.append(_placed(part, attributes))
            case "model":
                _require_known_extensions(attributes)
                model.unit_mm = _MILLIMETRES[attributes.get("unit", "millimeter")]

    def text(characters: str) -> None:
        nonlocal helper_flag
        if helper_flag is not None:
            helper_flag += characters

    def end(tag: str) -> None:
        nonlocal helper_flag
        if helper_flag is not None and helper_flag.strip().lower() == "true":
            model.objects[id] = Node()
        helper_flag = None

    def refuse(*_: object) -> None:
        raise UnreadableShape("it has a DOCTYPE, which 3MF forbids")

    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.StartDoctypeDeclHandler = start, refuse
    parser.CharacterDataHandler, parser.EndElementHandler = text, end
    parser.Parse(skeleton, True)
    return model


def _without_lists(xml: bytes) -> tuple[bytes, list[bytes]]:
    """Returns the document with its lists emptied, and their contents, last first."""
    first, *commented = xml.split(b"<!--")
    xml = b"".join([first, *(rest.partition(b"-->")[2] for rest in commented)])
    kept, lists, offset = [], [], 0
    while opening := _LIST.search(xml, offset):
        end = opening.end() if opening[0].endswith(b"/>") else xml.index(b"</" + opening[1], opening.end())
        kept.append(xml[offset : opening.end()])
        lists.append(xml[opening.end() : end])
        offset = end
    return b"".join([*kept, xml[offset:]]), lists[::-1]


def _attributes(elements: bytes, *names: bytes) -> np.ndarray:
    tables = [np.empty((0, len(names)))]
    for words in map(Words, blocks(elements.translate(_AN_ELEMENT_A_LINE))):
        tables.append(np.stack([words.numbers(words.places_of(name) + 1) for name in names], axis=1))
    return np.concatenate(tables)


def _placed(part: str, attributes: dict[str, str]) -> Placed:
    path = next((_part_name(value) for name, value in attributes.items() if name.endswith(":path")), part)
    move = np.eye(4)
    if "transform" in attributes:
        move[:3] = np.array(attributes["transform"].split(), float).reshape(4, 3).T
    return (path, attributes["objectid"]), move
