"""Which rows of a ledger an earlier release wrote with readers that have changed since."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.readers import UNSUPPORTED
from pipeline.geometry.modality import modality_of_hash

READERS_VERSION = 2  # The ledger's column `readers`. Release 0.3.0 and those before it wrote none.
# In version 2 these give other shapes, and so may any cloud.
_MENDED = ".step .stp .iges .igs .brep .3mf .glb .gltf .pcd .las .laz .e57"
_ONCE_IGNORED = ".p21 .stpz .brp .asc .xyzrgb .npz"
Row = dict[str, Any]


def _pattern(*suffixes: str) -> str:
    """Returns a pattern for the ids of such files, also compressed, and of the clouds within them."""
    choices = "|".join(map(re.escape, " ".join(suffixes).split()))
    return rf"(?i)(?:{choices})(?:\.\d+|\.gz|\.bz2|\.xz)?(?:/\d+)?$"


def _matching(rows: pa.Table, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(rows["id"], pattern).to_numpy()


def is_from_earlier_release(rows: pa.Table) -> np.ndarray:
    return rows["readers"].fill_null(1).to_numpy() < READERS_VERSION


def may_be_misread(rows: pa.Table) -> np.ndarray:
    """Marks the shapes that today's readers may read otherwise, and the refused files of their formats."""
    if not (earlier := is_from_earlier_release(rows)).any():
        return earlier
    is_cloud = rows["area"].fill_null(1).to_numpy() == 0
    is_cloud[is_cloud] = [
        modality_of_hash(hash).has_points for hash in rows["hash"].filter(is_cloud).to_pylist()
    ]
    is_own = (
        rows["twin"].is_null().to_numpy()
    )  # A twin is read again with the shape that it is counted under.
    return earlier & is_own & (is_cloud | _matching(rows, _pattern(_MENDED, _ONCE_IGNORED)))


def outdated(rows: pa.Table) -> np.ndarray:
    """Marks the rows whose files `prepare` reads again."""
    if not (earlier := is_from_earlier_release(rows)).any():
        return earlier
    status = rows["status"].to_numpy()
    overlooked = (status == "ignored") & _matching(rows, _pattern(".txt .csv", *UNSUPPORTED))
    misnamed = _matching(rows, r"(?i)\.zip/.*[^\x00-\x7f]")
    return may_be_misread(rows) | (earlier & ((status == "rejected") | overlooked | misnamed))


class EarlierReading:
    """Tells the changes of a source from those of the readers, for a data set that must stay as it is."""

    def __init__(self, published: pa.Table):
        earlier = published.filter(is_from_earlier_release(published))
        self.applies = len(earlier) > 0
        self._rows, self._indices = earlier, {id: index for index, id in enumerate(earlier["id"].to_pylist())}

    def of(self, row: Row) -> Row | None:
        """Returns what the earlier release made of this row's file, or None if it overlooked the file."""
        if not self.applies:
            return row
        id = next((id for id in (row["id"], *_garbled(row["id"])) if id in self._indices), None)
        if id is None:
            return None if re.search(_pattern(_ONCE_IGNORED), row["id"]) else row
        if row.get("lost_points") or re.search(_pattern(_MENDED, _ONCE_IGNORED), id):
            return self._rows.slice(self._indices[id], 1).to_pylist()[0]
        return row | {"id": id}


def _garbled(id: str) -> list[str]:
    """Returns the ids that a zip file's member may have had when its name was decoded as code page 437."""
    starts = [0, *(found.end() for found in re.finditer(r"(?i)\.zip/", id))]
    return [id[:start] + id[start:].encode().decode("cp437") for start in starts]
