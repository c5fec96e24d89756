"""Settings, as the command line takes and lists them."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.cli.terminal import columns, say

if TYPE_CHECKING:
    from pipeline.config import Settings


def load_settings(file: Path | None, overrides: list[str] | None) -> Settings:
    from pipeline.config import Settings

    return with_own_code(Settings.load(file, overrides or ()))


def with_own_code(settings: Settings) -> Settings:
    """Code that the user names may be in the working directory. Code that a stored model names may not."""
    if settings.own_code and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return settings


def settings() -> None:
    """List every setting, with its default.

    Give one as key=value after a command's paths, or as `key: value` in a YAML file named with -c.
    """
    from pipeline.config import (
        AtlasSettings,
        ModelSettings,
        PrepareSettings,
        RuntimeSettings,
        TeacherSettings,
        TrainingSettings,
    )

    for section in (
        ModelSettings,
        TrainingSettings,
        TeacherSettings,
        AtlasSettings,
        PrepareSettings,
        RuntimeSettings,
    ):
        schema = section.model_json_schema()
        say(schema["description"], *columns(_rows(schema["properties"]), "<<"), "")


def _rows(fields: dict[str, dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for key, field in fields.items():
        default = "" if field["default"] is None else "=" + json.dumps(field["default"]).strip('"')
        choices = [choice for kind in field.get("anyOf", [field]) for choice in kind.get("enum", ())]
        yield f"  {key}{default}", field["description"] + f" [{'|'.join(choices)}]" * bool(choices)
