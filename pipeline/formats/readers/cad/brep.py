"""Builds the shapes of a BREP file."""

import io

from OCP.BinTools import BinTools
from OCP.BRep import BRep_Builder
from OCP.BRepTools import BRepTools
from OCP.TopoDS import TopoDS_Shape

from pipeline.formats.readers.cad.assembly import Assembly


def parse(data: bytes, is_binary: bool) -> Assembly:
    shape = TopoDS_Shape()
    if is_binary:
        BinTools.Read_s(shape, io.BytesIO(data))
    else:
        BRepTools.Read_s(shape, io.BytesIO(data), BRep_Builder())
    return Assembly(shape)
