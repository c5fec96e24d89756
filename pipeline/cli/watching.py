"""What the terminal shows of a run: its progress, then a short summary."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

from pipeline.cli.common import err, out
from pipeline.cli.data import progress_bar
from pipeline.descriptors.run import REPORT
from pipeline.descriptors.score_names import CURVE, SCORE_NAMES, SCORED, format_score
from pipeline.training.diagnosis import collapse
from pipeline.training.plan import Plan

if TYPE_CHECKING:
    from pipeline.runtime import progress
    from pipeline.runtime.assignment import Assignment
    from pipeline.runtime.train import Outcome, Watch

PHASES = {
    "start": "Starting workers",
    "load": "Loading shapes",
    "train": "Training",
    "describe": "Describing shapes",
    "evaluate": "Scoring",
    "finish": "Writing the report",
}
SHOWN_ERRORS = (1, 2.5, 5, 10)  # Of the cumulative curve, in hundredths.
SECONDS_BETWEEN_LINES = 15


class _Display:
    """A bar on a terminal; elsewhere, such as a job's log, a line now and then."""

    def __init__(self) -> None:
        columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[detail]}")
        self.bar = Progress(*columns, console=err, transient=True, disable=not err.is_terminal)
        self._task = self.bar.add_task("", total=None, detail="")
        self._phase, self._since, self._printed, self._collapsed = "", (0.0, 0), 0.0, False

    def show(self, now: progress.Progress, assignment: Assignment) -> None:
        plan = assignment.plan
        if not self._phase:
            out.print(_opening(assignment))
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


def _opening(assignment: Assignment) -> str:
    plan, method = assignment.plan, assignment.method
    encoder = f" with {method.encoder} (domain={method.domain})" * (method.encoder != "pointnet")
    clusters = f"{'at most ' * (method.clusterer == 'pic')}{plan.sizes[0]} clusters"
    if method.recipe == "correspondence":
        held_out = assignment.table["split"].to_pylist().count("test")
        clusters = "point for point" + f", {held_out:,} held out" * bool(held_out)
    return f"Training on {plan.shapes:,} shapes{encoder}: {clusters}, {plan.epochs} epochs."


@contextmanager
def solving() -> Iterator[Callable[[str, int, int], None]]:
    """Shows the progress of the operators: a bar on a terminal while it lasts, and elsewhere one line."""
    bar_up, show = ExitStack(), None

    def tell(phase: str, done: int, total: int) -> None:
        nonlocal show
        if done == 0 and not err.is_terminal:
            err.print(f"{phase} of {total:,} shapes.")
        show = show or bar_up.enter_context(progress_bar(phase))
        show(phase, done, total)
        if done >= total:
            bar_up.close()

    with bar_up:
        yield tell


@contextmanager
def watching() -> Iterator[Watch]:
    display = _Display()
    try:
        yield display.show
    finally:
        if err.is_terminal:
            display.bar.stop()


def print_scores(scores: dict[str, dict[str, Any]]) -> None:
    table = Table("", box=None, pad_edge=False)
    columns = [key for key in SCORED if any(key in scores.get(name, ()) for name in SCORE_NAMES)]
    for key in columns:
        table.add_column(SCORED[key], justify="right")
    for name, title in SCORE_NAMES.items():
        if name in scores:
            cells = {key: format_score(name, value) for key, value in scores[name].items()}
            table.add_row(title, *(cells.get(key, "") for key in columns))
    if curve := scores.get(CURVE):
        for error in SHOWN_ERRORS:
            shares = (curve[key][curve["error"].index(error / 100)] for key in columns)
            table.add_row(f"Within {error:g} of the truth, %", *(f"{100 * share:.1f}" for share in shares))
        table.add_row("Pairs", *(str(scores["match_pairs"][key]) for key in columns))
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
