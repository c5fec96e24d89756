"""Reads the files that users search by in child processes, so that a crash or a hang costs one request."""

from dataclasses import replace
from typing import NamedTuple

from pipeline.child import IDLE_BETWEEN_QUERIES, Child, Died
from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.formats.guard import cause_of
from pipeline.formats.readers import read_bytes
from pipeline.geometry.modality import modality_of
from pipeline.geometry.operators import Operators, Shapes
from pipeline.geometry.sampling import Sample, in_unit_frame
from pipeline.geometry.types import Geometry


class Upload(NamedTuple):
    name: str
    geometry: Geometry  # As it was in the file.
    drawn: Sample
    shapes: Shapes  # What the model reads of it.
    surface: Geometry  # In the unit frame.

    def in_mm(self) -> Geometry:
        vertices = self.surface.vertices.astype(float) * self.drawn.size + self.drawn.centre
        return replace(self.surface, vertices=vertices, unit_mm=1.0)


class Uploads:
    """Each file that is being read has a child to itself. The callers limit how many those are."""

    def __init__(self) -> None:
        self._children = [Child()]  # The first stays, so that no search after a quiet hour waits for one.
        self._idle = list(self._children)

    def read(self, name: str, data: bytes, settings: PrepareSettings, operators: Operators) -> Upload:
        """Reads an upload from memory, without opening any file that it names."""
        try:
            child = self._idle.pop()
        except IndexError:
            self._children.append(child := Child(IDLE_BETWEEN_QUERIES))
        try:
            geometry, drawn, shapes = child.call(
                settings.read_seconds, _read, name, data, settings, operators
            )
        except Died as death:
            raise UserError(f"{name}: {cause_of(death, settings)}") from None
        except UserError as fault:
            raise UserError(f"{name}: {fault}") from None
        finally:
            self._idle.append(child)
        return Upload(name, geometry, drawn, shapes, in_unit_frame(geometry, drawn, settings))

    def close(self) -> None:
        for child in self._children:
            child.close()


def _read(
    name: str, data: bytes, settings: PrepareSettings, operators: Operators
) -> tuple[Geometry, Sample, Shapes]:
    geometry = read_bytes(name, data, settings)
    modality = modality_of(geometry)
    drawn = modality.sample(geometry, settings)
    return geometry, drawn, modality.model_input(geometry, drawn, settings, operators, in_subprocess=False)
