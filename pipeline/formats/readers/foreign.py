"""What is not read, by its suffix or by its first bytes, and what to tell its owner."""

import re

from pipeline.formats.readers.cad import STEP_SUFFIXES
from pipeline.geometry.faults import UnreadableShape

_STEP, _MESH, _CLOUD = (
    "export it as STEP",
    "export it as STL, OBJ, PLY or GLB",
    "export it as E57, PLY or XYZ",
)
_KINDS = {
    ("SolidWorks", _STEP): ".sldprt .sldasm .sldlfp .eprt .easm",
    ("Inventor", _STEP): ".ipt .iam",
    ("Fusion", _STEP): ".f3d .f3z .smt .smb",
    ("CATIA", _STEP): ".catpart .catproduct .catshape .cgr .3dxml .dlv",
    ("Creo, NX or Solid Edge", _STEP): ".prt .asm .xpr .xas .neu .pvz .par .psm .pwd",
    ("Parasolid", _STEP): ".x_t .x_b .xmt_txt .xmt_bin",
    ("ACIS", _STEP): ".sat .sab",
    ("Rhino", _STEP): ".3dm",
    ("FreeCAD", _STEP): ".fcstd",
    (
        "native CAD",
        _STEP,
    ): ".jt .prc .scdoc .scdocx .dsco .slvs .shapr .ics .z3prt .z3asm .m3d .a3d .vda .xbf",
    ("STEP XML", "export it as plain STEP"): ".stpx .stpxz",
    ("AutoCAD", "if it holds a 3D model, export that as STEP or STL"): ".dwg .dxf .dwf .dwfx",
    (
        "building models",
        "export it as STEP, OBJ or GLB",
    ): ".ifc .ifczip .ifcxml .rvt .rfa .dgn .nwd .nwc .skp",
    ("OpenSCAD", "render it, and export it as STL or 3MF"): ".scad",
    (
        "meshes or scenes",
        _MESH,
    ): ".3ds .abc .amf .blend .c4d .dae .drc .fbx .lwo .max .u3d .usd .usda .usdc .usdz"
    " .vrml .wrl .wrz .x3d .x3db .x3dv .x3dz .ztl .vtk .vtp .vtu .msh .gts .ctm",
    ("scans", _CLOUD): ".ptx .ptg .fls .fws .zfs .rcp .rcs .splat .spz .ksplat",
}
# These would be lost without a word if they were ignored.
UNSUPPORTED = {
    suffix: f"{suffix} files ({kind}) are not read: {advice}"
    for (kind, advice), suffixes in _KINDS.items()
    for suffix in suffixes.split()
} | {".rar": "RAR archives are not read: unpack it first"}

_PLACEHOLDERS = {
    rb"version https://git-lfs": "it is a Git LFS pointer: run `git lfs pull` to get the file",
    rb"\s*<(!doctype html|html)": "it is a web page, not the file: download it again",
}
# How other kinds of file start, and the suffixes under which they are at home.
_SIGNATURES = {
    rb"\x89PNG\r\n": ("a PNG image", ()),
    rb"\xff\xd8\xff": ("a JPEG image", ()),
    rb"GIF8[79]a": ("a GIF image", ()),
    rb"%PDF-": ("a PDF document", ()),
    rb"\xd0\xcf\x11\xe0": ("a document of an office or CAD program", ()),
    rb"Rar!\x1a": ("a RAR archive", ()),
    rb"7z\xbc\xaf": ("a 7z archive", ()),
    rb"PK\x03\x04": ("a zip file", (".3mf", ".npz", *STEP_SUFFIXES)),
    rb"\x1f\x8b\x08": ("a gzip file", STEP_SUFFIXES),
    rb"glTF": ("a GLB file", (".glb", ".gltf")),
    rb"ply\s+format ": ("a PLY file", (".ply",)),
    rb"\s*ISO-10303-21;": ("a STEP file", STEP_SUFFIXES),
}


def refuse_unsupported(suffix: str) -> None:
    if suffix in UNSUPPORTED:
        raise UnreadableShape(UNSUPPORTED[suffix])


def refuse_placeholder(data: bytes) -> None:
    for start, cause in _PLACEHOLDERS.items():
        if re.match(start, data[:256], re.I):
            raise UnreadableShape(cause)


def misnamed(data: bytes, suffix: str) -> UnreadableShape | None:
    """Returns an error that names the real format of a file, if its first bytes give that away.

    Ask only once its reader has refused the file, because an STL file may start with any bytes.
    """
    for start, (kind, suffixes) in _SIGNATURES.items():
        if re.match(start, data[:64]) and suffix not in suffixes:
            article = "an" if re.match(r"\.([aeinox]|st[lp])", suffix) else "a"
            return UnreadableShape(f"it is not {article} {suffix[1:].upper()} file, but {kind}")
    return None
