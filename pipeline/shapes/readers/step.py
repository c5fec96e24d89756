"""STEP, tessellated by OpenCASCADE through cascadio. Sizes come out in millimetres."""

from pipeline.config import PrepareSettings
from pipeline.shapes.faults import MissingPiece, UnreadableShape, cut_short
from pipeline.shapes.geometry import Geometry
from pipeline.shapes.readers import gltf
from pipeline.shapes.readers.text import plain

# Relative to each edge's length, so that a part is meshed alike at any size.
DEFLECTION, ANGLE = 0.005, 0.2


def read(data: bytes, settings: PrepareSettings) -> Geometry:
    text = plain(data).lstrip()
    if b"ISO-10303-21" not in text[:4096].upper():
        raise UnreadableShape("it does not start with ISO-10303-21, as a STEP file does")
    if (end := text.rfind(b"END-ISO-10303-21")) < 0:
        raise cut_short("END-ISO-10303-21 is missing")
    try:
        import cascadio
    except ImportError:
        raise MissingPiece("STEP files need the [step] extra: pip install cascadio") from None
    scene = cascadio.load(
        text[:end] + b"END-ISO-10303-21;\n",
        tol_linear=DEFLECTION,
        tol_angular=ANGLE,
        tol_relative=True,
        use_parallel=False,
    )
    if not scene:
        raise UnreadableShape("OpenCASCADE finds no surfaces in it: export it again, with its solids")
    mesh = gltf.read(scene, settings)
    if mesh.is_cloud:
        raise UnreadableShape("it holds only points or curves: export it again, with its solids")
    return Geometry(mesh.vertices * 1000, mesh.faces, unit_mm=1.0)
