"""The arguments that commands share, and the slips that are made in them."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.errors import UserError


def is_setting(word: str) -> bool:
    key, equals, _ = word.partition("=")
    return bool(equals) and key.isidentifier() and not os.path.exists(word)


def optional_path(path: str | None, overrides: list[str] | None) -> tuple[str | None, list[str]]:
    """Returns an optional path and the settings. Without the path, the first setting arrives in its stead."""
    if path and is_setting(path):
        return None, [path, *(overrides or ())]
    _refuse_option(path or "")
    return path, overrides or []


def _refuse_option(word: str) -> None:
    if word.startswith("-") and not os.path.exists(word):
        option = word.partition("=")[0]  # The value may hold a password.
        raise UserError(f"There is no option {option}. Settings are written key=value, as in epochs=20.")


def place_argument(name: str, help: str) -> Any:
    def checked(word: str) -> str:
        if is_setting(word):
            from pipeline.config import Settings

            # Else a forgotten RUN would begin a run in a folder named epochs=2.
            if word.partition("=")[0] in Settings.model_fields:
                raise UserError(f"{name} is missing before {word}. If that is its name, write ./{word}.")
        _refuse_option(word)
        return word

    return typer.Argument(metavar=name, help=help, callback=checked)


def settings_argument(name: str, help: str) -> Any:
    def checked(words: list[str] | None) -> list[str] | None:
        for word in words or ():
            _refuse_option(word)
            if "=" not in word and os.path.exists(word):
                raise UserError(f"{word} is one path too many. Name one folder or archive, not its files.")
        return words

    return typer.Argument(metavar=name, help=f"{help} `shapecluster settings` lists them.", callback=checked)


RunArgument = Annotated[str, place_argument("RUN", "A run's folder, or an s3:// URI.")]
SourceArgument = Annotated[
    str, place_argument("SOURCE", "A folder, archive or file of shapes, or an s3:// URI.")
]
DatasetArgument = Annotated[str, place_argument("DATASET", "A data set's folder, or an s3:// URI.")]
Overrides = Annotated[list[str] | None, settings_argument("KEY=VALUE", "Settings.")]
ConfigOption = Annotated[Path | None, typer.Option("--config", "-c", help="A YAML file of settings.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="EXPR",
        help="Only shapes that meet this, such as Material=steel, 'length<40' or group=3. Repeatable.",
    ),
]
