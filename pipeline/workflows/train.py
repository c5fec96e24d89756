"""The commands `run` and `train`, as the driver sees them: check, prepare, plan, train on Ray, and report."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from pipeline.backends.mlflow.store import Store
from pipeline.backends.ray.data import on_ray_data
from pipeline.backends.ray.sharing import require_lasting, shared_paths
from pipeline.config import PrepareSettings, Settings
from pipeline.datasets.building import require_unchanged
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.progress import Progress, no_progress
from pipeline.errors import UserError
from pipeline.locking import sole_writer
from pipeline.runs import layout
from pipeline.runs.run import Run
from pipeline.storage import Location, PathLike
from pipeline.tasks.given import begun_with, require_usable
from pipeline.tasks.run_spec import RunSpec
from pipeline.workflows.services import start_services
from pipeline.workflows.stages import Watch, complete

if TYPE_CHECKING:
    from pipeline.backends.mlflow.tracking import Experiment

Prepare = Callable[[PathLike, PathLike, PrepareSettings], object]


@dataclass(frozen=True)
class Outcome:
    run: Run
    tracking_uri: str  # Without its password.
    was_trained: bool  # Before this call.


def run_all(
    source: PathLike,
    run: PathLike,
    settings: Settings,
    prepare: Prepare,
    watch: Watch | None,
    solving: Progress = no_progress,
) -> Outcome:
    """Prepares `source` into the run's folder, and then trains."""
    source, run = Location.of(source), Location.of(run)
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    with _holding(run, source, settings) as driver:
        dataset, has_begun = driver.run / layout.DATASET, begun_with(run, settings) is not None
        if has_begun:
            require_unchanged(source, dataset, settings)
        else:
            require_usable(settings)
            driver.start()
            prepare(source, dataset, settings)
        return driver.train(RunSpec.of(driver.run, Dataset.open(dataset), settings), watch, solving)


def train(
    dataset: PathLike,
    run: PathLike,
    settings: Settings,
    watch: Watch | None,
    solving: Progress = no_progress,
    track: bool = True,
) -> Outcome:
    """Begins a run, resumes it, or finishes whatever is left of it."""
    spec = RunSpec.of(Location.of(run), Dataset.open(dataset), settings)
    require_lasting(spec.dataset.location)  # The run will need it for search.
    with _holding(spec.run, spec.dataset.location, settings, track) as driver:
        return driver.train(spec.holding(driver.run), watch, solving)


@contextmanager
def _holding(run: Location, source: Location, settings: Settings, track: bool = True) -> Iterator[_Driver]:
    """Checks the paths that the job reads and writes, and locks the run's folder."""
    require_lasting(run)
    store = Store.reached(settings, run) if track else None
    with (
        shared_paths([source], [run], store.file if store else None),
        sole_writer(run) as held,
        ExitStack() as ray_up,
    ):
        yield _Driver(held, settings, store, ray_up)


@dataclass
class _Driver:
    """Starts Ray and MLflow as late as it can, so that a mistake is refused before that wait."""

    run: Location
    settings: Settings
    store: Store | None
    ray_up: ExitStack
    experiment: Experiment | None = None
    has_started: bool = False

    def start(self) -> None:
        if not self.has_started:
            self.has_started = True
            ray_up = None if layout.is_trained(self.run) else self.ray_up
            self.experiment, [self.settings] = start_services(self.store, [self.settings], ray_up)

    def train(self, spec: RunSpec, watch: Watch | None, solving: Progress) -> Outcome:
        self.start()
        was_trained = layout.is_trained(self.run)
        if not was_trained:
            spec = spec.with_settings(device=self.settings.device).with_operators(on_ray_data, solving)
        return Outcome(complete(spec, self._fit, self.experiment, watch), str(self.store), was_trained)

    def _fit(self, spec: RunSpec) -> None:
        from pipeline.backends.ray.fitting import fit

        # A core is idle while the workers start, and the report's map will need this.
        with ThreadPoolExecutor() as background:
            background.submit(import_module, "sklearn.manifold")
            fit(spec)
        self.ray_up.close()
