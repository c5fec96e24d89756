"""The main job, as the driver sees it: check, prepare, train on Ray, report, and track it all."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.config import PrepareSettings, Settings
from pipeline.descriptors import run as layout
from pipeline.descriptors.adding import catch_up
from pipeline.descriptors.run import is_trained
from pipeline.errors import UserError
from pipeline.locking import sole_writer
from pipeline.runtime import progress
from pipeline.runtime.assignment import CHECKPOINT, Assignment
from pipeline.runtime.prepare import on_ray_data
from pipeline.runtime.record import begun_with, record_of
from pipeline.runtime.sharing import require_lasting, shared_places
from pipeline.runtime.store import Store
from pipeline.shapes.building import Place, Progress, require_unchanged
from pipeline.shapes.dataset import Dataset
from pipeline.storage import PARTIAL_SUFFIX, Location

if TYPE_CHECKING:
    from pipeline.runtime.tracking import Experiment, Tracker

SECONDS_BETWEEN_LOOKS, SECONDS_BETWEEN_LOGS = 0.5, 3.0
Watch = Callable[[progress.Progress, Assignment], None]
Prepare = Callable[[Place, Place, PrepareSettings], object]


@dataclass(frozen=True)
class Outcome:
    run: layout.Run
    tracking_uri: str  # without its password
    was_trained: bool  # before this call


def _quietly(phase: str, done: int, total: int) -> None:
    pass


def run_all(
    source: Place,
    run: Place,
    settings: Settings,
    prepare: Prepare,
    watch: Watch,
    solving: Progress = _quietly,
) -> Outcome:
    """`prepare` into the run's folder, then train."""
    source, location = Location.of(source), Location.of(run)
    if not source.exists():
        raise UserError(f"{source} does not exist.")

    def assign(held: Location, begun: bool) -> Assignment:
        (require_unchanged if begun else prepare)(source, held / "dataset", settings)
        return Assignment.of(held, Dataset.open(held / "dataset"), settings)

    return _train(source, location, settings, assign, watch, solving)


def train(
    dataset: Place, run: Place, settings: Settings, watch: Watch, solving: Progress = _quietly
) -> Outcome:
    """Begins a run, resumes it, or finishes whatever is left of it."""
    assignment = Assignment.of(Location.of(run), Dataset.open(dataset), settings)
    require_lasting(assignment.dataset.location)  # The run will need it for search.

    def assign(held: Location, begun: bool) -> Assignment:
        return replace(assignment, run=held)

    return _train(assignment.dataset.location, assignment.run, settings, assign, watch, solving)


def _train(
    source: Location,
    run: Location,
    settings: Settings,
    assign: Callable[[Location, bool], Assignment],
    watch: Watch,
    solving: Progress,
) -> Outcome:
    require_lasting(run)
    store = Store.of(settings, run)
    store.require_up()
    with shared_places([source], [run], store.file), sole_writer(run) as held, ExitStack() as ray_up:
        # Whatever can be refused without Ray is refused before it starts.
        if before := begun_with(run, settings):
            record_of(assignment := assign(held, True), before)
        experiment, [settings] = start_services(store, [settings], None if is_trained(run) else ray_up)

        def fit_and_stop_ray(assignment: Assignment) -> None:
            from pipeline.runtime.fitting import fit

            # A core is idle while the workers start, and the report's map will need this.
            with ThreadPoolExecutor() as aside:
                aside.submit(import_module, "sklearn.manifold")
                fit(assignment.with_settings(device=settings.device))
            ray_up.close()

        assignment = assignment if before else assign(held, False)
        if not is_trained(run):
            assignment = assignment.with_operators(on_ray_data, solving)
        return see_through(assignment, before, experiment, fit_and_stop_ray, watch)


def start_services(
    store: Store, settings: list[Settings], ray_up: ExitStack | None
) -> tuple[Experiment, list[Settings]]:
    """Opens MLflow, and meanwhile starts Ray in `ray_up` and checks that each of the runs can be placed.

    The settings come back with the device that each run is to keep.
    """

    def open_experiment() -> Experiment:
        from pipeline.runtime.tracking import Experiment

        return Experiment(store, settings[0].experiment)

    if ray_up is None:
        return open_experiment(), settings
    # Before the thread starts: two that import one library at once may see half of it.
    from pipeline.runtime.autoscaling import checked_for_cluster
    from pipeline.runtime.session import ray_session

    with ThreadPoolExecutor() as aside:
        experiment = aside.submit(open_experiment)
        ray_up.enter_context(ray_session())
        settings = checked_for_cluster(settings)
    return experiment.result(), settings


def see_through(
    assignment: Assignment,
    before: dict[str, Any] | None,
    experiment: Experiment,
    fit: Callable[[Assignment], None],
    watch: Watch | None,
    tags: dict[str, str] | None = None,
) -> Outcome:
    """Does what is left of a run. The caller holds its lock."""
    from pipeline.runtime.tracking import Tracker

    run, record = assignment.run, record_of(assignment, before)
    facts = {"shapes": assignment.plan.shapes, "fingerprint": record["fingerprint"]}
    tags = (tags or {}) | {"run": run.uri, "dataset": assignment.dataset.location.uri}
    tracker = Tracker(experiment, run / layout.RECORD, record, assignment.settings_in_effect() | facts, tags)
    was_trained = is_trained(run)
    try:
        _clear_partial_files(run)
        if not was_trained:
            with _following(assignment, tracker, watch):
                fit(assignment)
        if not was_trained or (run / CHECKPOINT).exists() or not (run / layout.REPORT).exists():
            finish(run)
        tracker.complete(layout.Run.open(run), is_new=not was_trained)
    except BaseException as error:
        tracker.abandon(error)
        raise
    return Outcome(layout.Run.open(run.uri), str(experiment.store), was_trained)


def finish(location: Location) -> layout.Run:
    """Index a trained run and write its report."""
    from pipeline.explorer.report import write_report

    catch_up(location)
    run = layout.Run.open(location)
    write_report(run)
    _clear_partial_files(location)
    for leftover in (progress.NAME, CHECKPOINT):
        (location / leftover).delete()
    return run


def _clear_partial_files(run: Location) -> None:
    """Those of a worker that was killed while it wrote."""
    ours = tuple(f".{name}." for name in (CHECKPOINT, progress.NAME, layout.DESCRIPTORS))
    for name in run.names():
        if name.startswith(ours) and name.endswith(PARTIAL_SUFFIX):
            (run / name).delete()


@contextmanager
def _following(assignment: Assignment, tracker: Tracker, watch: Watch | None) -> Iterator[None]:
    """Passes the workers' progress on. MLflow has a thread of its own, as it may be slow to answer."""
    ended = threading.Event()
    (assignment.run / progress.NAME).delete()

    def follow(tell: Callable[[progress.Progress], None], seconds: float) -> threading.Thread:
        def loop() -> None:
            now, pause = (
                progress.Progress(),
                max(seconds, progress.seconds_between_writes(assignment.run) / 2),
            )
            while not ended.is_set():
                tell(now := progress.read_progress(assignment.run, now))
                ended.wait(pause)

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        return thread

    watcher = watch and follow(lambda now: watch(now, assignment), SECONDS_BETWEEN_LOOKS)
    follow(lambda now: tracker.catch_up(now.epochs), SECONDS_BETWEEN_LOGS)
    try:
        yield
    finally:
        ended.set()
        if watcher:
            watcher.join()
