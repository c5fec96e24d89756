"""What the commands share: arguments and the two output streams."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

# Markup is off so that a name with brackets is printed as it is.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, or an s3:// URI.")]
SourceArgument = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A folder, archive or file of shapes, or an s3:// URI.")
]
DatasetArgument = Annotated[
    str, typer.Argument(metavar="DATASET", help="A data set's folder, or an s3:// URI.")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as pose=aligned.")
]
ConfigOption = Annotated[Path | None, typer.Option("--config", "-c", help="A YAML file of settings.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
