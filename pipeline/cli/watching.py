"""What the terminal shows of a run: its progress, then a short summary."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

from pipeline.cli.meter import Meter
from pipeline.cli.terminal import columns, counted, say, warn
from pipeline.runs.layout import REPORT
from pipeline.runs.score_names import CURVE, SCORE_NAMES, SCORED, format_score
from pipeline.training.diagnosis import collapse

if TYPE_CHECKING:
    from pipeline.runs.progress import Progress
    from pipeline.tasks.run_spec import RunSpec
    from pipeline.workflows.train import Outcome

PHASES = {
    "start": "Starting workers",
    "load": "Loading shapes",
    "train": "Training",
    "describe": "Describing shapes",
    "evaluate": "Scoring",
    "finish": "Writing the report",
}
SHOWN_ERRORS = (1, 2.5, 5, 10)  # Of the cumulative curve, in hundredths.


class RunMeter(Meter):
    logs_each_phase = True
    _has_opened = _collapsed = False

    def watch(self, now: Progress, spec: RunSpec) -> None:
        plan, details = spec.plan, []
        if not self._has_opened:
            self.say(_opening(spec))
            self._has_opened = True
        if now.phase == "train":
            details = [f"epoch {min(len(now.epochs) + 1, plan.epochs)}/{plan.epochs}"]
            details += [f"loss {epoch['loss']:.3f}" for epoch in now.epochs[-1:]]
        self.show(PHASES[now.phase], now.done, now.total, details)
        # An untrained network's features are all alike, so the first epoch does not count.
        how = collapse(now.epochs[-1], plan) if len(now.epochs) > 1 else None
        if how and not self._collapsed:
            warn(f"Epoch {len(now.epochs)} collapsed: {how}.")
        self._collapsed = bool(how)


def _opening(spec: RunSpec) -> str:
    plan = spec.plan
    encoder = f" with {plan.encoder} (domain={plan.domain})" * (plan.encoder != "pointnet")
    if not plan.epochs:
        return f"Describing {len(spec.dataset):,} shapes{encoder}, without training."
    length = counted(plan.epochs, "epoch")
    line = f"Training on {plan.shapes:,} shapes{encoder}: {spec.task.goal(plan)}, {length}."
    if others := len(spec.dataset) - plan.shapes:
        line += f" Described but not trained on, as held out or identical: {others:,}."
    return line


def print_scores(scores: dict[str, dict[str, Any]]) -> None:
    found = dict.fromkeys(key for name in SCORE_NAMES for key in scores.get(name, ()))
    titles = {key: title for key, title in SCORED.items() if key in found}
    keys = [*titles, *(key for key in found if key not in titles)]
    rows = [["", *(titles.get(key, key) for key in keys)]]
    for name, title in SCORE_NAMES.items():
        if score := scores.get(name):
            rows.append([title, *(format_score(name, score[key]) if key in score else "" for key in keys)])
    if curve := scores.get(CURVE):
        for error in SHOWN_ERRORS:
            shares = (curve[key][curve["error"].index(error / 100)] for key in keys)
            rows.append([f"Within {error:g} of the truth, %", *(f"{100 * share:.1f}" for share in shares)])
        rows.append(["Pairs", *(str(scores["match_pairs"][key]) for key in keys)])
    say(*columns(rows, "<" + ">" * len(keys)))


def print_outcome(outcome: Outcome) -> None:
    location, metrics = outcome.run.location, outcome.run.metrics
    if outcome.was_trained:
        say("This run was trained already; choose another folder to train again.")
    say("")
    print_scores(metrics["scores"])
    for warning in metrics["warnings"]:
        warn(warning)
    say(
        "",
        f"{metrics['shapes']:,} shapes in {counted(metrics['groups'], 'group')} "
        f"(trained on {metrics['settings']['device']}, k-means on {metrics['kmeans_device']}).",
        f"Report:  {location / REPORT}",
        f"MLflow:  {outcome.tracking_uri}",
        f"Explore: shapecluster explore {shlex.quote(location.uri)}",
    )
