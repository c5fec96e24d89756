"""Runs a grid under one parent run, as many at once as the cluster fits."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from pipeline.backends.mlflow.store import Store
from pipeline.backends.ray.data import on_ray_data
from pipeline.backends.ray.placement import Placement
from pipeline.backends.ray.sharing import require_lasting, shared_paths
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import OperatorCache
from pipeline.errors import UserError, require_format
from pipeline.formats.spreadsheet import write_csv
from pipeline.geometry.operators import Operators
from pipeline.locking import sole_writer
from pipeline.runs import layout
from pipeline.runs.record import RECORD as RUN_RECORD
from pipeline.runs.record import RunRecord
from pipeline.runs.run import Run
from pipeline.storage import Location, PathLike
from pipeline.tasks.given import begun_with, require_usable
from pipeline.tasks.run_spec import RunSpec
from pipeline.workflows.services import start_services
from pipeline.workflows.stages import complete
from pipeline.workflows.sweep.grid import RowKey, Trial
from pipeline.workflows.sweep.summary import Summary

if TYPE_CHECKING:
    from pipeline.backends.mlflow.tracking import Entry

FORMAT = 1
RECORD, TABLE, PLOT = "sweep.json", "summary.csv", "summary.png"


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    failures: dict[str, str]  # a run's name, and why
    location: Location
    tracking_uri: str


def sweep(dataset: PathLike, out: PathLike, trials: list[Trial], say: Callable[[str], None]) -> Outcome:
    """Runs the trials. It keeps finished runs and resumes unfinished ones, so it can simply be repeated."""
    opened, location = Dataset.open(dataset), Location.of(out)
    for folder in (location, opened.location):
        require_lasting(folder)
    for trial in trials:
        require_usable(trial.settings)
    store = Store.reached(trials[0].settings, location)
    with (
        shared_paths([opened.location], [location], store.file),
        sole_writer(location) as held,
        ExitStack() as ray_up,
    ):
        record, begun = _checked_record(location), _begun_runs(location, opened, trials)
        untrained = [trial for trial in trials if not layout.is_trained(location / trial.name)]
        settings = [trial.settings for trial in untrained or trials]
        experiment, settings = start_services(store, settings, ray_up if untrained else None)
        untrained = [replace(trial, settings=checked) for trial, checked in zip(untrained, settings)]

        from pipeline.backends.mlflow.tracking import Entry

        assert experiment is not None
        tags = {"sweep": location.uri, "dataset": opened.location.uri}
        parent = Entry(experiment, held / RECORD, record, {}, tags)
        runner = _Runner(opened, begun, location, parent, say, len(trials))
        runner.solve_operators(untrained)
        if fault := parent.attempt(lambda: parent.client.update_run(parent.run_id, status="RUNNING")):
            raise UserError(f"MLflow at {store} cannot be used: {fault}")
        try:
            runner.run(trials, untrained)
        except BaseException as error:
            parent.abandon(error)
            raise
        finished = [trial for trial in trials if trial.name not in runner.failures]
        summary = Summary.of([(trial, Run(location / trial.name).metrics) for trial in finished])
        _publish(summary, runner.failures, held, parent)
    return Outcome(summary, runner.failures, location, str(store))


def _checked_record(location: Location) -> dict[str, Any]:
    if not (location / RECORD).exists():
        if {TABLE, PLOT, RUN_RECORD} & set(location.names()):
            raise UserError(f"{location} is in use, and not by a sweep: choose another folder.")
        return {"format": FORMAT}
    record = (location / RECORD).read_json()
    require_format(record.get("format"), FORMAT, f"The sweep in {location}")
    return record


def _begun_runs(location: Location, dataset: Dataset, trials: list[Trial]) -> dict[RowKey, RunRecord]:
    """Finds a begun run for each row of the summary. Its other seeds take its plan, as they are averaged."""
    begun = {}
    for trial in trials:
        if record := begun_with(location / trial.name, trial.settings):
            RunSpec.of(location / trial.name, dataset, trial.settings)  # It refuses other data.
            begun[trial.row] = record
    return begun


def _publish(summary: Summary, failures: dict[str, str], location: Location, parent: Entry) -> None:
    from pipeline.workflows.sweep.plot import plot

    notes = [f"`{name}` failed: {why}" for name, why in failures.items()]
    if records := summary.for_computing():
        write_csv(location / TABLE, list(records[0]), [list(record.values()) for record in records])
        (location / PLOT).write_bytes(plot(summary))
        notes.insert(0, summary.markdown())

    def send() -> None:
        parent.log_files([TABLE, PLOT] if records else [])
        best = {"recommended": summary.recommended.title} if summary.recommended else {}
        parent.set_tags(best | {"mlflow.note.content": "\n\n".join(notes)[:8000]})
        parent.client.set_terminated(parent.run_id, "FAILED" if failures else "FINISHED")

    parent.deliver(send)


@dataclass
class _Runner:
    dataset: Dataset
    begun: dict[RowKey, RunRecord]
    location: Location
    parent: Entry
    say: Callable[[str], None]
    total: int
    failures: dict[str, str] = field(default_factory=dict)
    _left_out: dict[str, dict[str, str]] = field(default_factory=dict)  # By run, as in `Dataset.left_out`.
    _ended: list[str] = field(default_factory=list)
    _stopping: threading.Event = field(default_factory=threading.Event)

    def solve_operators(self, trials: list[Trial]) -> None:
        """Fills the operator cache before the runs fan out, so that no two solve for the same operator."""

        def announce(phase: str, done: int, total: int) -> None:
            if done == 0:
                self.say(f"{phase} of {total:,} shapes.")

        @cache
        def unsolved(operators: Operators, seconds: float) -> dict[str, str]:
            return (
                OperatorCache(self.dataset, operators)
                .complete(on_ray_data, announce, seconds=seconds)
                .left_out
            )

        for trial in trials:
            try:
                operators = self._spec(trial).operators
            except UserError:  # It is raised again in the run's own turn, and the others go on.
                continue
            if operators:
                self._left_out[trial.name] = unsolved(operators, trial.settings.read_seconds)

    def run(self, trials: list[Trial], untrained: list[Trial]) -> None:
        placements, at_once = {}, 1
        if untrained:
            from pipeline.backends.ray.autoscaling import awaited_placement
            from pipeline.backends.ray.nodes import live_nodes

            for each in untrained:
                awaited_placement(each.settings)
            nodes = live_nodes()
            placements = {
                each.name: Placement.of(each.settings, nodes, runs=len(untrained)) for each in untrained
            }
            at_once = min(len(untrained), *(placement.at_once(nodes) for placement in placements.values()))
        checked = {trial.name: trial for trial in untrained}
        trials = [checked.get(trial.name, trial) for trial in trials]
        self.say(f"{len(trials)} runs, {len(untrained)} to train, {at_once} at a time.")
        with ThreadPoolExecutor(at_once) as pool:
            try:
                list(pool.map(lambda trial: self._try(trial, placements.get(trial.name)), trials))
            finally:
                self._stopping.set()

    def _spec(self, trial: Trial) -> RunSpec:
        spec = RunSpec.of(self.location / trial.name, self.dataset, trial.settings, self.begun.get(trial.row))
        return spec.without(self._left_out.get(trial.name, {}))

    def _try(self, trial: Trial, placement: Placement | None) -> None:
        try:
            spec = self._spec(trial)
            if placement:
                spec = spec.with_settings(workers=placement.workers, threads=placement.cpus)
            with sole_writer(spec.run) as held:
                tags = {"mlflow.parentRunId": self.parent.run_id}
                complete(spec.holding(held), self._fit, self.parent.experiment, tags=tags)
            news = "done"
        except Exception as error:  # Whatever it is, the other runs go on.
            self.failures[trial.name] = str(error) if isinstance(error, UserError) else repr(error)
            news = f"failed: {self.failures[trial.name]}"
        self._ended.append(trial.name)
        self.say(f"[{len(self._ended)}/{self.total}] {trial.name} {news}")

    def _fit(self, spec: RunSpec) -> None:
        from pipeline.backends.ray.fitting import fit_until

        fit_until(spec, self._stopping)
