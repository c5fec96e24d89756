"""STEP, IGES and BREP files, read by OpenCASCADE.

The library is optional and slow to import, so this module checks a file before it imports the others.
"""

import io
import posixpath
import re
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from pipeline.config import PrepareSettings
from pipeline.formats.archives import Allowance, decompress, open_zip, read_zip_member, zip_members
from pipeline.formats.readers.scene import flatten
from pipeline.formats.readers.siblings import Sibling, is_outside, read_sibling
from pipeline.formats.readers.text import plain
from pipeline.geometry.faults import MissingPiece, UnreadableShape, cut_short, require_file_size
from pipeline.geometry.types import Geometry

if TYPE_CHECKING:
    from pipeline.formats.readers.cad.assembly import Assembly

STEP_SUFFIXES = (".p21", ".step", ".stp", ".stpz")
IGES_SUFFIXES = (".iges", ".igs")
BREP_SUFFIXES = (".brep", ".brp")
SUFFIXES = (*STEP_SUFFIXES, *IGES_SUFFIXES, *BREP_SUFFIXES)
_STEP_END = b"END-ISO-10303-21"
# Column 73 of an IGES line names its section: Start, Global, Directory, Parameters or Terminate.
_IGES_START = re.compile(rb"^.{0,72}[SG][ 0]{6}1\s*$", re.M)
_IGES_END = re.compile(rb"^S.{71}T[ \d]{7}", re.M)
_IGES_EXTERNAL = re.compile(rb"\n {5}416.{64}D")
_BREP_END = re.compile(rb"\*\s+[-+ie]\d+ \d+[\s0]*$")


def read_step(data: bytes, settings: PrepareSettings, sibling: Sibling | None = None) -> Geometry:
    """Reads a STEP file in millimetres, with the parts that an assembly keeps in files of their own."""

    def parse(content: bytes, folder: str) -> "Assembly":
        text = _step_text(content, settings)
        _require_opencascade()
        from pipeline.formats.readers.cad import step

        return step.parse(text, lambda name: referenced(_path_of_reference(folder, name)))

    @cache
    def referenced(path: str) -> "Assembly":
        if not path.lower().endswith(STEP_SUFFIXES):
            raise UnreadableShape(f"its part {path!r} is not a STEP file: export the assembly as one file")
        if (content := read_sibling(sibling, path)) is None:
            raise MissingPiece(
                f"its part {path!r} is missing: copy that along, or export the assembly as one file"
            )
        try:
            return parse(content, posixpath.dirname(path))
        except UnreadableShape as fault:
            raise MissingPiece(f"its part {path!r} cannot be read: {fault}") from None

    return _mesh(parse(data, ""), 1.0, settings)


def may_name_files(data: bytes) -> bool:
    """Tests quickly whether a STEP file may keep parts in other files. It never misses one that does."""
    return data.startswith((b"PK", b"\x1f\x8b")) or b"DOCUMENT_FILE" in data or b"_DOCUMENTS" in data


def read_iges(data: bytes, settings: PrepareSettings) -> Geometry:
    """Reads an IGES file in millimetres."""
    text = re.sub(rb"\n+", b"\n", plain(data))
    if not _IGES_START.search(text[:4096]):
        raise UnreadableShape("it is not an IGES file, whose lines are numbered from column 73")
    if not _IGES_END.search(text[-4096:]):
        raise cut_short("the line that ends an IGES file is missing")
    if _IGES_EXTERNAL.search(text):
        raise UnreadableShape(
            "it keeps parts in other IGES files: export the assembly as one file, or as STEP"
        )
    _require_opencascade()
    from pipeline.formats.readers.cad import iges

    return _mesh(iges.parse(text), 1.0, settings)


def read_brep(data: bytes, settings: PrepareSettings) -> Geometry:
    """Reads OpenCASCADE's own format, as text or binary. That format states no unit."""
    is_binary = b"Open CASCADE Topology" in data[:128]
    if not is_binary:
        data = data.replace(b"\r\n", b"\n")
        if b"CASCADE Topology" not in data[:128]:
            raise UnreadableShape("it is not a BREP file of OpenCASCADE")
        if not _BREP_END.search(data[-128:]):
            raise cut_short("its list of shapes does not end")
    _require_opencascade()
    from pipeline.formats.readers.cad import brep

    return _mesh(brep.parse(data, is_binary), None, settings)


def _step_text(data: bytes, settings: PrepareSettings) -> bytes:
    """Unpacks compressed STEP, which is a gzip stream in some systems and a zip file in others."""
    allowance = Allowance(len(data), settings)
    if data.startswith(b"\x1f\x8b"):
        data = decompress(".gz", io.BytesIO(data), allowance, settings)
    elif data.startswith(b"PK\3\4"):
        archive = open_zip(io.BytesIO(data))
        members = zip_members(archive, allowance, settings)
        if len(members) != 1:
            raise UnreadableShape(f"it is a zip file of {len(members)} members: name it .zip, or unpack it")
        require_file_size(members[0].file_size, settings.max_file_mb)
        data = read_zip_member(archive, members[0], settings)
    require_file_size(len(data), settings.max_file_mb)
    text = plain(data).lstrip()
    if b"ISO-10303-21" not in text[:4096].upper():
        raise UnreadableShape("it is not a STEP file, which starts with ISO-10303-21")
    if (end := text.rfind(_STEP_END)) < 0:
        raise cut_short("END-ISO-10303-21 is missing")
    return text[:end] + _STEP_END + b";\n"


def _path_of_reference(folder: str, name: str) -> str:
    """Resolves a reference. One that leads elsewhere is usually the author's, so only its name counts."""
    name = name.replace("\\", "/")
    path = posixpath.normpath(posixpath.join(folder, name))
    return posixpath.join(folder, re.split("[/:]", name)[-1]) if is_outside(path) else path


def _require_opencascade() -> None:
    try:
        import OCP  # noqa: F401
    except ModuleNotFoundError:
        raise MissingPiece("CAD files need the [step] extra: pip install cadquery-ocp-novtk") from None
    except ImportError as error:
        raise MissingPiece(
            f"OpenCASCADE cannot be loaded ({error}): on Debian or Ubuntu, apt install libgl1"
        ) from None


def _mesh(assembly: "Assembly", unit_mm: float | None, settings: PrepareSettings) -> Geometry:
    empty = "it holds no solids or surfaces, at most points and curves: export it again, with its solids"
    return flatten([(assembly.root, np.eye(4))], lambda load: load(), unit_mm, settings, empty)
