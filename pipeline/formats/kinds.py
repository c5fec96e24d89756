"""What a file's path says about it."""

import re
from enum import Enum, auto

from pipeline.formats.archives import DECOMPRESSORS, UNPACKERS
from pipeline.formats.readers import CLOUD_SETS, READERS, UNSUPPORTED, suffix_of, tu


class Kind(Enum):
    SHAPE = auto()
    CLOUD_SET = auto()
    ARCHIVE = auto()
    COMPRESSED = auto()
    SIDECAR = auto()  # Names classes, splits or true correspondences.
    GRAPH_PART = auto()  # Read with the file that lists its set's edges.
    OTHER = auto()


_SIDECAR = re.compile(
    r"(.*/)?((shapenetcore\.)?taxonomy\.json|all\.csv|synsetoffset2category\.txt|shape_names\.txt"
    r"|shuffled_(train|val|test)_file_list\.json|modelnet\d+_(train|test)\.txt)",
    re.I,
)
# AppleDouble files, and what lies in hidden folders.
_HIDDEN = re.compile(r"(^|/)(\._|__MACOSX/|\.[^/]*/)")


def kind_of(path: str) -> Kind:
    suffix = suffix_of(path)
    if _HIDDEN.search(path):
        return Kind.OTHER
    if suffix in (".json", ".csv", ".txt") and _SIDECAR.fullmatch(path):
        return Kind.SIDECAR
    if suffix == ".vts" and not path.lower().endswith(".sym.vts"):
        return Kind.SIDECAR
    if suffix == ".txt" and tu.PART.fullmatch(path):
        return Kind.GRAPH_PART
    if suffix in CLOUD_SETS:
        return Kind.CLOUD_SET
    if suffix in READERS or suffix in UNSUPPORTED:
        return Kind.SHAPE
    if suffix in UNPACKERS:
        return Kind.ARCHIVE
    if suffix in DECOMPRESSORS:
        within = kind_of(path[: -len(suffix)])
        return {Kind.SHAPE: Kind.COMPRESSED, Kind.GRAPH_PART: within}.get(within, Kind.OTHER)
    return Kind.OTHER
