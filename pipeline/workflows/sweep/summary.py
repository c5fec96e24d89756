"""Each setting's scores over its seeds, and the setting to prefer."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from pipeline.runs.score_names import SCORE_NAMES, format_score
from pipeline.workflows.sweep.grid import Trial

# Needs no labels, and is measured on the same views for all runs of one encoder and domain.
CRITERION, MATCHING_CRITERION = "view_agreement", "round_trips"
SHOWN = (
    CRITERION,
    MATCHING_CRITERION,
    "match_error",
    "copy_top1",
    "effective_rank",
    "map",
    "map_encoder",
    "svm_folds",
    "group_ami",
)


@dataclass(frozen=True)
class Row:
    """The runs that differ only in their seed."""

    values: dict[str, str]
    runs: list[dict[str, Any]]  # each one's metrics.json

    @property
    def title(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.values.items()) or "all seeds"

    def scores(self, name: str, model: str = "trained") -> list[float]:
        return [run["scores"][name][model] for run in self.runs if model in run["scores"].get(name, ())]

    def mean(self, name: str, model: str = "trained") -> float | None:
        return statistics.fmean(scores) if (scores := self.scores(name, model)) else None

    def spread(self, name: str) -> float | None:
        """Returns the score's standard deviation over the seeds."""
        return statistics.stdev(scores) if len(scores := self.scores(name)) > 1 else None

    @property
    def seconds(self) -> float:
        return statistics.fmean(sum(run["seconds"].values()) for run in self.runs)

    def cell(self, name: str) -> str:
        values = (self.mean(name), self.spread(name))
        return " ± ".join(format_score(name, value) for value in values if value is not None)


@dataclass(frozen=True)
class Summary:
    rows: list[Row]

    @classmethod
    def of(cls, finished: list[tuple[Trial, dict[str, Any]]]) -> Summary:
        runs = defaultdict(list)
        for trial, metrics in finished:
            runs[trial.row].append(metrics)
        return cls([Row(dict(values), metrics) for values, metrics in runs.items()])

    @property
    def scores(self) -> list[str]:
        return [name for name in SCORE_NAMES if any(row.scores(name) for row in self.rows)]

    @property
    def shown(self) -> list[str]:
        return [name for name in SHOWN if name in self.scores]

    @property
    def criterion(self) -> str:
        return CRITERION if CRITERION in self.scores else MATCHING_CRITERION

    @property
    def ranked(self) -> list[Row]:
        """The rows that have the criterion, best first."""
        scored = [row for row in self.rows if row.scores(self.criterion)]
        return sorted(scored, key=lambda row: -(row.mean(self.criterion) or 0))

    @property
    def recommended(self) -> Row | None:
        return self.ranked[0] if len(self.ranked) > 1 else None

    @property
    def recommendation(self) -> str:
        if len(self.rows) < 2:
            return "There is only one setting, so none is recommended."
        if self.recommended is None:
            return f"No two settings have a score for {self.criterion}, so none is recommended."
        best, second = self.ranked[:2]
        advice = f"Recommended without labels: {best.title}, for the highest {self.criterion}."
        if any(len({row.values.get(key) for row in self.rows}) > 1 for key in ("encoder", "domain")):
            return f"{advice} But a crop hides more from some encoders than others: compare those by labels."
        spreads = [(row.spread(self.criterion), len(row.runs)) for row in (best, second)]
        if any(spread is None for spread, _ in spreads):
            return f"{advice} One seed cannot tell its lead from noise: add seed=0,1,2."
        noise = 2 * math.sqrt(sum((spread or 0) ** 2 / runs for spread, runs in spreads))
        if (best.mean(self.criterion) or 0) - (second.mean(self.criterion) or 0) <= noise:
            return f"{advice} Its lead over {second.title} is within the noise of the seeds."
        return advice

    def for_reading(self) -> list[list[str]]:
        """Returns the table as text, with the header first."""
        body = [
            [row.title, str(len(row.runs)), *map(row.cell, self.shown), f"{row.seconds:.0f}"]
            for row in self.rows
        ]
        return [["setting", "runs", *self.shown, "seconds"], *body]

    def markdown(self) -> str:
        header, *body = self.for_reading()
        # MLflow leaves no gap between columns.
        top, *rest = (
            "|" + "".join(f" {cell.replace('|', '&#124;')}&emsp; |" for cell in cells)
            for cells in (header, *body)
        )
        return "\n".join([self.recommendation, "", top, "|" + " --- |" * len(header), *rest])

    def for_computing(self) -> list[dict[str, object]]:
        """Returns every score of every row, unrounded."""
        records = []
        for row in self.rows:
            record: dict[str, object] = {**row.values, "runs": len(row.runs)}
            record["recommended"] = row is self.recommended
            for name in self.scores:
                record[name], record[f"{name}_std"] = row.mean(name), row.spread(name)
                record[f"untrained_{name}"] = row.mean(name, "untrained")
            records.append(record | {"seconds": row.seconds})
        return records
