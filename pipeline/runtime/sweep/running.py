"""Runs a grid under one parent run, as many at once as the cluster fits."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from pipeline.descriptors import run as layout
from pipeline.descriptors.run import is_trained
from pipeline.errors import UserError, require_format
from pipeline.locking import sole_writer
from pipeline.runtime.assignment import Assignment, has_begun
from pipeline.runtime.placement import Placement
from pipeline.runtime.prepare import on_ray_data
from pipeline.runtime.record import begun_with, record_of
from pipeline.runtime.sharing import require_lasting, shared_places
from pipeline.runtime.store import Store
from pipeline.runtime.sweep.grid import Trial
from pipeline.runtime.sweep.summary import Summary
from pipeline.runtime.train import see_through, start_services
from pipeline.shapes.building import Place
from pipeline.shapes.dataset import Dataset
from pipeline.shapes.operators import Operator, operator_for
from pipeline.shapes.operators.sidecars import Sidecars
from pipeline.shapes.spreadsheet import write_csv
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.runtime.tracking import Entry

FORMAT = 1
RECORD, TABLE, PLOT = "sweep.json", "summary.csv", "summary.png"


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    failures: dict[str, str]  # a run's name, and why
    location: Location
    tracking_uri: str


def sweep(dataset: Place, out: Place, trials: list[Trial], say: Callable[[str], None]) -> Outcome:
    """Finished runs are kept and unfinished ones resumed, so the same command goes on where it stopped."""
    opened, location = Dataset.open(dataset), Location.of(out)
    for place in (location, opened.location):
        require_lasting(place)
    store = Store.of(trials[0].settings, location)
    store.require_up()
    with (
        shared_places([opened.location], [location], store.file),
        sole_writer(location) as held,
        ExitStack() as ray_up,
    ):
        trials = comparable(location, trials)
        record = _checked_record(location, opened, trials)
        untrained = [trial for trial in trials if not is_trained(location / trial.name)]
        settings = [trial.settings for trial in untrained or trials]
        experiment, settings = start_services(store, settings, ray_up if untrained else None)
        untrained = [replace(trial, settings=checked) for trial, checked in zip(untrained, settings)]

        left_out = _solve_operators(location, opened, untrained, say)

        from pipeline.runtime.tracking import Entry

        tags = {"sweep": location.uri, "dataset": opened.location.uri}
        parent = Entry(experiment, held / RECORD, record, {}, tags)
        if fault := parent.attempt(lambda: parent.client.update_run(parent.run_id, status="RUNNING")):
            raise UserError(f"MLflow at {store} cannot be used: {fault}")
        runner = _Runner(opened, left_out, location, parent, say, len(trials))
        try:
            runner.run(trials, untrained)
        except BaseException as error:
            parent.abandon(error)
            raise
        finished = [trial for trial in trials if trial.name not in runner.failures]
        summary = Summary.of([(trial, layout.Run(location / trial.name).metrics) for trial in finished])
        _publish(summary, runner.failures, held, parent)
    return Outcome(summary, runner.failures, location, str(store))


def _solve_operators(
    location: Location, dataset: Dataset, trials: list[Trial], say: Callable[[str], None]
) -> dict[str, dict[str, str]]:
    """Before the runs fan out, so that no two do the same. By trial, the ids that it cannot read, and why."""

    def announce(phase: str, done: int, total: int) -> None:
        if done == 0:
            say(f"{phase} of {total:,} shapes.")

    @cache
    def unsolved(operator: Operator, seconds: float) -> dict[str, str]:
        return Sidecars(dataset, operator).complete(on_ray_data, announce, seconds=seconds).left_out

    left_out = {}
    for trial in trials:
        try:
            method = Assignment.of(location / trial.name, dataset, trial.settings).method
        except UserError:  # It is raised again in the run's own turn, and the others go on.
            continue
        if operator := operator_for(method):
            left_out[trial.name] = unsolved(operator, trial.settings.read_seconds)
    return left_out


def comparable(location: Location, trials: list[Trial]) -> list[Trial]:
    """Beside runs of a release that had no atlas, new ones get none by default: seeds are averaged."""
    begun = [trial.name for trial in trials if has_begun(location / trial.name)]
    earlier = {name for name in begun if "landmarks" not in layout.Run(location / name).record}
    return [
        replace(trial, settings=trial.settings.model_copy(update={"atlas": 0}))
        if earlier and trial.name not in earlier and trial.settings.atlas is None
        else trial
        for trial in trials
    ]


def _checked_record(location: Location, dataset: Dataset, trials: list[Trial]) -> dict[str, Any]:
    if not (location / RECORD).exists():
        if {TABLE, PLOT, layout.RECORD} & set(location.names()):
            raise UserError(f"{location} is in use, and not by a sweep: choose another folder.")
        record = {"format": FORMAT}
    else:
        record = (location / RECORD).read_json()
        require_format(record.get("format"), FORMAT, f"The sweep in {location}")
    for trial in trials:
        if before := begun_with(location / trial.name, trial.settings):
            record_of(Assignment.of(location / trial.name, dataset, trial.settings), before)
    return record


def _publish(summary: Summary, failures: dict[str, str], location: Location, parent: Entry) -> None:
    from pipeline.runtime.sweep.plot import plot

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
    left_out: dict[str, dict[str, str]]
    location: Location
    parent: Entry
    say: Callable[[str], None]
    total: int
    failures: dict[str, str] = field(default_factory=dict)
    _ended: list[str] = field(default_factory=list)
    _stopping: threading.Event = field(default_factory=threading.Event)

    def run(self, trials: list[Trial], untrained: list[Trial]) -> None:
        placements, at_once = {}, 1
        if untrained:
            from pipeline.runtime.autoscaling import awaited_placement
            from pipeline.runtime.nodes import live_nodes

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

    def _try(self, trial: Trial, placement: Placement | None) -> None:
        run, settings = self.location / trial.name, trial.settings
        if placement:
            settings = settings.model_copy(update={"workers": placement.workers, "threads": placement.cpus})
        try:
            assignment = Assignment.of(run, self.dataset, settings).without(self.left_out.get(trial.name, {}))
            with sole_writer(run) as held:
                assignment = replace(assignment, run=held)
                tags = {"mlflow.parentRunId": self.parent.run_id}
                before = begun_with(run, settings)
                see_through(assignment, before, self.parent.experiment, self._fit, None, tags)
            news = "done"
        except Exception as error:  # Whatever it is, the other runs go on.
            self.failures[trial.name] = str(error) if isinstance(error, UserError) else repr(error)
            news = f"failed: {self.failures[trial.name]}"
        self._ended.append(trial.name)
        self.say(f"[{len(self._ended)}/{self.total}] {trial.name} {news}")

    def _fit(self, assignment: Assignment) -> None:
        """In a Ray task, which Ctrl-C can end with all it started. A thread cannot be interrupted."""
        import ray

        from pipeline.runtime.fitting import fit
        from pipeline.runtime.nodes import on_node

        task = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=on_node())(fit).remote(assignment)
        while not ray.wait([task], timeout=0.2)[0]:
            if self._stopping.is_set():
                ray.cancel(task, force=True)
                raise KeyboardInterrupt
        try:
            ray.get(task)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
