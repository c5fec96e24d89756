"""`model.json`, which can be read without torch."""

from typing import Any

from pipeline.errors import UserError, require_format
from pipeline.storage import Location

FORMAT = 2  # Format 1 is the same, but never has an atlas.
RECORD = "model.json"


def read_model_record(folder: Location) -> dict[str, Any]:
    if not (folder / RECORD).exists():
        raise UserError(f"{folder} is not a model's folder: it has no {RECORD}.")
    record = (folder / RECORD).read_json()
    require_format(record.get("format"), FORMAT, f"The model in {folder}")
    return record
