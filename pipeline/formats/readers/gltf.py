"""glTF 2 and GLB: the default scene at rest, in metres. Images and materials are never opened."""

import base64
import json
import struct
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.readers.scene import Node, Placed, flatten
from pipeline.formats.readers.siblings import Sibling, is_outside, read_sibling
from pipeline.geometry.faults import MissingPiece, UnreadableShape, cut_short, require_face_count
from pipeline.geometry.polygons import strip_triangles
from pipeline.geometry.types import Geometry

_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
POINTS, TRIANGLES, STRIP, FAN = 0, 4, 5, 6
DRACO, INSTANCING = "KHR_draco_mesh_compression", "EXT_mesh_gpu_instancing"
# Extensions that a reader of geometry can honour or safely pass over.
_UNDERSTOOD = (DRACO, INSTANCING, "KHR_mesh_quantization", "_materials", "_texture", "_lights", "_techniques")


def read(data: bytes, settings: PrepareSettings, sibling: Sibling | None = None) -> Geometry:
    return _Document(data, settings, sibling).geometry()


def _chunks(data: bytes) -> tuple[bytes, memoryview | None]:
    if not data.startswith(b"glTF"):
        return data, None
    version, length, json_length = struct.unpack_from("<3I", data.ljust(16), 4)
    if length > len(data):
        raise cut_short(f"{len(data):,} of {length:,} bytes")
    if version != 2:
        raise UnreadableShape(f"it is glTF {version}: export it as glTF 2")
    return data[20 : 20 + json_length], memoryview(data)[28 + json_length : length]


class _Document:
    def __init__(self, data: bytes, settings: PrepareSettings, sibling: Sibling | None):
        text, self.embedded = _chunks(data)
        if text.lstrip().startswith(b"{") and not text.rstrip(b"\0 \t\r\n").endswith(b"}"):
            raise cut_short("its JSON does not end")
        self.root, self.settings, self.sibling = json.loads(text), settings, sibling
        self.buffers: dict[int, memoryview] = {}
        self.worlds: dict[int, np.ndarray] = {}  # The transform of each node, if there are skins.
        self.decoded = 0

    def geometry(self) -> Geometry:
        if str(self.root["asset"].get("version")).startswith("1"):
            raise UnreadableShape("it is glTF 1: export it as glTF 2")
        for extension in self.root.get("extensionsRequired", ()):
            if not any(known in extension for known in _UNDERSTOOD):
                raise UnreadableShape(f"it needs the extension {extension}: export it without that")
        nodes = self.root.get("nodes", [])
        roots = tops = sorted(set(range(len(nodes))) - {c for n in nodes for c in n.get("children", ())})
        if self.root.get("scenes"):
            roots = self.root["scenes"][self.root.get("scene", 0)].get("nodes", [])
        placed = [self._placed(root) for root in roots]
        meshes = [(("mesh", mesh), np.eye(4)) for mesh in range(len(self.root.get("meshes", ())))]
        if self.root.get("skins"):
            self.worlds = self._world_transforms(tops)
            shown = self._world_transforms(roots)
            placed += [(("skin", i), np.eye(4)) for i in shown if {"mesh", "skin"} <= nodes[i].keys()]
        return flatten(placed if nodes else meshes, self._load, 1000.0, self.settings)

    def _world_transforms(self, roots: list[int]) -> dict[int, np.ndarray]:
        worlds, waiting = dict[int, np.ndarray](), [(root, np.eye(4)) for root in roots]
        while waiting:
            index, above = waiting.pop()
            if index not in worlds:
                worlds[index] = above @ self._placed(index)[1].reshape(4, 4)
                waiting += [(child, worlds[index]) for child in self.root["nodes"][index].get("children", ())]
        return worlds

    def _skinned(self, node: dict[str, Any]) -> Iterator[Geometry]:
        """Poses a skinned mesh by its joints alone, as glTF says that its node's transform is ignored."""
        skin = self.root["skins"][node["skin"]]
        joints = np.array([self.worlds[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            binds = self._accessor(skin["inverseBindMatrices"])[: len(joints)]
            joints = joints @ binds.reshape(-1, 4, 4).transpose(0, 2, 1)
        for primitive in self.root["meshes"][node["mesh"]]["primitives"]:
            if piece := self._piece(primitive):
                yield Geometry(self._blended(piece.vertices, primitive, joints), piece.faces)

    def _blended(self, vertices: np.ndarray, primitive: dict[str, Any], joints: np.ndarray) -> np.ndarray:
        attributes, points = primitive["attributes"], np.column_stack([vertices, np.ones(len(vertices))])
        sets = [name.removeprefix("JOINTS") for name in attributes if name.startswith("JOINTS_")]
        if not sets or DRACO in primitive.get("extensions", {}):
            return points @ joints[0, :3].T  # Without weights, take the pose in which all joints agree.
        moved = np.zeros_like(points)
        for number in sets:
            chosen, weights = (self._accessor(attributes[name + number]) for name in ("JOINTS", "WEIGHTS"))
            for joint, weight in zip(chosen.T, weights.T):
                moved += weight[:, None] * np.einsum("nij,nj->ni", joints[joint], points)
        return moved[:, :3] / moved[:, 3:]

    def _placed(self, index: int) -> tuple[tuple[str, int], np.ndarray]:
        node = self.root["nodes"][index]
        if "matrix" in node:
            return ("node", index), np.array(node["matrix"], float).reshape(4, 4).T
        return ("node", index), _transforms(node.get("translation"), node.get("rotation"), node.get("scale"))

    def _load(self, key: tuple[str, int]) -> Node:
        kind, index = key
        if kind == "mesh":
            primitives = self.root["meshes"][index]["primitives"]
            return Node([piece for primitive in primitives if (piece := self._piece(primitive))], name="")
        node = self.root["nodes"][index]
        mesh = self.root["meshes"][node["mesh"]] if "mesh" in node else {}
        name = _text(node.get("name") or mesh.get("name") or "")
        if kind == "skin":
            return Node(list(self._skinned(node)), name=name)
        children: list[Placed] = [self._placed(child) for child in node.get("children", ())]
        if "mesh" in node and "skin" not in node:
            instances = node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})
            parts = [
                self._accessor(instances[p]) if p in instances else None
                for p in ("TRANSLATION", "ROTATION", "SCALE")
            ]
            children.insert(0, (("mesh", node["mesh"]), _transforms(*parts)))
        return Node(children=children, name=name)

    def _piece(self, primitive: dict[str, Any]) -> Geometry | None:
        mode = primitive.get("mode", TRIANGLES)
        if mode not in (POINTS, TRIANGLES, STRIP, FAN) or "POSITION" not in primitive["attributes"]:
            return None
        if draco := primitive.get("extensions", {}).get(DRACO):
            import DracoPy

            mesh = DracoPy.decode(bytes(self._view(draco["bufferView"])))
            points = self._normalised(
                np.asarray(mesh.points), self.root["accessors"][primitive["attributes"]["POSITION"]]
            )
            return Geometry(points, np.asarray(getattr(mesh, "faces", ()), np.int64).reshape(-1, 3))
        vertices = self._accessor(primitive["attributes"]["POSITION"])
        if mode == POINTS:
            return Geometry(vertices)
        order = np.arange(len(vertices))
        if "indices" in primitive:
            order = self._accessor(primitive["indices"]).ravel().astype(np.int64)
        if len(order) < 3:
            return None
        if mode == FAN:
            return Geometry(
                vertices, np.stack([np.full(len(order) - 2, order[0]), order[1:-1], order[2:]], axis=1)
            )
        return Geometry(
            vertices, strip_triangles(order) if mode == STRIP else order[: len(order) // 3 * 3].reshape(-1, 3)
        )

    def _accessor(self, index: int) -> np.ndarray:
        accessor = self.root["accessors"][index]
        shape, code = (accessor["count"], _WIDTHS[accessor["type"]]), _TYPES[accessor["componentType"]]
        self.decoded += shape[0]  # Many accessors may name the same bytes, or none.
        require_face_count(self.decoded // 6, self.settings.max_faces)
        values = self._array(accessor, shape, code) if "bufferView" in accessor else np.zeros(shape, code)
        if sparse := accessor.get("sparse"):
            indices = self._array(
                sparse["indices"], (sparse["count"], 1), _TYPES[sparse["indices"]["componentType"]]
            )
            values = values.copy()
            values[indices.ravel()] = self._array(sparse["values"], (sparse["count"], shape[1]), code)
        return self._normalised(values, accessor)

    @staticmethod
    def _normalised(values: np.ndarray, accessor: dict[str, Any]) -> np.ndarray:
        if accessor.get("normalized") and values.dtype.kind in "iu":
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values

    def _array(self, where: dict[str, Any], shape: tuple[int, int], code: str) -> np.ndarray:
        width = np.dtype(code).itemsize
        stride = self.root["bufferViews"][where["bufferView"]].get("byteStride") or width * shape[1]
        view, offset = self._view(where["bufferView"]), where.get("byteOffset", 0)
        if min(offset, stride) < 0 or offset + (shape[0] - 1) * stride + shape[1] * width > len(view):
            raise UnreadableShape("it is damaged: an array reaches past its buffer")
        return np.ndarray(shape, code, view, offset, (stride, width))

    def _view(self, index: int) -> memoryview:
        view = self.root["bufferViews"][index]
        if (buffer := view["buffer"]) not in self.buffers:
            self.buffers[buffer] = self._buffer(self.root["buffers"][buffer])
        start = view.get("byteOffset", 0)
        return self.buffers[buffer][start : start + view["byteLength"]]

    def _buffer(self, buffer: dict[str, Any]) -> memoryview:
        if "uri" not in buffer:
            return self.embedded or memoryview(b"")
        if buffer["uri"].startswith("data:"):
            return memoryview(base64.b64decode(buffer["uri"].partition(",")[2]))
        name = unquote(buffer["uri"]).replace("\\", "/").removeprefix("./")
        if is_outside(name):
            raise UnreadableShape(f"its buffer {name!r} lies outside its folder, and is not read")
        if (content := read_sibling(self.sibling, name)) is None:
            raise MissingPiece(f"its buffer {name!r} is missing: copy that along, or export a .glb")
        if len(content) < buffer["byteLength"]:
            raise MissingPiece(f"its buffer {name!r} is cut short: copy that again")
        return memoryview(content)


def _text(name: object) -> str:
    """JSON can spell half of a character, which could not be stored."""
    return str(name).encode(errors="replace").decode()


def _transforms(translation: Any, rotation: Any, scale: Any) -> np.ndarray:
    """Composes matrices, (n, 4, 4), from translations, rotations and scales, each one, n or None."""
    shift, quaternion, stretch = (
        np.atleast_2d(np.asarray(default if given is None else given, float))
        for given, default in ((translation, (0, 0, 0)), (rotation, (0, 0, 0, 1)), (scale, (1, 1, 1)))
    )
    x, y, z, w = (quaternion / np.linalg.norm(quaternion, axis=1, keepdims=True)).T
    halves = [
        [-y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, -x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, -x * x - y * y],
    ]
    moves = np.tile(np.eye(4), (max(len(shift), len(quaternion), len(stretch)), 1, 1))
    moves[:, :3, :3] = (np.eye(3) + 2 * np.array(halves).transpose(2, 0, 1)) * stretch[:, None, :]
    moves[:, :3, 3] = shift
    return moves
