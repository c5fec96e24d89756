"""The stages of a planned run: record, train, index, report and track. Each is skipped if it is done."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from pipeline.retrieval.collection import Collection
from pipeline.runs import layout
from pipeline.runs.progress import Progress, read_progress, seconds_between_writes
from pipeline.runs.record import RECORD, RunRecord
from pipeline.runs.run import Run
from pipeline.storage import PARTIAL_SUFFIX, Location
from pipeline.tasks.run_spec import RunSpec

if TYPE_CHECKING:
    from pipeline.backends.mlflow.tracking import Experiment, Tracker

SECONDS_BETWEEN_POLLS, SECONDS_BETWEEN_LOGS = 0.5, 3.0
Watch = Callable[[Progress, RunSpec], None]


def complete(
    spec: RunSpec,
    fit: Callable[[RunSpec], None],
    experiment: Experiment | None,
    watch: Watch | None = None,
    tags: dict[str, str] | None = None,
) -> Run:
    """Does what is left of a run, whose lock the caller holds. `fit` runs the workers' job somewhere."""
    run, is_new = spec.run, not layout.is_trained(spec.run)
    record = spec.write_record()
    _clear_partial_files(run)
    with _tracking(spec, record, experiment, tags or {}, is_new) as tracker:
        if is_new:
            with _following(spec, tracker, watch):
                fit(spec)
        if is_new or (run / layout.CHECKPOINT).exists() or not (run / layout.REPORT).exists():
            _index_and_report(run)
    return Run.open(run.uri)


@contextmanager
def _tracking(
    spec: RunSpec, record: RunRecord, experiment: Experiment | None, tags: dict[str, str], is_new: bool
) -> Iterator[Tracker | None]:
    if experiment is None:
        yield None
        return
    from pipeline.backends.mlflow.tracking import Tracker

    params = spec.plan.in_effect | {"shapes": spec.plan.shapes, "fingerprint": record.fingerprint}
    params["points"] = spec.plan.points or spec.dataset.samples or None
    tags = tags | {"run": spec.run.uri, "dataset": spec.dataset.location.uri}
    tracker = Tracker(
        experiment, spec.run / RECORD, record.model_dump(mode="json"), params, tags, spec.dataset
    )
    try:
        yield tracker
        tracker.complete(Run.open(spec.run), is_new)
    except BaseException as error:
        tracker.abandon(error)
        raise


@contextmanager
def _following(spec: RunSpec, tracker: Tracker | None, watch: Watch | None) -> Iterator[None]:
    """Passes the workers' progress on. MLflow has a thread of its own, as it may be slow to answer."""
    ended = threading.Event()
    (spec.run / layout.PROGRESS).delete()

    def follow(tell: Callable[[Progress], None], seconds: float) -> None:
        now, pause = Progress(), max(seconds, seconds_between_writes(spec.run) / 2)
        while not ended.is_set():
            tell(now := read_progress(spec.run, now))
            ended.wait(pause)

    def start(tell: Callable[[Progress], None], seconds: float) -> threading.Thread:
        thread = threading.Thread(target=follow, args=(tell, seconds), daemon=True)
        thread.start()
        return thread

    with ExitStack() as stack:
        if watch:
            stack.callback(start(lambda now: watch(now, spec), SECONDS_BETWEEN_POLLS).join)
        if tracker:
            start(lambda now: tracker.catch_up(now.epochs), SECONDS_BETWEEN_LOGS)
        stack.callback(ended.set)
        yield


def _index_and_report(run: Location) -> None:
    from pipeline.explorer.report import write_report

    Collection(Run(run)).build_index()
    write_report(Run.open(run))
    _clear_partial_files(run)
    for leftover in (layout.PROGRESS, layout.CHECKPOINT):
        (run / leftover).delete()


def _clear_partial_files(run: Location) -> None:
    """Removes the partial files of a worker that was killed while it wrote."""
    ours = tuple(f".{name}." for name in (layout.CHECKPOINT, layout.PROGRESS, layout.DESCRIPTORS))
    for name in run.names():
        if name.startswith(ours) and name.endswith(PARTIAL_SUFFIX):
            (run / name).delete()
