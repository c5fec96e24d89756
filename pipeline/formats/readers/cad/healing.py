"""Repairs of the faces that OpenCASCADE's own healing leaves unfit to mesh."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from OCP.BRep import BRep_Builder, BRep_Tool
from OCP.BRepAdaptor import BRepAdaptor_Surface
from OCP.BRepBuilderAPI import BRepBuilderAPI_MakeFace
from OCP.BRepTools import BRepTools
from OCP.GeomAbs import GeomAbs_Cone, GeomAbs_Cylinder, GeomAbs_Torus
from OCP.gp import gp_Vec2d
from OCP.ShapeBuild import ShapeBuild_ReShape
from OCP.ShapeCustom import ShapeCustom
from OCP.ShapeFix import ShapeFix_Face, ShapeFix_ShapeTolerance
from OCP.ShapeUpgrade import ShapeUpgrade_ShapeDivideClosed
from OCP.TopAbs import TopAbs_EDGE, TopAbs_SOLID
from OCP.TopLoc import TopLoc_Location
from OCP.TopoDS import TopoDS, TopoDS_Face, TopoDS_Shape, TopoDS_Wire

from pipeline.formats.readers.cad.topology import (
    ShapeNumbers,
    children,
    compound_of,
    descendants,
    faces_of,
    signed_area,
)

# Takes a body and its faces that were meshed wrongly. Gives a repaired body, or None if it does not apply.
Repair = Callable[[TopoDS_Shape, list[TopoDS_Face]], TopoDS_Shape | None]


def join_split_faces(body: TopoDS_Shape, faces: list[TopoDS_Face]) -> TopoDS_Shape | None:
    """Some exporters cut a face that goes all the way round into pieces that enclose nothing.

    Each piece of a thread's crest then has only one of its two helices, and a piece of an eyebolt's ring is
    turned inside out. Without the edges between the pieces, their outlines are that of the face again.
    """
    pieces = [face for face in faces if _surface_of(face)]
    tori = [_surface_of(face) for face in pieces if _is_torus(face)]
    if tori:  # The rest of a ring is sound by itself.
        pieces = [face for face in pieces if not _is_torus(face)]
        pieces += [face for face in faces_of(body) if _surface_of(face) in tori]
    groups = [group for group in _connected(pieces) if len(group) > 1]
    if not groups:
        return None
    # A solid has no free edges but those that OpenCASCADE invented to close the pieces.
    invented = list(children(_outline(body))) if body.ShapeType() == TopAbs_SOLID else []
    changes = ShapeBuild_ReShape()
    for first, *others in groups:
        outline = _outline(compound_of([first, *others]), invented)
        joined = _face_within(outline, first)
        if signed_area(joined) < 0:
            joined = _ring_around(joined) if _is_torus(first) else _face_within(outline.Reversed(), first)
        changes.Replace(first, joined)
        for face in others:
            changes.Remove(face)
    return changes.Apply(body)


def revolve_cones(body: TopoDS_Shape, faces: list[TopoDS_Face]) -> TopoDS_Shape | None:
    """The mesher drops or folds a cone whose seam lies opposite its reference direction.

    It meshes the same face correctly as a surface of revolution.
    """
    has_cone = any(BRepAdaptor_Surface(face).GetType() == GeomAbs_Cone for face in faces)
    return ShapeCustom.ConvertToRevolution_s(body) if has_cone else None


def halve_closed_faces(body: TopoDS_Shape, faces: list[TopoDS_Face]) -> TopoDS_Shape | None:
    """Halves these faces, so that they have no seam. Halving the sound faces too would break some."""
    divider = ShapeUpgrade_ShapeDivideClosed(compound_of(faces))
    return divider.GetContext().Apply(body) if divider.Perform() else None


REPAIRS: tuple[Repair, ...] = (join_split_faces, revolve_cones, halve_closed_faces)


def _is_torus(face: TopoDS_Face) -> bool:
    return BRepAdaptor_Surface(face).GetType() == GeomAbs_Torus


def _surface_of(face: TopoDS_Face) -> tuple[float, ...]:
    """Returns the radii and position of a cylinder or a torus, in which pieces of one face agree exactly."""
    surface = BRepAdaptor_Surface(face)
    if surface.GetType() == GeomAbs_Torus:
        torus = surface.Torus()
        return torus.MajorRadius(), torus.MinorRadius(), *torus.Location().Coord()
    if surface.GetType() == GeomAbs_Cylinder:
        return surface.Cylinder().Radius(), *surface.Cylinder().Location().Coord()
    return ()


def _connected(faces: list[TopoDS_Face]) -> list[list[TopoDS_Face]]:
    """Groups the faces that lie on one surface and that common edges connect."""
    numbers, groups = ShapeNumbers(), list[tuple[set[object], list[TopoDS_Face]]]()
    for face in faces:
        surface, members = _surface_of(face), [face]
        edges: set[object] = {(surface, numbers.of(edge)) for edge in descendants(face, TopAbs_EDGE)}
        for group in [group for group in groups if group[0] & edges]:
            groups = [other for other in groups if other is not group]
            edges, members = edges | group[0], group[1] + members
        groups.append((edges, members))
    return [members for _, members in groups]


def _outline(faces: TopoDS_Shape, without: Sequence[TopoDS_Shape] = ()) -> TopoDS_Wire:
    """Makes a wire of the edges that are used once. Seams and edges between the faces are used twice."""
    numbers, uses = ShapeNumbers(), defaultdict(list)
    for edge in descendants(faces, TopAbs_EDGE):
        uses[numbers.of(edge)].append(edge)
    builder, outline = BRep_Builder(), TopoDS_Wire()
    builder.MakeWire(outline)
    for edge, *again in uses.values():
        if not again and not any(map(edge.IsSame, without)):
            builder.Add(outline, edge)
    return outline


def _face_within(outline: TopoDS_Shape, on_surface_of: TopoDS_Face) -> TopoDS_Face:
    """Builds the face inside an outline, with new edges and tolerances, as healing may have bent the old."""
    face, builder, location = TopoDS_Face(), BRep_Builder(), TopLoc_Location()
    builder.MakeFace(face, BRep_Tool.Surface_s(on_surface_of, location).Copy(), location, 1e-7)
    face.Orientation(on_surface_of.Orientation())
    builder.Add(face, outline)
    ShapeFix_ShapeTolerance().LimitTolerance(outline, 0, 1e-3 * _surface_of(on_surface_of)[0])
    healer = ShapeFix_Face(face)  # It orders the edges, and lays them out on the surface.
    healer.Perform()
    return healer.Face()


def _ring_around(hole: TopoDS_Face) -> TopoDS_Face:
    """Builds the rest of the torus, with its seams on the side that is opposite the hole."""
    u, v = _middle(hole)
    surface = BRep_Tool.Surface_s(hole, location := TopLoc_Location())
    ring = BRepBuilderAPI_MakeFace(surface, u - np.pi, u + np.pi, v - np.pi, v + np.pi, 1e-7).Face()
    ring.Location(location)
    ring.Orientation(hole.Orientation())
    ring.Free(True)
    turns = gp_Vec2d(*(_middle(ring) - (u, v)))  # The ring may have been laid out whole turns away.
    for edge in descendants(hole, TopAbs_EDGE):
        BRep_Tool.CurveOnSurface_s(TopoDS.Edge(edge), hole, 0.0, 0.0).Translate(turns)
    for outline in children(hole):
        BRep_Builder().Add(ring, outline)
    return ring


def _middle(face: TopoDS_Face) -> np.ndarray:
    """Returns the middle of a face, in the parameters of its surface."""
    return np.reshape(BRepTools.UVBounds_s(face), (2, 2)).mean(axis=1)
