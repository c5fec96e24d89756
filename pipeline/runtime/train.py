"""The main job, as the driver sees it: check, prepare, train on Ray, report, and track it all."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from pipeline.config import PrepareSettings, Settings
from pipeline.descriptors import run as layout
from pipeline.descriptors.adding import catch_up
from pipeline.locking import sole_writer
from pipeline.runtime import progress
from pipeline.runtime.assignment import CHECKPOINT, Assignment
from pipeline.runtime.placement import Placement
from pipeline.runtime.record import begun_with, record_of
from pipeline.runtime.tracking import Experiment, Tracker
from pipeline.shapes.building import Place, require_unchanged
from pipeline.shapes.dataset import Dataset
from pipeline.storage import Location
from pipeline.training.plan import Plan

POLL_SECONDS = 0.5
Watch = Callable[[progress.Progress, Plan], None]
Prepare = Callable[[Place, Place, PrepareSettings], object]


@dataclass(frozen=True)
class Outcome:
    run: layout.Run
    tracking_uri: str  # without its password
    was_trained: bool  # before this call


def run_all(source: Place, run: Place, settings: Settings, prepare: Prepare, watch: Watch) -> Outcome:
    """`prepare` into the run's folder, then train."""
    dataset = Location.of(run) / "dataset"

    def make_dataset(begun: bool) -> Dataset:
        (require_unchanged if begun else prepare)(source, dataset, settings)
        return Dataset.open(dataset)

    return _train(make_dataset, Location.of(run), settings, watch, {})


def train(
    dataset: Place, run: Place, settings: Settings, watch: Watch, tags: dict[str, str] | None = None
) -> Outcome:
    """Begins a run, resumes it, or finishes whatever is left of it."""
    opened = Dataset.open(dataset)
    Assignment.of(Location.of(run), opened, settings)  # A mistake shows before Ray starts.
    return _train(lambda begun: opened, Location.of(run), settings, watch, tags or {})


def _train(
    get_dataset: Callable[[bool], Dataset],
    location: Location,
    settings: Settings,
    watch: Watch,
    tags: dict[str, str],
) -> Outcome:
    with sole_writer(location), ExitStack() as ray_up:
        before = begun_with(location, settings)
        experiment = Experiment(settings)
        was_trained = (location / layout.METRICS).exists()
        if not was_trained:
            from pipeline.runtime.fitting import fit, live_nodes
            from pipeline.runtime.session import ray_session

            ray_up.enter_context(ray_session())
            Placement.of(settings, live_nodes())
        assignment = Assignment.of(location, get_dataset(before is not None), settings)
        record = record_of(assignment, before)
        facts = {"shapes": assignment.plan.shapes, "fingerprint": record["fingerprint"]}
        tags = tags | {"run": location.uri, "dataset": assignment.dataset.location.uri}
        params = assignment.settings_in_effect() | facts
        tracker = Tracker(experiment, record.get("mlflow_run"), location.name, params, tags)
        (location / layout.RECORD).write_json(record | {"mlflow_run": tracker.run_id})
        try:
            if not was_trained:
                with _following(assignment, tracker, watch):
                    fit(assignment)
                ray_up.close()
            if not tracker.is_complete:
                tracker.complete(finish(location))
        except BaseException as error:
            tracker.abandon("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
    return Outcome(layout.Run.open(location), str(experiment), was_trained)


def finish(location: Location) -> layout.Run:
    """Index a trained run and write its report."""
    from pipeline.explorer.report import write_report

    catch_up(location)
    run = layout.Run.open(location)
    write_report(run)
    for leftover in (CHECKPOINT, progress.NAME):
        (location / leftover).delete()
    return run


@contextmanager
def _following(assignment: Assignment, tracker: Tracker, watch: Watch) -> Iterator[None]:
    """Passes the workers' progress on. MLflow has a thread of its own, as it may be slow to answer."""
    ended = threading.Event()
    (assignment.run / progress.NAME).delete()

    def follow(tell: Callable[[progress.Progress], None], seconds: float) -> None:
        while not ended.wait(seconds):
            tell(progress.read_progress(assignment.run))

    threads = [
        threading.Thread(
            target=follow, args=(lambda now: watch(now, assignment.plan), POLL_SECONDS), daemon=True
        ),
        threading.Thread(
            target=follow, args=(lambda now: tracker.catch_up(now.epochs), 4 * POLL_SECONDS), daemon=True
        ),
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for thread in threads:
            thread.join()
