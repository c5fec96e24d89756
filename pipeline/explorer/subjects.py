"""The shape that the app searches by, shows and compares: a stored one, or a file that was dropped."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from pipeline.describer import Describer
from pipeline.explorer.browsing import Browser, Json
from pipeline.explorer.differences import Part, compared
from pipeline.explorer.matches import matched_scenes
from pipeline.explorer.posing import pose_of
from pipeline.explorer.scenes import Stage, encoded
from pipeline.explorer.uploads import Upload
from pipeline.geometry.operators import Shapes
from pipeline.geometry.registration.congruence import Overlay
from pipeline.geometry.sampling import MILLIMETRES
from pipeline.retrieval.query import Query
from pipeline.retrieval.search import Result


class Subject(ABC):
    def __init__(self, browser: Browser) -> None:
        self.browser, self.collection = browser, browser.collection

    @cached_property
    def part(self) -> Part:
        return self.read()

    @abstractmethod
    def read(self) -> Part: ...

    @abstractmethod
    def facts(self) -> Json:
        """Returns at least its `name`."""

    @abstractmethod
    def query(self) -> Query: ...

    @abstractmethod
    def model_input(self) -> Shapes: ...

    @abstractmethod
    def points(self) -> np.ndarray:
        """Returns the (samples, 3) sampled points in the unit frame."""

    @cached_property
    def stage(self) -> Stage:
        settings = self.collection.run.metrics["settings"]
        return Stage.of(self.part.geometry, pose_of(self.part.geometry, self.points(), settings))

    def scene(self) -> Json:
        return self.stage.scene(self.part.geometry, self.part.size) | self.facts()

    def critical_points(self) -> Json:
        model, shape = self.collection.run.model, self.model_input()
        indices = model.critical_points(shape)[0]
        sites = model.modality.sites(self.part.geometry, shape.points[0])
        return {"points": encoded(self.stage.apply(sites[indices]), "<f4"), "count": len(indices)}

    def similar(self, count: int, same_size: bool, where: list[str]) -> Json:
        allowed = self.collection.where(where)
        found = self.collection.matcher.find_matches(self.query(), count, same_size, False, allowed)
        matches = [
            shape | {"verdict": match.verdict, "deviation": match.deviation, "scale": match.scale}
            for match, shape in zip(found, self.browser.shapes([match.row for match in found]))
        ]
        return {"matches": matches, "verdict": Result("", found).verdict}

    def comparison(self, other: "Subject", same_size: bool | None, known: Overlay | None) -> Json:
        """Returns both scenes, coloured by where they differ. Graphs have no surfaces to compare."""
        if self.part.geometry.graph is not None:
            return {"scenes": [self.scene(), other.scene()]}
        found = compared(self.part, other.part, self.stage.pose, same_size, known)
        return found | {"scenes": [scene | own.facts() for scene, own in zip(found["scenes"], (self, other))]}

    def correspondence(self, other: "Subject") -> Json:
        found = Describer(self.collection.run.model).match(self.part.geometry, other.part.geometry)
        pair = matched_scenes(found, self.stage.pose, [self.part.size, other.part.size])
        return pair | {"scenes": [own.facts() | scene for scene, own in zip(pair["scenes"], (self, other))]}


class Stored(Subject):
    def __init__(self, browser: Browser, row: int) -> None:
        super().__init__(browser)
        self.row = row

    def read(self) -> Part:
        size, centre = (self.collection.table[column][self.row].as_py() for column in ("size", "centre"))
        return Part(self.collection.surface(self.row), size, np.array(centre))

    def facts(self) -> Json:
        return self.browser.shapes([self.row])[0]

    def query(self) -> Query:
        return self.collection.matcher.query_of_row(self.row)

    def model_input(self) -> Shapes:
        return self.collection.geometry_store.shape(self.row)

    def points(self) -> np.ndarray:
        return self.collection.cloud(self.row)[0]


class Dropped(Subject):
    def __init__(self, browser: Browser, upload: Upload) -> None:
        super().__init__(browser)
        self._upload = upload

    def read(self) -> Part:
        return Part(self._upload.surface, self._upload.drawn.size, self._upload.drawn.centre)

    def facts(self) -> Json:
        """`unit` is the one that the file states, if it does."""
        stated = self._upload.geometry.unit_mm
        names = {length: name for name, length in MILLIMETRES.items()}
        return {"name": self._upload.name, "unit": stated and names.get(stated, f"{stated:g} mm")}

    def query(self) -> Query:
        upload = self._upload
        return self.collection.matcher.query_of_sample(upload.surface, upload.drawn, upload.shapes)

    def model_input(self) -> Shapes:
        return self._upload.shapes

    def points(self) -> np.ndarray:
        return self._upload.drawn.points
