"""A run's shapes, those added later too, and what can be asked of them.

A search by id should start quickly. So other work is imported where it is used, and columns reach NumPy
through DLPack, because pyarrow's own conversions and scalars import pandas.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config import PrepareSettings
from pipeline.datasets.dataset import Rows
from pipeline.errors import UserError
from pipeline.formats.inputs import Shape, as_list, geometry_of
from pipeline.geometry.registration.moments import INVARIANTS
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry
from pipeline.retrieval.boxes import Boxes
from pipeline.retrieval.geometry_store import INDEX, GeometryStore
from pipeline.retrieval.index import Index
from pipeline.retrieval.query import Query
from pipeline.retrieval.search import Result, find_matches
from pipeline.runs.run import Run
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.datasets.building import Progress
    from pipeline.retrieval.duplicates import Pair


class Collection:
    """As the run was when it was opened. Rows are those of its `descriptors.parquet`."""

    def __init__(self, run: Run) -> None:
        self.run, self.geometry_store = run, GeometryStore(run)
        self.boxes = Boxes(self.geometry_store)

    @classmethod
    def open(cls, place: str | os.PathLike[str] | Location) -> Collection:
        return cls(Run.open(place))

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
        """A result for each file, mesh, array, id or row. A stored shape is not among its own matches.

        `units` is that of queries which state none, if it differs from the run's.
        """
        if count < 1:
            raise UserError(f"Ask for at least one match, not {count}.")
        results = []
        for number, shape in enumerate(as_list(queries)):
            name = os.fspath(shape) if isinstance(shape, str | os.PathLike) else f"query {number}"
            results.append(
                Result(name, find_matches(self, self._query(shape, units), count, same_size, rerank))
            )
        return results

    def find_duplicates(
        self,
        tolerance: str = "auto",
        *,
        mirrored: bool = False,
        scaled: bool = False,
        progress: Progress = lambda phase, done, total: None,
    ) -> list[Pair]:
        """`tolerance` is a distance ("0.05mm"), a share of each part's length ("0.5%"), or "auto"."""
        from pipeline.retrieval import duplicates

        if self.holds_graphs:
            return duplicates.find_same_graphs(self, progress)
        return duplicates.find_pairs(self, Tolerance.parse(tolerance), mirrored, scaled, progress)

    def duplicates(self) -> list[Pair] | None:
        """What `shapecluster duplicates` last wrote, if it has run."""
        from pipeline.retrieval import duplicates

        return duplicates.read_pairs(self)

    def groups(self, count: int | None = None, subgroups: int | None = None) -> pa.Table:
        """A row for each shape, as in `groups.csv`. A number left out is chosen from the descriptors."""
        from pipeline.retrieval import grouping

        return grouping.group(self.descriptors, count, subgroups).add_column(0, "id", self.run.table["id"])

    def saved_groups(self) -> np.ndarray | None:
        """Each row's group as `shapecluster groups` last wrote them, if it has run."""
        from pipeline.retrieval import grouping

        return grouping.read_groups(self.run.location, self.descriptors)

    @cached_property
    def table(self) -> pa.Table:
        """id, cluster and label; and size and centre, by which mm = unit frame * size + centre."""
        table, facts = self.run.table.select(["id", "cluster", "label"]), self.geometry_store.metadata
        return table.append_column("size", facts["size"]).append_column("centre", facts["centre"])

    @cached_property
    def descriptors(self) -> np.ndarray:
        return self.run.descriptors[: len(self)]  # Shapes may have been added since the table was read.

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`: the settings in effect, the scores and each epoch's figures."""
        return self.run.metrics

    @cached_property
    def holds_graphs(self) -> bool:
        return self.run.plan.domain == "graph"

    def row_of(self, id: str) -> int | None:
        ids, id = self.run.table["id"], id.encode(errors="replace").decode()
        rows = pc.indices_nonzero(pc.starts_with(ids, id)).to_pylist()
        return next((row for row in rows if ids[row].as_py() == id), None)

    def surface(self, row: int) -> Geometry:
        """In the unit frame; the sampled cloud if no surface is stored."""
        return next(self.geometry_store.surfaces([row]))

    def cloud(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The sampled points and their normals, in the unit frame."""
        cloud = next(self.geometry_store.clouds([row]))
        assert cloud.normals is not None
        return cloud.vertices, cloud.normals

    def comparables(self, rows: Rows) -> Iterator[Surface]:
        sizes, centres = self.geometry_store.metadata["size"], self.geometry_store.metadata["centre"]
        for row, geometry in zip(rows, self.geometry_store.surfaces(rows)):
            yield Surface(geometry, sizes[row].as_py(), np.array(centres[row].as_py()))

    def build_index(self) -> None:
        """Work out and store now what the first search would have to."""
        _ = self.geometry_store.metadata
        self.index.build()

    @cached_property
    def index(self) -> Index:
        return Index(self.descriptors, self.run.location / INDEX)

    @cached_property
    def invariants(self) -> np.ndarray:
        """Of each shape's sampled points: its proportions and other measures that ignore pose and size."""
        values = self.geometry_store.metadata["invariants"].combine_chunks().flatten()
        return np.from_dlpack(values).reshape(-1, INVARIANTS)

    @cached_property
    def squared_invariants(self) -> np.ndarray:
        return np.einsum("ni,ni->n", self.invariants, self.invariants)

    @cached_property
    def radii(self) -> np.ndarray:
        """Each shape's root-mean-square radius in mm."""
        return np.from_dlpack(self.geometry_store.metadata["radius"].combine_chunks())

    @cached_property
    def sizes(self) -> np.ndarray:
        """The millimetres in one unit of each shape's frame, or each graph's number of nodes."""
        return np.from_dlpack(self.geometry_store.metadata["size"].combine_chunks())

    def _query(self, shape: Shape | int, units: str | None) -> Query:
        if isinstance(shape, int | np.integer):
            if not 0 <= shape < len(self):
                raise UserError(f"The run has no row {shape}.")
            return Query.of_row(self, int(shape))
        if isinstance(shape, str | os.PathLike) and not os.path.isfile(shape):
            if (row := self.row_of(os.fspath(shape))) is not None:
                return Query.of_row(self, row)
            from pipeline.formats.readers import is_graph_of_set

            if not (Location.of(shape).info().is_file or is_graph_of_set(Location.of(shape))):
                raise self._unknown(os.fspath(shape))
        settings = self.run.preprocessing
        settings = PrepareSettings.checked(settings.model_dump() | {"units": units or settings.units})
        geometry = geometry_of(shape, settings, meanwhile=lambda: self.run.model)
        return Query.of_geometry(self, geometry, settings)

    def _unknown(self, name: str) -> UserError:
        if os.path.isdir(name):
            return UserError(f"{name} is a folder: name the files in it, as in {os.path.join(name, '*')}.")
        ids = (id for id in self.run.table["id"].to_pylist() if name in id)
        hint = f" Did you mean {like}?" if (like := min(ids, key=len, default=None)) else ""
        return UserError(f"{name} is neither a file nor the id of a shape in {self.run.location}.{hint}")
