"""Reads the files that users search by in a child process, so that a crash or a hang costs one request."""

from threading import Lock

from pipeline.child import Child, Died
from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.formats.guard import cause_of
from pipeline.formats.readers import read_bytes
from pipeline.geometry.modality import modality_of
from pipeline.geometry.operators import Operator, Shapes
from pipeline.geometry.sampling import Sample
from pipeline.geometry.types import Geometry

Upload = tuple[Geometry, Sample, Shapes]


class Uploads:
    def __init__(self) -> None:
        self._child, self._lock = Child(), Lock()

    def read(self, name: str, data: bytes, settings: PrepareSettings, operator: Operator | None) -> Upload:
        """Reads an upload from memory, without opening any file that it names."""
        try:
            with self._lock:
                return self._child.call(settings.read_seconds, _read, name, data, settings, operator)
        except Died as death:
            raise UserError(f"{name}: {cause_of(death, settings)}") from None
        except UserError as fault:
            raise UserError(f"{name}: {fault}") from None

    def close(self) -> None:
        self._child.close()


def _read(name: str, data: bytes, settings: PrepareSettings, operator: Operator | None) -> Upload:
    geometry = read_bytes(name, data, settings)
    modality = modality_of(geometry)
    drawn = modality.sample(geometry, settings)
    return geometry, drawn, modality.model_input(geometry, drawn, settings, operator, in_subprocess=False)
