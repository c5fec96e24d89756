"""Refuses, before any work, a place that would vanish with a job or that a cluster's nodes cannot see."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from pipeline.backends.offline import is_embedded
from pipeline.config import RuntimeSettings
from pipeline.errors import UserError
from pipeline.storage import Location

# Where `ray job submit` unpacks its working directory.
JOB_FOLDER = "/runtime_resources/working_dir_files/"
Places = Sequence[str | os.PathLike[str] | Location]


def vanishes(place: Location) -> bool:
    return place.is_local and JOB_FOLDER in f"{os.path.realpath(place.path)}/"


def require_lasting(place: Location) -> None:
    if vanishes(place):
        raise UserError(
            f"{place} is in the job's temporary folder, and would vanish with it. "
            "Give an absolute path or an s3:// URI."
        )


@contextmanager
def shared_places(reads: Places, writes: Places, database: Location | None = None) -> Iterator[None]:
    """On a cluster, stays connected inside. Otherwise there is nothing to check, and no Ray is started."""
    outputs = [Location.of(place) for place in writes]
    for output in outputs:
        require_lasting(output)
    if is_embedded():
        yield
        return
    from pipeline.backends.ray.autoscaling import awaited_placement
    from pipeline.backends.ray.nodes import other_nodes
    from pipeline.backends.ray.session import ray_session

    with ray_session():
        # A head without workers could neither do the work nor show what they see.
        awaited_placement(RuntimeSettings.checked({"device": "cpu"}))
        if other_nodes():
            here = os.getcwd()
            _require_seen([Location.of(place) for place in reads], outputs, database)
            os.chdir(here)  # A node on the same disk has just deleted the job's folder, and unpacked it anew.
        yield


def _require_seen(inputs: list[Location], outputs: list[Location], database: Location | None) -> None:
    from pipeline.backends.ray.nodes import ask_other_nodes

    with ExitStack() as markers:
        witnesses = {place: _something_in(place) for place in inputs if place.exists()}
        for place in [*outputs, *filter(None, [database])]:
            witnesses[place] = markers.enter_context(_marker_for(place))
        answers = ask_other_nodes(partial(_unseen, witnesses))
    for address, unseen in answers:
        for place, cause in unseen.items():
            if place == database:
                advice = "On several nodes use an MLflow server: set MLFLOW_TRACKING_URI or tracking_uri=."
            elif place.is_local:
                advice = "Use an s3:// URI, or a disk that every node mounts at this path."
            else:
                advice = "Every node needs the same AWS_* settings."
            raise UserError(f"The node at {address} cannot see {place} ({cause}). {advice}")


def _unseen(witnesses: dict[Location, Location]) -> dict[Location, str]:
    unseen = {}
    for place, witness in witnesses.items():
        try:
            if not witness.exists():
                unseen[place] = "it is not shared"
        except OSError as error:
            unseen[place] = str(error)
    return unseen


def _something_in(place: Location) -> Location:
    """An empty mount point of the same name must not pass for the folder."""
    if place.is_local and os.path.isdir(place.path):
        with os.scandir(place.path) as entries:
            return next((place / entry.name for entry in entries), place)
    return place


@contextmanager
def _marker_for(place: Location) -> Iterator[Location]:
    """A new file on the disk or in the bucket that `place` is, or will be, in."""
    while place.is_local and not os.path.isdir(place.path):
        place = place.parent
    marker = place / f".shapecluster-{uuid.uuid4().hex}"
    marker.write_bytes(b"")
    try:
        yield marker
    finally:
        marker.delete()
