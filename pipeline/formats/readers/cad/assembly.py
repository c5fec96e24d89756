"""A CAD file's tree of parts as a scene, with only the bodies that belong to each part."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from OCP.BRepBuilderAPI import BRepBuilderAPI_Sewing
from OCP.TopAbs import TopAbs_COMPOUND, TopAbs_COMPSOLID, TopAbs_SOLID
from OCP.TopoDS import TopoDS_Shape

from pipeline.formats.readers.cad.tessellation import tessellate
from pipeline.formats.readers.cad.topology import (
    ShapeNumbers,
    children,
    compound_of,
    has_faces,
    is_faceted,
    is_watertight,
    matrix_of,
    signed_area,
)
from pipeline.formats.readers.scene import Node, Placed
from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.triangles import is_closed
from pipeline.geometry.types import Geometry

SEWING_GAP = 1e-4  # The widest gap between loose faces that is closed, as a share of the root of their area.
SAME_BOUNDS = 0.02  # How far a body's stored triangles may reach past its exact faces, or fall short of them.


@dataclass(frozen=True)
class Key:
    """Names a node of the scene, and makes it when called."""

    make: Callable[[int, str], Node]
    number: int
    name: str

    def __call__(self) -> Node:
        return self.make(self.number, self.name)


class Assembly:
    """A reader fills the tables with what its file says about the shapes, by their `numbers`."""

    def __init__(self, shape: TopoDS_Shape):
        self.numbers = ShapeNumbers()
        self.part_names: dict[int, str] = {}
        self.body_names: dict[int, str] = {}
        self.solids: set[int] = set()  # Stated to be solids, even if their faces leave gaps.
        self.hidden: set[int] = set()  # An original hides all its copies.
        self.external: dict[int, Callable[[], Assembly]] = {}  # Parts that are files of their own.
        self._meshes: dict[int, Geometry] = {}
        self._whole = self.numbers.of(compound_of([] if shape.IsNull() else [shape]))

    def root(self) -> Node:
        """Returns the top of the scene. A file that hides everything it has is read whole."""
        if self.hidden and not self._shows_anything(self.numbers.shape(self._whole)):
            self.hidden.clear()
        return self._part(self._whole, "")

    def _is_hidden(self, shape: TopoDS_Shape) -> bool:
        return not self.hidden.isdisjoint((self.numbers.of(shape), self.numbers.of_original(shape)))

    def _shows_anything(self, shape: TopoDS_Shape) -> bool:
        if self._is_hidden(shape):
            return False
        original = self.numbers.of_original(shape)
        if not _is_group(shape):
            return has_faces(shape)
        return original in self.external or any(
            map(self._shows_anything, children(self.numbers.shape(original)))
        )

    def _part(self, number: int, name: str) -> Node:
        if number in self.external:
            return Node(children=[(self.external[number]().root, np.eye(4))])
        shape, name = self.numbers.shape(number), self.part_names.get(number) or name
        placed: list[Placed] = []
        pieces = []
        for member, is_part in self._members(shape) if _is_group(shape) else [(shape, False)]:
            if is_part:
                key = Key(self._part, self.numbers.of_original(member), name)
                placed.append((key, matrix_of(member.Location())))
            elif has_faces(member):
                pieces.append(member)
        bodies = self._bodies(pieces)
        for count, body in enumerate(bodies, 1):
            original = self.numbers.of_original(body)
            own = self.body_names.get(original) or f"body {count}"
            full_name = f"{name}/{own}" if name and len(bodies) > 1 else name or own
            placed.append((Key(self._body, original, full_name), matrix_of(body.Location())))
        return Node(children=placed)

    def _members(self, group: TopoDS_Shape) -> Iterator[tuple[TopoDS_Shape, bool]]:
        """Yields what is shown of a group and its plain subgroups, and whether each is a part itself."""
        for member in children(group):
            if self._is_hidden(member):
                continue
            is_placed_group = _is_group(member) and not member.Location().IsIdentity()
            if is_placed_group or self.numbers.of_original(member) in self.part_names:
                yield member, True
            elif _is_group(member):
                yield from self._members(member)
            else:
                yield member, False

    def _bodies(self, pieces: list[TopoDS_Shape]) -> list[TopoDS_Shape]:
        """Returns a part's solids, or its sheets if it has none. Sheets beside solids are mere aids."""
        faceted = [piece for piece in pieces if is_faceted(piece)]
        exact = [piece for piece in pieces if not is_faceted(piece)]
        bodies = [piece for piece in exact if self._is_solid(piece)]
        bodies += _sewn([piece for piece in exact if not self._is_solid(piece)])
        bodies = list(filter(self._is_solid, bodies)) or bodies
        bodies += self._unlike(faceted, bodies) if faceted and bodies else faceted
        return list(filter(self._is_solid, bodies)) or bodies

    def _is_solid(self, body: TopoDS_Shape) -> bool:
        number = self.numbers.of_original(body)
        if body.ShapeType() == TopAbs_SOLID or number in self.solids:
            return True
        return is_closed(self._mesh(number).faces) if is_faceted(body) else is_watertight(body)

    def _unlike(self, faceted: list[TopoDS_Shape], exact: list[TopoDS_Shape]) -> list[TopoDS_Shape]:
        """Leaves out the triangles that only repeat exact bodies, one by one or all together."""
        known = [self._bounds([body]) for body in exact] + [self._bounds(exact)]

        def is_known(bodies: list[TopoDS_Shape]) -> bool:
            bounds = self._bounds(bodies)
            gaps = np.abs(np.array(known) - bounds).max(axis=(1, 2))
            return bool(gaps.min() <= SAME_BOUNDS * np.linalg.norm(bounds[1] - bounds[0]))

        return [] if is_known(faceted) else [body for body in faceted if not is_known([body])]

    def _bounds(self, bodies: list[TopoDS_Shape]) -> np.ndarray:
        placed = [(self._mesh(self.numbers.of_original(body)), matrix_of(body.Location())) for body in bodies]
        points = np.concatenate([mesh.vertices @ move[:3, :3].T + move[:3, 3] for mesh, move in placed])
        return np.array([points.min(axis=0), points.max(axis=0)])

    def _mesh(self, number: int) -> Geometry:
        if number not in self._meshes:
            self._meshes[number] = tessellate(self.numbers.shape(number))
        return self._meshes[number]

    def _body(self, number: int, name: str) -> Node:
        try:
            mesh = self._mesh(number)
        except UnreadableShape as fault:
            raise UnreadableShape(f"the body {name!r} cannot be read whole. {fault}") from None
        return Node([mesh], name=name)


def _is_group(shape: TopoDS_Shape) -> bool:
    return shape.ShapeType() in (TopAbs_COMPOUND, TopAbs_COMPSOLID)


def _sewn(sheets: list[TopoDS_Shape]) -> list[TopoDS_Shape]:
    """Sews loose faces together, which is how most IGES files and some STEP files give a solid."""
    if len(sheets) < 2:
        return sheets
    sewing = BRepBuilderAPI_Sewing(SEWING_GAP * sum(abs(signed_area(sheet)) for sheet in sheets) ** 0.5)
    for sheet in sheets:
        sewing.Add(sheet)
    sewing.Perform()
    sewn = sewing.SewedShape()
    return list(children(sewn)) if _is_group(sewn) else [sewn]
