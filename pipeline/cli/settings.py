"""Settings, as the command line takes and lists them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.cli.terminal import columns, say

if TYPE_CHECKING:
    from pipeline.config import Settings


def load_settings(file: Path | None, overrides: list[str] | None) -> Settings:
    from pipeline.config import Settings

    return Settings.load(file, overrides or ())


def settings() -> None:
    """List every setting, with its default.

    Give one as key=value after a command's paths, or as `key: value` in a YAML file named with -c.
    """
    from pipeline.config import MethodSettings, PrepareSettings, RuntimeSettings

    for section in MethodSettings, PrepareSettings, RuntimeSettings:
        schema = section.model_json_schema()
        say(schema["description"], *columns(_rows(schema["properties"]), "<<"), "")


def _rows(fields: dict[str, dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for key, field in fields.items():
        default = "" if field["default"] is None else "=" + json.dumps(field["default"]).strip('"')
        choices = [choice for kind in field.get("anyOf", [field]) for choice in kind.get("enum", ())]
        yield f"  {key}{default}", field["description"] + f" [{'|'.join(choices)}]" * bool(choices)
