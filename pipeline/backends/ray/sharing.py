"""Refuses, before any work, a path that would vanish with a job or that a cluster's nodes cannot see."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from pipeline.backends.offline import is_embedded
from pipeline.config import RuntimeSettings
from pipeline.errors import UserError
from pipeline.storage import Location, PathLike

# Where `ray job submit` unpacks its working directory.
JOB_FOLDER = "/runtime_resources/working_dir_files/"
Paths = Sequence[PathLike]


def vanishes(location: Location) -> bool:
    return location.is_local and JOB_FOLDER in f"{os.path.realpath(location.path)}/"


def require_lasting(location: Location) -> None:
    if vanishes(location):
        raise UserError(
            f"{location} is in the job's temporary folder, and would vanish with it. "
            "Give an absolute path or an s3:// URI."
        )


@contextmanager
def shared_paths(reads: Paths, writes: Paths, database: Location | None = None) -> Iterator[None]:
    """Checks that every node of a cluster sees these paths, and stays connected to the cluster inside.

    Without a cluster there is nothing to check, and no Ray is started.
    """
    outputs = [Location.of(path) for path in writes]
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
            _require_seen([Location.of(path) for path in reads], outputs, database)
            os.chdir(here)  # A node on the same disk has just deleted the job's folder, and unpacked it anew.
        yield


def _require_seen(inputs: list[Location], outputs: list[Location], database: Location | None) -> None:
    from pipeline.backends.ray.nodes import ask_other_nodes

    with ExitStack() as markers:
        witnesses = {location: _something_in(location) for location in inputs if location.exists()}
        for location in [*outputs, *filter(None, [database])]:
            witnesses[location] = markers.enter_context(_marker_for(location))
        answers = ask_other_nodes(partial(_unseen, witnesses))
    for address, unseen in answers:
        for location, cause in unseen.items():
            if location == database:
                advice = "On several nodes use an MLflow server: set MLFLOW_TRACKING_URI or tracking_uri=."
            elif location.is_local:
                advice = "Use an s3:// URI, or a disk that every node mounts at this path."
            else:
                advice = "Every node needs the same AWS_* settings."
            raise UserError(f"The node at {address} cannot see {location} ({cause}). {advice}")


def _unseen(witnesses: dict[Location, Location]) -> dict[Location, str]:
    unseen = {}
    for location, witness in witnesses.items():
        try:
            if not witness.exists():
                unseen[location] = "it is not shared"
        except OSError as error:
            unseen[location] = str(error)
    return unseen


def _something_in(location: Location) -> Location:
    """Returns an entry of the folder, so that an empty mount point of that name cannot pass for it."""
    if location.is_local and os.path.isdir(location.path):
        with os.scandir(location.path) as entries:
            return next((location / entry.name for entry in entries), location)
    return location


@contextmanager
def _marker_for(location: Location) -> Iterator[Location]:
    """Yields a new file on the disk or in the bucket that `location` is, or will be, in."""
    while location.is_local and not os.path.isdir(location.path):
        location = location.parent
    marker = location / f".shapecluster-{uuid.uuid4().hex}"
    marker.write_bytes(b"")
    try:
        yield marker
    finally:
        marker.delete()
