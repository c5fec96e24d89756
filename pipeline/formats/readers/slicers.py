"""What slicers say about the volumes of a 3MF project: which are the part, and which only steer printing."""

from collections.abc import Iterator
from enum import Enum, auto
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.triangles import proper, welding
from pipeline.geometry.types import Geometry

PRUSA_SETTINGS, BAMBU_SETTINGS = "metadata/slic3r_pe_model.config", "metadata/model_settings.config"
CURA_HELPERS = ("cura:anti_overhang_mesh", "cura:cutting_mesh", "cura:infill_mesh", "cura:support_mesh")


class Role(Enum):
    PART = auto()
    CUTTER = auto()  # A negative volume.
    HELPER = auto()  # A modifier, or a blocker or enforcer of supports.


_ROLES = {
    **dict.fromkeys(("NegativeVolume", "negative_part"), Role.CUTTER),
    **dict.fromkeys(("ParameterModifier", "SupportBlocker", "SupportEnforcer"), Role.HELPER),
    **dict.fromkeys(("modifier_part", "support_blocker", "support_enforcer"), Role.HELPER),
}


def prusa_volumes(settings: bytes) -> dict[str, list[tuple[slice, Role]]]:
    """Returns the runs of triangles in each object of a PrusaSlicer project, with their roles."""

    def volume(element: ElementTree.Element) -> tuple[slice, Role]:
        facts = {fact.get("key"): fact.get("value", "") for fact in element.iter("metadata")}
        older = Role.HELPER if facts.get("modifier") == "1" else Role.PART
        triangles = slice(int(element.attrib["firstid"]), int(element.attrib["lastid"]) + 1)
        return triangles, _ROLES.get(facts.get("volume_type", ""), older)

    return {id: list(map(volume, element.iter("volume"))) for id, element in _objects(settings)}


def bambu_components(settings: bytes) -> dict[str, list[tuple[str, Role]]]:
    """Returns the ids and roles of each object's components, as Bambu Studio and OrcaSlicer write them."""
    return {
        id: [
            (part.attrib["id"], _ROLES.get(part.get("subtype", ""), Role.PART))
            for part in element.iter("part")
        ]
        for id, element in _objects(settings)
    }


def subtract(part: Geometry, cutters: list[Geometry]) -> Geometry:
    from manifold3d import Manifold, ManifoldError, Mesh64

    def solid(mesh: Geometry) -> Manifold:
        faces = proper(welding(mesh.vertices)[mesh.faces])
        try:
            return Manifold(Mesh64(np.array(mesh.vertices, np.float64, order="C"), faces.astype(np.uint64)))
        except ManifoldError:
            raise UnreadableShape(
                "a negative volume cannot be cut from a mesh with holes: repair it, or export it as STL"
            ) from None

    rest = solid(part)
    for cutter in cutters:
        rest -= solid(cutter)
    mesh = rest.to_mesh64()
    return Geometry(np.array(mesh.vert_properties), np.array(mesh.tri_verts, np.int64))


def _objects(settings: bytes) -> Iterator[tuple[str, ElementTree.Element]]:
    # Slicers use prefixes that they never declare, which ElementTree's own parser refuses.
    parser, tree = expat.ParserCreate(), ElementTree.TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.Parse(settings, True)
    for element in tree.close().iterfind("object"):
        yield element.attrib["id"], element
