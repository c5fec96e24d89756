"""Meshes one body, and checks the mesh against the exact area of each of its faces.

OpenCASCADE's mesher fails without saying so: it drops a face, or spans it with triangles that cut
through the part. Such a body is repaired and meshed again, and refused if nothing helps.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
from OCP.BinTools import BinTools_ShapeSet
from OCP.BRep import BRep_Builder, BRep_Tool
from OCP.BRepMesh import BRepMesh_IncrementalMesh
from OCP.BRepTools import BRepTools
from OCP.IMeshTools import IMeshTools_MeshAlgoType, IMeshTools_Parameters
from OCP.TopAbs import TopAbs_REVERSED, TopAbs_SOLID
from OCP.TopLoc import TopLoc_Location
from OCP.TopoDS import TopoDS_Face, TopoDS_Shape

from pipeline.formats.readers.cad.healing import REPAIRS
from pipeline.formats.readers.cad.topology import (
    faces_of,
    is_faceted,
    is_watertight,
    matrix_of,
    signed_area,
)
from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.triangles import face_areas, fans_over_holes, is_closed, proper, welding
from pipeline.geometry.types import Geometry

# How far an edge's chords may lie from it, as a share of the root of the body's area. Unlike a bounding
# box, that length does not depend on the pose, so a part is meshed alike in any pose and at any size.
DEFLECTION = 0.0005
ANGLE = 0.45  # Gives the smallest circle 28 sides, and so a vertex at each quarter.
BODY_TOLERANCE, FACE_TOLERANCE = 0.01, 0.15  # Of the exact area. Sloppy edges alone cost a narrow face 10%.
NEGLIGIBLE = 0.001  # The share of a body's area that may stay wrong where no repair succeeds.
# Delabella is twice as quick as Watson's algorithm, and each succeeds on some faces where the other fails.
DELABELLA = IMeshTools_MeshAlgoType.IMeshTools_MeshAlgoType_Delabella
WATSON = IMeshTools_MeshAlgoType.IMeshTools_MeshAlgoType_Watson
_TRIANGULATION_HEADER = struct.Struct("<ii??d")


class Attempt:
    """One meshing of a body."""

    def __init__(self, body: TopoDS_Shape, algorithm: IMeshTools_MeshAlgoType, fineness: float = 1):
        self.body, self.faces = body, faces_of(body)
        self.exact = np.array([signed_area(face) for face in self.faces])
        self.area = np.abs(self.exact).sum()
        _triangulate(body, algorithm, DEFLECTION * self.area**0.5 / fineness, ANGLE / fineness**0.5)
        patches = _patches(self.faces)
        self.meshed = np.array([face_areas(patch.vertices, patch.faces).sum() for patch in patches])
        self.mesh = _welded(patches)

    def wrong_faces(self) -> np.ndarray:
        slack = FACE_TOLERANCE * self.exact + 1e-6 * self.area
        return np.flatnonzero(np.abs(self.meshed - self.exact) > slack)

    @cached_property
    def area_error(self) -> float:
        return abs(self.meshed.sum() / self.area - 1)

    @cached_property
    def wrong_share(self) -> float:
        return np.abs(self.meshed - self.exact)[self.wrong_faces()].sum() / self.area

    def faults(self, is_solid: bool) -> tuple[bool, bool, bool]:
        """Flags the mesh's faults, from the gravest to the mildest. The first is a reason to refuse it."""
        is_wrong = not (self.area_error <= BODY_TOLERANCE and self.wrong_share <= NEGLIGIBLE)
        has_holes = is_solid and not is_closed(self.mesh.faces)
        return is_wrong, has_holes, self.wrong_share > NEGLIGIBLE / 10


def tessellate(body: TopoDS_Shape) -> Geometry:
    """Returns a welded mesh whose vertices lie on the body's exact faces."""
    if is_faceted(body):
        return _welded(_patches(faces_of(body)))
    attempts, is_solid = [], body.ShapeType() == TopAbs_SOLID or is_watertight(body)
    for attempt in _attempts(body):
        if not any(attempt.faults(is_solid)):
            return attempt.mesh
        attempts.append(attempt)
    best = min(attempts, key=lambda attempt: (attempt.faults(is_solid), attempt.wrong_share))
    if best.faults(is_solid)[0]:
        raise UnreadableShape(
            f"OpenCASCADE meshes {max(len(best.wrong_faces()), 1)} of its {len(best.faces)} faces wrongly "
            f"(area {best.meshed.sum():.5g} instead of {best.area:.5g}): export it as STL or 3MF"
        )
    if best.faults(is_solid)[1]:
        patches = fans_over_holes(best.mesh.faces)
        if face_areas(best.mesh.vertices, patches).sum() <= NEGLIGIBLE * best.area:  # They are mere cracks.
            return Geometry(best.mesh.vertices, np.concatenate([best.mesh.faces, patches]))
    return best.mesh


def _attempts(body: TopoDS_Shape) -> Iterator[Attempt]:
    """Yields meshings of the body, from the cheapest to the dearest. Nearly every body needs only one."""
    for algorithm, fineness in ((DELABELLA, 1), (WATSON, 1), (WATSON, 4)):
        yield (attempt := Attempt(body, algorithm, fineness))
        for repair in REPAIRS:
            # OpenCASCADE's errors have no common class. After one, a later repair may still succeed.
            with suppress(Exception):
                repaired = repair(attempt.body, [attempt.faces[index] for index in attempt.wrong_faces()])
                if repaired is not None:
                    yield (attempt := Attempt(repaired, algorithm, fineness))


def _triangulate(
    body: TopoDS_Shape, algorithm: IMeshTools_MeshAlgoType, deflection: float, angle: float
) -> None:
    parameters = IMeshTools_Parameters()
    parameters.MeshAlgo = algorithm
    parameters.Deflection, parameters.DeflectionInterior = deflection, 2 * deflection
    parameters.Angle, parameters.AngleInterior = angle, 2 * angle
    BRepTools.Clean_s(body)
    BRepMesh_IncrementalMesh(body, parameters)


def _patches(faces: list[TopoDS_Face]) -> list[Geometry]:
    """Returns the triangles of each face, from a binary dump, which is far quicker than asking for each."""
    shapes, builder, dump = BinTools_ShapeSet(), BRep_Builder(), io.BytesIO()
    shapes.SetWithTriangles(True)
    placed = {}
    for index, face in enumerate(faces):
        location, bare = TopLoc_Location(), TopoDS_Face()
        if (triangulation := BRep_Tool.Triangulation_s(face, location)) is not None:
            triangulation = triangulation.Copy()  # The dump would hold one that two faces share only once.
            triangulation.RemoveNormals()
            builder.MakeFace(bare, triangulation)
            shapes.Add(bare)
            placed[index] = location
    shapes.WriteTriangulation(dump)
    dump.seek(0)
    dump.readline()

    def array(rows: int, columns: int, code: str) -> np.ndarray:
        return np.frombuffer(dump.read(rows * columns * np.dtype(code).itemsize), code).reshape(rows, columns)

    patches = [Geometry(np.empty((0, 3)))] * len(faces)
    for index, location in placed.items():
        nodes, count, has_parameters, *_ = _TRIANGULATION_HEADER.unpack(dump.read(_TRIANGULATION_HEADER.size))
        vertices = array(nodes, 3, "<f8")
        array(nodes * has_parameters, 2, "<f8")  # Their parameters on the surface are not needed.
        triangles = array(count, 3, "<i4") - 1
        is_reversed = faces[index].Orientation() == TopAbs_REVERSED
        if not location.IsIdentity():
            matrix = matrix_of(location)
            vertices = vertices @ matrix[:3, :3].T + matrix[:3, 3]
        patches[index] = Geometry(vertices, triangles[:, ::-1] if is_reversed else triangles)
    return patches


def _welded(patches: list[Geometry]) -> Geometry:
    firsts = np.cumsum([0, *(len(patch.vertices) for patch in patches)])
    vertices = np.concatenate([patch.vertices for patch in patches])
    faces = np.concatenate([patch.faces + first for patch, first in zip(patches, firsts)])
    if len(faces) == 0:
        return Geometry(np.empty((0, 3)))
    # Neighbouring faces give an edge the same points, up to rounding if one of them was moved into place.
    step = np.pi * 1e-10 * np.ptp(vertices, axis=0).max()
    faces = proper(welding(np.round((vertices - vertices[0]) / step))[faces])
    used = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
    return Geometry(vertices[used], (np.cumsum(used) - 1)[faces])
