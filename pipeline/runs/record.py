"""`run.json` records the plan and the data that a run began with, so that it never resumes with others."""

from __future__ import annotations

import os
from typing import Any

from pydantic import BaseModel, ValidationError

from pipeline.errors import require_format
from pipeline.runs.migrations import from_format_1
from pipeline.runs.plan import Plan
from pipeline.storage import DamagedFile, Location

FORMAT = 2
RECORD = "run.json"


class RunRecord(BaseModel, frozen=True):
    format: int = FORMAT
    dataset: list[str]  # Where to look for it, in turn. A relative path starts at the run.
    fingerprint: str
    left_out: dict[str, str]  # Ids that the encoder cannot read, and why.
    trained_on: str  # A digest of the rows.
    given: dict[str, Any]  # The method's settings that the user chose.
    plan: Plan
    mlflow_run: str = ""

    @classmethod
    def read(cls, run: Location) -> RunRecord:
        stored = (run / RECORD).read_record()
        require_format(stored.get("format"), FORMAT, f"The run in {run}")
        try:
            return cls.model_validate(from_format_1(stored, run) if stored["format"] == 1 else stored)
        except (KeyError, ValidationError) as error:
            raise DamagedFile(f"{run / RECORD} is damaged: {error}") from None

    def write(self, run: Location) -> None:
        (run / RECORD).write_json(self.model_dump(mode="json"))

    def dataset_locations(self, run: Location) -> list[Location]:
        if run.is_local:
            return [
                Location.of(path if "://" in path else os.path.join(run.path, path)) for path in self.dataset
            ]
        return [
            Location(path) if "://" in path or path.startswith("/") else run / path for path in self.dataset
        ]


def paths_to(dataset: Location, run: Location) -> list[str]:
    """Returns the paths by which a run finds its data set again.

    A data set inside the run moves with it.
    One outside may stay where it is, or move in a folder that holds both.
    """
    if dataset.uri.startswith(f"{run}/"):
        return [dataset.uri.removeprefix(f"{run}/")]
    if run.is_local and dataset.is_local:
        return [os.path.relpath(dataset.path, run.path), dataset.uri]
    return [dataset.uri]
