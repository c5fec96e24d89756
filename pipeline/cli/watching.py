"""What the terminal shows of a run: its progress, then a short summary."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

from pipeline.cli.common import err, out
from pipeline.descriptors.run import REPORT
from pipeline.descriptors.score_names import SCORE_NAMES, format_score
from pipeline.training.diagnosis import collapse
from pipeline.training.plan import Plan

if TYPE_CHECKING:
    from pipeline.runtime import progress
    from pipeline.runtime.train import Outcome, Watch

PHASES = {
    "start": "Starting workers",
    "load": "Loading shapes",
    "train": "Training",
    "describe": "Describing shapes",
    "evaluate": "Scoring",
    "finish": "Writing the report",
}
SECONDS_BETWEEN_LINES = 15


class _Display:
    """A bar on a terminal; elsewhere, such as a job's log, a line now and then."""

    def __init__(self) -> None:
        columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[detail]}")
        self.bar = Progress(*columns, console=err, transient=True, disable=not err.is_terminal)
        self._task = self.bar.add_task("", total=None, detail="")
        self._phase, self._since, self._printed, self._collapsed = "", (0.0, 0), 0.0, False

    def show(self, now: progress.Progress, plan: Plan) -> None:
        if not self._phase:
            out.print(f"Training on {plan.shapes:,} shapes: {plan.sizes[0]} clusters, {plan.epochs} epochs.")
            self.bar.start()
        changed, self._phase = now.phase != self._phase, now.phase
        if changed or not 0 < self._since[1] <= now.done:
            self._since = time.monotonic(), now.done
        detail = ", ".join(self._details(now, plan))
        self.bar.update(self._task, description=PHASES[now.phase], completed=now.done, detail=detail)
        self.bar.tasks[0].total = now.total or None
        if not err.is_terminal and (changed or time.monotonic() - self._printed > SECONDS_BETWEEN_LINES):
            err.print(f"{PHASES[now.phase]}: {detail}".removesuffix(": "))
            self._printed = time.monotonic()
        # An untrained network's features are all alike, so the first epoch does not count.
        how = collapse(now.epochs[-1], plan) if len(now.epochs) > 1 else None
        if how and not self._collapsed:
            err.print(f"Epoch {len(now.epochs)} collapsed: {how}.", style="yellow")
        self._collapsed = bool(how)

    def _details(self, now: progress.Progress, plan: Plan) -> Iterator[str]:
        if now.phase == "train":
            yield f"epoch {min(len(now.epochs) + 1, plan.epochs)}/{plan.epochs}"
            if now.epochs:
                yield f"loss {now.epochs[-1]['loss']:.3f}"
        began, done_then = self._since
        if now.done > done_then:
            left = (time.monotonic() - began) * (now.total - now.done) / (now.done - done_then)
            yield f"{timedelta(seconds=round(left))} left"


@contextmanager
def watching() -> Iterator[Watch]:
    display = _Display()
    try:
        yield display.show
    finally:
        if err.is_terminal:
            display.bar.stop()


def print_scores(scores: dict[str, dict[str, float]]) -> None:
    table = Table("", box=None, pad_edge=False)
    for title in ("Trained", "Untrained"):
        table.add_column(title, justify="right")
    for name, title in SCORE_NAMES.items():
        if name in scores:
            table.add_row(title, *(format_score(name, scores[name][key]) for key in ("trained", "untrained")))
    out.print(table)


def print_outcome(outcome: Outcome) -> None:
    location, metrics = outcome.run.location, outcome.run.metrics
    if outcome.was_trained:
        out.print("This run was trained already; choose another folder to train again.")
    print_scores(metrics["scores"])
    for warning in metrics["warnings"]:
        err.print(warning, style="yellow")
    out.print(
        f"{metrics['shapes']:,} shapes in {metrics['groups']} groups "
        f"(trained on {metrics['settings']['device']}, k-means on {metrics['kmeans_device']}).\n"
        f"Report:  {location / REPORT}\n"
        f"MLflow:  {outcome.tracking_uri}\n"
        f"Explore: shapecluster explore {shlex.quote(location.uri)}"
    )
