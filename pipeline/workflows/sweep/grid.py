"""`key=a,b` overrides, and the runs they stand for."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from pipeline.config import PrepareSettings, Settings
from pipeline.errors import UserError

MOST_RUNS = 1000
SAME_FOR_ALL = ("tracking_uri", "experiment")  # A comma in these is only a comma.
FIXED_BY_PREPARE = PrepareSettings.model_fields.keys() - {"labels", "split"}
RowKey = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Trial:
    values: dict[str, str]  # of the keys that vary
    settings: Settings

    @property
    def row(self) -> RowKey:
        """The key that trials share if they differ only in their seed."""
        return tuple(item for item in self.values.items() if item[0] != "seed")

    @property
    def name(self) -> str:
        """The name of the trial's folder and MLflow run, which does not depend on the order of the keys."""
        return "_".join(f"{key}-{quote(value, safe='')}" for key, value in sorted(self.values.items()))


def trials_of(config: Path | None, overrides: Sequence[str]) -> list[Trial]:
    """Expands the grid into trials, and checks every one before any is run."""
    axes: dict[str, list[str]] = {}
    for override in overrides:
        key, _, values = override.partition("=")
        axes.pop(key, None)
        if "," in values and key not in SAME_FOR_ALL:
            axes[key] = list(dict.fromkeys(value.strip() for value in values.split(",")))
    if not axes:
        raise UserError("Nothing to compare: give a setting several values, such as clusters=30,100.")
    if fixed := sorted(axes.keys() & FIXED_BY_PREPARE):
        raise UserError(f"{fixed[0]} was fixed when the data set was prepared, so a sweep cannot vary it.")
    if (count := math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise UserError(f"That is {count:,} runs, and a sweep takes up to {MOST_RUNS:,}.")
    # Seeds vary slowest, so that a sweep cut short has tried every setting.
    keys = sorted(axes, key=lambda key: key != "seed")
    choices = [dict(zip(keys, values)) for values in itertools.product(*(axes[key] for key in keys))]
    return [
        Trial(choice, Settings.load(config, [*overrides, *(f"{k}={v}" for k, v in choice.items())]))
        for choice in choices
    ]
