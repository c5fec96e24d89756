"""Python's view of OpenCASCADE's shapes."""

from collections.abc import Iterable, Iterator

import numpy as np
from OCP.BRep import BRep_Builder, BRep_Tool
from OCP.BRepGProp import BRepGProp
from OCP.collections import IndexedMap_TopoDS_Shape_TopTools_ShapeMapHasher
from OCP.GProp import GProp_GProps
from OCP.Message import Message, Message_PrinterOStream
from OCP.TopAbs import TopAbs_FACE, TopAbs_ShapeEnum, TopAbs_SHELL
from OCP.TopExp import TopExp_Explorer
from OCP.TopLoc import TopLoc_Location
from OCP.TopoDS import TopoDS, TopoDS_Compound, TopoDS_Face, TopoDS_Iterator, TopoDS_Shape

# OpenCASCADE prints its remarks to standard output, where they would spoil a command's JSON.
Message.DefaultMessenger_s().RemovePrinters(Message_PrinterOStream.get_type_descriptor_s())


class ShapeNumbers:
    """Gives each shape a number that serves as its key. Its copies at other positions have other numbers."""

    def __init__(self) -> None:
        self._shapes = IndexedMap_TopoDS_Shape_TopTools_ShapeMapHasher()

    def of(self, shape: TopoDS_Shape) -> int:
        return self._shapes.Add(shape)

    def of_original(self, shape: TopoDS_Shape) -> int:
        """Returns the number that all the copies share, which is that of the shape in its own axes."""
        return self.of(shape.Located(TopLoc_Location()))

    def shape(self, number: int) -> TopoDS_Shape:
        return self._shapes.FindKey(number)


def children(shape: TopoDS_Shape) -> Iterator[TopoDS_Shape]:
    found = TopoDS_Iterator(shape)
    while found.More():
        yield found.Value()
        found.Next()


def descendants(shape: TopoDS_Shape, kind: TopAbs_ShapeEnum) -> Iterator[TopoDS_Shape]:
    found = TopExp_Explorer(shape, kind)
    while found.More():
        yield found.Current()
        found.Next()


def faces_of(shape: TopoDS_Shape) -> list[TopoDS_Face]:
    return [TopoDS.Face(face) for face in descendants(shape, TopAbs_FACE)]


def has_faces(shape: TopoDS_Shape) -> bool:
    return TopExp_Explorer(shape, TopAbs_FACE).More()


def is_faceted(shape: TopoDS_Shape) -> bool:
    """Tells whether the file gives this shape as triangles alone, without exact surfaces."""
    return not any(BRep_Tool.IsGeometric_s(TopoDS.Face(face)) for face in descendants(shape, TopAbs_FACE))


def is_watertight(body: TopoDS_Shape) -> bool:
    """Tells whether the body's exact faces meet along all their edges."""
    shells = list(descendants(body, TopAbs_SHELL))
    return bool(shells) and all(map(BRep_Tool.IsClosed_s, shells))


def signed_area(shape: TopoDS_Shape) -> float:
    """Returns the exact area, which is negative for a face whose outline runs the wrong way."""
    properties = GProp_GProps()
    BRepGProp.SurfaceProperties_s(shape, properties, 1e-3)
    return properties.Mass()


def compound_of(shapes: Iterable[TopoDS_Shape]) -> TopoDS_Compound:
    compound, builder = TopoDS_Compound(), BRep_Builder()
    builder.MakeCompound(compound)
    for shape in shapes:
        builder.Add(compound, shape)
    return compound


def matrix_of(location: TopLoc_Location) -> np.ndarray:
    matrix = np.eye(4)
    if not location.IsIdentity():
        move = location.Transformation()
        matrix[:3] = [[move.Value(row, column) for column in (1, 2, 3, 4)] for row in (1, 2, 3)]
    return matrix
