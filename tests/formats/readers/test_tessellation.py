"""Every face of a body is meshed, with its exact area, or the body is refused."""

import io

import numpy as np
import pytest
from OCP.BRep import BRep_Builder
from OCP.BRepBuilderAPI import BRepBuilderAPI_MakeEdge, BRepBuilderAPI_MakeFace, BRepBuilderAPI_MakeVertex
from OCP.BRepLib import BRepLib
from OCP.BRepPrimAPI import (
    BRepPrimAPI_MakeBox,
    BRepPrimAPI_MakePrism,
    BRepPrimAPI_MakeSphere,
    BRepPrimAPI_MakeTorus,
)
from OCP.BRepTools import BRepTools
from OCP.Geom import Geom_CylindricalSurface, Geom_ToroidalSurface
from OCP.Geom2d import Geom2d_Line
from OCP.gp import gp_Ax3, gp_Dir2d, gp_Pln, gp_Pnt2d, gp_Vec
from OCP.TopoDS import TopoDS_Face, TopoDS_Shell, TopoDS_Solid, TopoDS_Wire

from pipeline.formats.readers.cad import tessellation
from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.triangles import face_areas, is_closed
from tests.files import read, volume
from tests.step_files import step_frustum

TURN = 2 * np.pi


def read_shape(shape):
    BRepTools.Write_s(shape, stream := io.BytesIO())
    return read("a.brep", stream.getvalue())


def area(mesh):
    return face_areas(mesh.vertices, mesh.faces).sum()


@pytest.mark.parametrize("radius", [0.01, 3, 5000])
def test_vertices_lie_on_the_surface_at_any_size(radius):
    mesh = read_shape(BRepPrimAPI_MakeSphere(radius).Shape())
    np.testing.assert_allclose(np.linalg.norm(mesh.vertices, axis=1), radius, rtol=1e-9)
    assert is_closed(mesh.faces) and volume(mesh) > 0
    assert area(mesh) == pytest.approx(2 * TURN * radius**2, rel=0.01)


def test_a_wire_ring_is_meshed_finely_enough():
    mesh = read_shape(BRepPrimAPI_MakeTorus(100, 0.5).Shape())
    assert is_closed(mesh.faces) and area(mesh) == pytest.approx(TURN**2 * 50, rel=0.01)


def test_a_face_that_is_a_moved_copy_of_another_is_welded_too():
    base = BRepBuilderAPI_MakeFace(gp_Pln(), 0.1, 1.1, 0.3, 2.3).Face()
    mesh = read_shape(BRepPrimAPI_MakePrism(base, gp_Vec(0.7, 0.1, 4)).Shape())
    assert len(mesh.vertices) == 8 and volume(mesh) == pytest.approx(8)


# Whether the mesher fails depends on rounding. It does on these, which a random search found.
CONES = [
    ((-1, 1.2e-16, 0), (-67.5, 11.6, -17.4), 1.1, 8.4),
    ((-1, -1.2e-16, 0), (-31.1, -45.6, -47), 2.5, 9.5),
]


@pytest.mark.parametrize(("reference", "at", "narrow", "wide"), CONES)
def test_a_cone_whose_seam_lies_opposite_its_reference_is_whole(reference, at, narrow, wide):
    mesh = read("a.step", step_frustum(reference, at, narrow, wide))
    assert is_closed(mesh.faces)
    exact = np.pi * (narrow**2 + wide**2 + (wide**2 - narrow**2) * 2**0.5)
    assert area(mesh) == pytest.approx(exact, rel=0.003)


def test_a_body_that_no_repair_mends_is_refused(monkeypatch):
    monkeypatch.setattr(tessellation, "REPAIRS", ())
    with pytest.raises(UnreadableShape, match=r"'frustum'.* 1 of its 3 faces"):
        read("a.step", step_frustum(*CONES[0]))


@pytest.mark.parametrize(("height", "closes"), [(1e-4, True), (1, False)])
def test_a_crack_in_a_solid_is_closed_but_not_a_hole(height, closes):
    box = BRepPrimAPI_MakeBox(5, 5, height)
    builder, shell, solid = BRep_Builder(), TopoDS_Shell(), TopoDS_Solid()
    builder.MakeShell(shell)
    for face in (box.TopFace(), box.BottomFace(), box.LeftFace(), box.FrontFace(), box.BackFace()):
        builder.Add(shell, face)
    builder.MakeSolid(solid)
    builder.Add(solid, shell)
    mesh = read_shape(solid)
    assert is_closed(mesh.faces) == closes
    assert not closes or volume(mesh) == pytest.approx(25 * height)


class Sheet:
    """Faces on one surface, from outlines that are straight in its parameters. Nothing checks them."""

    def __init__(self, surface):
        self.surface, self.vertices, self.edges = surface, {}, {}
        self.builder, self.shell = BRep_Builder(), TopoDS_Shell()
        self.builder.MakeShell(self.shell)

    def vertex(self, at):
        point = self.surface.Value(*at)
        return self.vertices.setdefault(
            tuple(np.round(point.Coord(), 6)), BRepBuilderAPI_MakeVertex(point).Vertex()
        )

    def edge(self, start, end):
        if (end, start) in self.edges:
            return self.edges[end, start].Reversed()
        step = np.subtract(end, start)
        line, ends = Geom2d_Line(gp_Pnt2d(*start), gp_Dir2d(*step)), map(self.vertex, (start, end))
        self.edges[start, end] = BRepBuilderAPI_MakeEdge(line, self.surface, *ends, 0, np.hypot(*step)).Edge()
        BRepLib.BuildCurves3d_s(self.edges[start, end])
        return self.edges[start, end]

    def add(self, *edges, face=None):
        if face is None:
            self.builder.MakeFace(face := TopoDS_Face(), self.surface, 1e-7)
        self.builder.MakeWire(wire := TopoDS_Wire())
        for edge in edges:
            self.builder.Add(wire, self.edge(*edge))
        self.builder.Add(face, wire)
        self.builder.Add(self.shell, face)


def test_a_crest_of_a_thread_that_was_cut_lengthwise_is_joined():
    crest = Sheet(Geom_CylindricalSurface(gp_Ax3(), 3))
    crest.add(((0, 0), (TURN, 1)), ((TURN, 1), (TURN, 1.2)), ((0, 1.2), (0, 0)))
    crest.add(((TURN, 1.2), (0, 0.2)), ((0, 0.2), (0, 0)), ((0, 0), (0, 1.2)))
    assert area(read_shape(crest.shell)) == pytest.approx(TURN * 3 * 0.2, rel=0.01)


def test_a_ring_whose_hole_was_cut_in_two_is_joined():
    ring = Sheet(Geom_ToroidalSurface(gp_Ax3(), 10, 2))
    whole = BRepBuilderAPI_MakeFace(ring.surface, 1e-7).Face()
    for left, right, face in ((2.5, 3, whole), (3, 3.5, None)):
        corners = [(left, 2), (left, 4), (right, 4), (right, 2)]
        ring.add(*zip(corners, corners[1:] + corners[:1]), face=face)
    hole = 2 * (10 * 2 + 2 * (np.sin(4) - np.sin(2)))
    assert area(read_shape(ring.shell)) == pytest.approx(TURN**2 * 20 - hole, rel=0.005)
