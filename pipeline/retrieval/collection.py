"""A run's shapes, those added later too, and what can be asked of them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.formats.inputs import Shape, as_list, geometry_of
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry
from pipeline.retrieval.duplicates import Pair, read_pairs
from pipeline.retrieval.geometry_store import INDEX, GeometryStore
from pipeline.retrieval.graphs import GraphMatcher
from pipeline.retrieval.index import Index
from pipeline.retrieval.linking import Rules
from pipeline.retrieval.query import Query
from pipeline.retrieval.search import Matcher, Result
from pipeline.retrieval.shapes import ShapeMatcher
from pipeline.runs.run import Run
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.datasets.building import Progress


class Collection:
    """A run's shapes as they were when it was opened. Rows are those of its `descriptors.parquet`."""

    def __init__(self, run: Run) -> None:
        self.run, self.geometry_store = run, GeometryStore(run)

    @classmethod
    def open(cls, path: str | os.PathLike[str] | Location) -> Collection:
        return cls(Run.open(path))

    def __len__(self) -> int:
        return len(self.run.table)

    def search(
        self,
        queries: Shape | Iterable[Shape | int],
        count: int = 10,
        *,
        same_size: bool = False,
        rerank: bool = False,
        units: str | None = None,
    ) -> list[Result]:
        """Gives a result for each file, mesh, array, id or row. A stored shape is not among its own matches.

        `units` is that of queries which state none, if it differs from the run's.
        """
        if count < 1:
            raise UserError(f"Ask for at least one match, not {count}.")
        results = []
        for number, shape in enumerate(as_list(queries)):
            name = os.fspath(shape) if isinstance(shape, str | os.PathLike) else f"query {number}"
            query = self._query(shape, units)
            results.append(Result(name, self.matcher.find_matches(query, count, same_size, rerank)))
        return results

    def find_duplicates(
        self,
        tolerance: str = "auto",
        *,
        mirrored: bool = False,
        scaled: bool = False,
        progress: Progress = lambda phase, done, total: None,
    ) -> list[Pair]:
        """Finds copies within a distance ("0.05mm"), a share of each part's length ("0.5%"), or "auto"."""
        return self.matcher.find_pairs(Rules(Tolerance.parse(tolerance), mirrored, scaled), progress)

    def duplicates(self) -> list[Pair] | None:
        """Reads what `shapecluster duplicates` last wrote, if it has run."""
        return read_pairs(self.run)

    def groups(self, count: int | None = None, subgroups: int | None = None) -> pa.Table:
        """Groups the shapes, as in `groups.csv`. A number left out is chosen from the descriptors."""
        from pipeline.retrieval import grouping

        return grouping.group(self.descriptors, count, subgroups).add_column(0, "id", self.run.table["id"])

    def saved_groups(self) -> np.ndarray | None:
        """Reads each row's group as `shapecluster groups` last wrote them, if it has run."""
        from pipeline.retrieval import grouping

        return grouping.read_groups(self.run.location, self.descriptors)

    @cached_property
    def table(self) -> pa.Table:
        """id, cluster and label; and size and centre, by which mm = unit frame * size + centre."""
        table, metadata = self.run.table.select(["id", "cluster", "label"]), self.geometry_store.metadata
        return table.append_column("size", metadata["size"]).append_column("centre", metadata["centre"])

    @cached_property
    def descriptors(self) -> np.ndarray:
        return self.run.descriptors[: len(self)]  # Shapes may have been added since the table was read.

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`: the settings in effect, the scores and each epoch's figures."""
        return self.run.metrics

    @cached_property
    def matcher(self) -> Matcher[Any]:
        """The way of searching and of finding duplicates that suits the run's modality."""
        kind = GraphMatcher if self.run.plan.domain == "graph" else ShapeMatcher
        return kind(self.index, self.geometry_store)

    def row_of(self, id: str) -> int | None:
        ids, id = self.run.table["id"], id.encode(errors="replace").decode()
        rows = pc.indices_nonzero(pc.starts_with(ids, id)).to_pylist()
        return next((row for row in rows if ids[row].as_py() == id), None)

    def surface(self, row: int) -> Geometry:
        """Reads a shape in the unit frame. The sampled cloud stands in if no surface is stored."""
        return next(self.geometry_store.surfaces([row]))

    def cloud(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Reads the (samples, 3) points and their normals, in the unit frame."""
        cloud = next(self.geometry_store.clouds([row]))
        assert cloud.normals is not None
        return cloud.vertices, cloud.normals

    def build_index(self) -> None:
        """Work out and store now what the first search would have to."""
        _ = self.geometry_store.metadata
        self.index.build()

    @cached_property
    def index(self) -> Index:
        return Index(self.descriptors, self.run.location / INDEX)

    def _query(self, shape: Shape | int, units: str | None) -> Query:
        if isinstance(shape, int | np.integer):
            if not 0 <= shape < len(self):
                raise UserError(f"The run has no row {shape}.")
            return self.matcher.query_of_row(int(shape))
        if isinstance(shape, str | os.PathLike) and not os.path.isfile(shape):
            if (row := self.row_of(os.fspath(shape))) is not None:
                return self.matcher.query_of_row(row)
            from pipeline.formats.readers import is_graph_of_set

            if not (Location.of(shape).info().is_file or is_graph_of_set(Location.of(shape))):
                raise self._unknown(os.fspath(shape))
        settings = self.run.preprocessing
        settings = PrepareSettings.checked(settings.model_dump() | {"units": units or settings.units})
        geometry = geometry_of(shape, settings, meanwhile=lambda: self.run.model)
        return self.matcher.query_of_geometry(geometry, settings)

    def _unknown(self, name: str) -> UserError:
        if os.path.isdir(name):
            return UserError(f"{name} is a folder: name the files in it, as in {os.path.join(name, '*')}.")
        ids = (id for id in self.run.table["id"].to_pylist() if name in id)
        hint = f" Did you mean {like}?" if (like := min(ids, key=len, default=None)) else ""
        return UserError(f"{name} is neither a file nor the id of a shape in {self.run.location}.{hint}")
