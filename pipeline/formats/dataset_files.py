"""The names of a data set's own files. A source folder may hold a data set, and these are not its shapes."""

import re

from pipeline.locking import LOCK_NAME
from pipeline.storage import PARTIAL_SUFFIX

MANIFEST = "shapecluster-dataset.json"
LEDGER = "ledger.parquet"
REJECTED = "rejected.csv"
SHARDS, MESHES, OPERATORS, STAGING = "shards", "meshes", "operators", ".staging"
_LEFTOVER = rf"\.[0-9a-f]{{8}}{PARTIAL_SUFFIX}"
OWN_FILE = re.compile(
    rf"({SHARDS}|{MESHES}|{STAGING})/\.?(clouds|surfaces|ledger)-[0-9a-f]{{24}}\.parquet({_LEFTOVER})?"
    rf"|\.({MANIFEST}|{LEDGER}|{REJECTED}){_LEFTOVER}"
)


def is_written_here(path: str) -> bool:
    """Tells whether a path below a data set is one of its own files, and not one of the user's."""
    is_operator = path.startswith(f"{OPERATORS}/") and ".parquet" in path
    return is_operator or path in (MANIFEST, LEDGER, REJECTED, LOCK_NAME) or bool(OWN_FILE.fullmatch(path))
