"""The answers to the app's questions about a collection. Shapes are named by row, never by path."""

from dataclasses import asdict
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.describer import Describer
from pipeline.errors import UserError
from pipeline.explorer.matches import matched_scenes
from pipeline.explorer.overview import find_groups, map_data, shuffled_rows
from pipeline.explorer.pictures import stored_pictures
from pipeline.explorer.posing import pose_of
from pipeline.explorer.scenes import Stage, encoded
from pipeline.explorer.uploads import Upload
from pipeline.geometry.operators import Shapes
from pipeline.geometry.types import Geometry
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.duplicates import Pair
from pipeline.retrieval.query import Query
from pipeline.retrieval.search import Result
from pipeline.runs.layout import DUPLICATES_CSV as DUPLICATES

Json = dict[str, Any]

PAGE = 60
MATCHES = 12
EXAMPLES = 6
PICTURE_SIDE = 160
PICTURES_KEPT = 10_000  # about 4 kB each
MAX_ON_MAP = 250_000


def telling_part(ids: list[str]) -> int | None:
    """Finds which part of these paths, counted from the end, tells them apart."""
    for part in range(1, 4):
        if 2 * len({id.split("/")[-part:][0] for id in ids}) > len(ids):
            return part
    return None


class Browser:
    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self.table = collection.table
        saved = collection.saved_groups()
        self.regrouped = saved is not None
        if saved is not None:
            self.table = self.table.drop_columns("cluster").append_column("cluster", pa.array(saved))
        self.groups = {group.number: group for group in find_groups(self.table, collection.descriptors)}
        self._telling = telling_part(self.table["id"][:: len(self.table) // 1000 + 1].to_pylist())
        self.picture = lru_cache(PICTURES_KEPT)(self._picture)
        self._pairs_of = lru_cache(1)(lambda written: Collection(collection.run).duplicates())

    def group_summaries(self) -> list[Json]:
        return [
            {
                "number": group.number,
                "size": len(group.rows),
                "label": group.label,
                "share": group.label_share,
                "examples": group.examples(EXAMPLES).tolist(),
            }
            for group in self.groups.values()
        ]

    @cached_property
    def map(self) -> Json:
        return map_data(self.table, self.collection.descriptors, shuffled_rows(len(self.table))[:MAX_ON_MAP])

    def shapes(self, group: int | None, name: str, start: int) -> Json:
        """Returns a page of a group's members, or else of the shapes whose id holds `name`."""
        if group is None:
            rows = np.flatnonzero(pc.match_substring(self.table["id"], name, ignore_case=True))
        elif group in self.groups:
            rows = self.groups[group].rows
        else:
            raise UserError(f"The run has no group {group}.")
        return {
            "total": len(rows),
            "shapes": [self.shape(row) for row in rows[start : start + PAGE].tolist()],
        }

    def shape(self, row: int) -> Json:
        id, group, label = (self.table[column][row].as_py() for column in ("id", "cluster", "label"))
        name = id if self._telling is None else id.split("/")[-self._telling :][0]
        return {"row": row, "id": id, "name": name, "group": group, "label": label}

    def scene(self, row: int) -> Json:
        surface, stage = self._staged(row)
        return self.shape(row) | stage.scene(surface, self.table["size"][row].as_py())

    def critical_points(self, row: int) -> Json:
        return self._marks(self.collection.geometry_store.shape(row), *self._staged(row))

    def similar(self, row: int, same_size: bool) -> Json:
        return self._matches(self.collection.matcher.query_of_row(row), same_size)

    def search_file(self, upload: Upload, same_size: bool) -> Json:
        name, _, drawn, shape, surface = upload
        stage = Stage.of(surface, self._pose(surface, drawn.points))
        query = self.collection.matcher.query_of_sample(surface, drawn, shape)
        return self._matches(query, same_size) | {
            "scene": {"name": name} | stage.scene(surface, drawn.size),
            "critical": self._marks(shape, surface, stage),
        }

    def duplicates(self, start: int) -> Json:
        """Returns a page of the pairs. The total is null until `shapecluster duplicates` has run."""
        if (pairs := self._pairs()) is None:
            return {"total": None, "pairs": []}
        page = [
            {"number": number, "a": self.shape(pair.row_a), "b": self.shape(pair.row_b), "kind": pair.kind}
            for number, pair in enumerate(pairs[start : start + PAGE], start)
        ]
        return {"total": len(pairs), "pairs": page}

    def pair(self, number: int) -> Json:
        """Returns both shapes in one pose. A mirror image is shown as one, since that is how it differs."""
        pairs = self._pairs() or []
        if number >= len(pairs):
            raise UserError(f"The run has no pair {number}.")
        pair = pairs[number]
        rotation = pair.transform[:3, :3].T
        rotation = rotation / np.abs(np.linalg.det(rotation)) ** (1 / 3)
        pose = rotation @ self._staged(pair.row_a)[1].pose * [np.sign(np.linalg.det(rotation)), 1, 1]
        surface = self.collection.surface(pair.row_b)
        second = Stage.of(surface, pose).scene(surface, self.table["size"][pair.row_b].as_py())
        scenes = [self.scene(pair.row_a), self.shape(pair.row_b) | second]
        return {"scenes": scenes, "deviation": pair.deviation, "kind": pair.kind, "scale": pair.scale}

    def match(self, a: int, b: int) -> Json:
        surfaces = map(self.collection.surface, (a, b))
        found = Describer(self.collection.run.model).match(*surfaces)
        sizes = self.table["size"].take([a, b]).to_pylist()
        pair = matched_scenes(found, self._staged(a)[1].pose, sizes)
        return pair | {"scenes": [self.shape(row) | scene for row, scene in zip((a, b), pair["scenes"])]}

    def _matches(self, query: Query, same_size: bool) -> Json:
        found = Result("", self.collection.matcher.find_matches(query, MATCHES, same_size, rerank=False))
        matches = [asdict(match) | self.shape(match.row) for match in found.matches]
        return {"matches": matches, "verdict": found.verdict}

    def _pairs(self) -> list[Pair] | None:
        return self._pairs_of((self.collection.run.location / DUPLICATES).info().mtime_ns)

    def _picture(self, row: int) -> bytes:
        return next(stored_pictures(self.collection.geometry_store, np.array([row]), PICTURE_SIDE))

    def _staged(self, row: int) -> tuple[Geometry, Stage]:
        surface = self.collection.surface(row)
        return surface, Stage.of(surface, self._pose(surface, self.collection.cloud(row)[0]))

    def _pose(self, surface: Geometry, points: np.ndarray) -> np.ndarray:
        return pose_of(surface, points, self.collection.run.metrics["settings"])

    def _marks(self, shape: Shapes, surface: Geometry, stage: Stage) -> Json:
        model = self.collection.run.model
        indices, sites = model.critical_points(shape)[0], model.modality.sites(surface, shape.points[0])
        return {"points": encoded(stage.apply(sites[indices]), "<f4"), "count": len(indices)}
