"""A run's shapes, those added later too, and what can be asked of them."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pyarrow as pa

from pipeline.config import PrepareSettings
from pipeline.datasets.progress import Progress, no_progress
from pipeline.errors import UserError
from pipeline.formats.inputs import Shape, as_list, geometry_of
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.sampling import unit_mm
from pipeline.geometry.types import Geometry
from pipeline.retrieval import grouping, saving
from pipeline.retrieval.arrays import positions, to_arrow, to_numpy
from pipeline.retrieval.attributes import Attributes
from pipeline.retrieval.boxes import Boxes
from pipeline.retrieval.classifying.classification import Classification, Labels, labels_by_row
from pipeline.retrieval.duplicates import Pair
from pipeline.retrieval.exports import duplicates_csv, groups_csv
from pipeline.retrieval.facts import Facts, Record
from pipeline.retrieval.geometry_store import GeometryStore
from pipeline.retrieval.graphs import GraphMatcher
from pipeline.retrieval.index import Index
from pipeline.retrieval.linking import Rules
from pipeline.retrieval.partial import refuse_with_partial
from pipeline.retrieval.query import Query
from pipeline.retrieval.saved_groups import SavedGroups, write_groups
from pipeline.retrieval.saved_pairs import Options, SavedPairs, read_pairs, write_pairs
from pipeline.retrieval.search import Match, Matcher, Result
from pipeline.retrieval.shapes import ShapeMatcher
from pipeline.runs import layout
from pipeline.runs.metrics_file import has_earlier_scores
from pipeline.runs.run import Run
from pipeline.storage import Location

if TYPE_CHECKING:
    from pipeline.retrieval.partial.contained import Containment
    from pipeline.retrieval.partial.results import PartialResult
    from pipeline.retrieval.partial.searcher import PartialSearcher

Conditions = str | Sequence[str]


class UnknownShape(UserError):
    """No shape of the run has this id."""


def edition_of(run: Location, version: int) -> str:
    """Returns a short text that changes with the run's shapes, attributes, groups and duplicates."""
    state = layout.state_folder(run, version)
    files = [file.info() for file in (run / layout.ATTRIBUTES, state / layout.GROUPS, state / layout.PAIRS)]
    return f"{version}-{zlib.crc32(repr([(file.size, file.mtime_ns) for file in files]).encode()):08x}"


class Collection:
    """A run's shapes as they were when it was opened. Rows are those of its `descriptors.parquet` then."""

    def __init__(self, run: Run) -> None:
        self.run, self.geometry_store = run, GeometryStore(run)
        self.version, self.edition = run.version, edition_of(run.location, run.version)
        self._boxes = None if run.plan.domain == "graph" else Boxes(self.geometry_store)
        self._groups = SavedGroups(run)
        self.knowledge = Facts(self.geometry_store, self._boxes, self._groups)
        if run.version:  # Later changes delete this version's state.
            _ = self.geometry_store.metadata, self._groups.table

    @classmethod
    def open(cls, path: str | os.PathLike[str] | Location) -> Collection:
        return cls(Run.open(path))

    def __len__(self) -> int:
        return len(self.run.table)

    @overload
    def search(
        self,
        queries: Shape | Iterable[Shape | int],
        count: int = ...,
        *,
        same_size: bool = ...,
        rerank: bool = ...,
        partial: Literal[False] = ...,
        units: str | None = ...,
        where: Conditions = ...,
    ) -> list[Result]: ...

    @overload
    def search(
        self,
        queries: Shape | Iterable[Shape | int],
        count: int = ...,
        *,
        partial: Literal[True],
        units: str | None = ...,
        where: Conditions = ...,
    ) -> list[PartialResult]: ...

    def search(
        self,
        queries: Shape | Iterable[Shape | int],
        count: int = 10,
        *,
        same_size: bool = False,
        rerank: bool = False,
        partial: bool = False,
        units: str | None = None,
        where: Conditions = (),
    ) -> list[Result] | list[PartialResult]:
        """Gives a result for each file, mesh, array, id or row. A stored shape is not among its own matches.

        `units` is that of queries which state none, if it differs from the run's. With `partial`, the matches
        are the shapes that hold the query, as a body or as a piece of their surface.
        """
        if count < 1:
            raise UserError(f"Ask for at least one match, not {count}.")
        if partial:
            refuse_with_partial(same_size=same_size, rerank=rerank)
        results: list[Any] = []
        allowed = self.where(where)
        for number, shape in enumerate(as_list(queries)):
            name = os.fspath(shape) if isinstance(shape, str | os.PathLike) else f"query {number}"
            if partial:
                results.append(self.search_partial(name, self._row_or_geometry(shape, units), count, allowed))
            else:
                matches = self.matcher.find_matches(
                    self._query(shape, units), count, same_size, rerank, allowed
                )
                results.append(self.result(name, matches))
        return results

    def search_partial(
        self, name: str, query: Geometry | int, count: int, allowed: np.ndarray | None
    ) -> PartialResult:
        """Finds the `allowed` shapes that hold a row, or a shape whose `unit_mm` is known."""
        return self.partial.search(name, query, count, allowed, self.knowledge)

    def find_contained(
        self,
        tolerance: str = "auto",
        *,
        mirrored: bool = False,
        where: Conditions = (),
        progress: Progress = no_progress,
    ) -> list[Containment]:
        """Finds the shapes that are also bodies of other shapes, as `duplicates --partial` does."""
        return self.partial.contained(Tolerance.parse(tolerance), mirrored, self.where(where), progress)

    @cached_property
    def partial(self) -> PartialSearcher:
        from pipeline.retrieval.partial.searcher import PartialSearcher  # Imports SciPy.

        return PartialSearcher(self.geometry_store)

    def result(self, query: str, matches: Sequence[Match]) -> Result:
        """Gives each match the facts of its shape."""
        facts = self.facts([match.row for match in matches])
        return Result(query, [replace(match, **own) for match, own in zip(matches, facts)])

    def facts(self, rows: Sequence[int] | np.ndarray) -> list[Record]:
        """Returns each row's id, path, label, group, extents, attributes and stale."""
        return self.knowledge.of(rows)

    def extents(self, rows: np.ndarray) -> np.ndarray:
        """Returns (rows, 3) dimensions in mm, longest first. They are NaN for graphs and lost shapes."""
        return self.knowledge.extents(rows)

    @property
    def attributes(self) -> Attributes:
        return self.knowledge.attributes

    def where(self, conditions: Conditions) -> np.ndarray | None:
        """Marks the rows that meet every condition, such as "length<40". Without any it gives None."""
        return self.knowledge.where(conditions)

    def rows_where(self, conditions: Conditions) -> np.ndarray:
        allowed = self.where(conditions)
        return np.arange(len(self)) if allowed is None else np.flatnonzero(allowed)

    def find_duplicates(
        self,
        tolerance: str = "auto",
        *,
        mirrored: bool = False,
        scaled: bool = False,
        where: Conditions = (),
        progress: Progress = no_progress,
    ) -> list[Pair]:
        """Finds copies within a distance ("0.05mm"), a share of each part's length ("0.5%"), or "auto"."""
        rules, rows = Rules(Tolerance.parse(tolerance), mirrored, scaled), self.rows_where(where)
        return self.matcher.find_pairs(rules, rows, progress) if len(rows) else []

    def save_duplicates(self, pairs: list[Pair], options: Options) -> None:
        """Makes these the run's duplicates, and writes `duplicates.csv`."""
        content = duplicates_csv(self.knowledge, pairs)
        saving.save(self.run, layout.DUPLICATES_CSV, content, lambda: write_pairs(self.run, pairs, options))
        self.saved_pairs = SavedPairs(pairs, options)

    def duplicates(self) -> list[Pair] | None:
        """Returns what `shapecluster duplicates` last found, which every later change has kept up to date."""
        return self.saved_pairs.pairs if self.saved_pairs else None

    @property
    def duplicate_options(self) -> Options | None:
        return self.saved_pairs.options if self.saved_pairs else None

    @cached_property
    def saved_pairs(self) -> SavedPairs | None:
        return read_pairs(self.run)

    def groups(
        self, count: int | None = None, subgroups: int | None = None, *, where: Conditions = ()
    ) -> pa.Table:
        """Groups the shapes, as in `groups.csv`. Without a `count`, the groups are those of training.

        With `where` and no `count`, the shapes that it chooses keep the groups that they are in.
        """
        rows = self.rows_where(where)
        if len(rows) == 0:
            raise UserError("No shape meets the conditions, so there is nothing to group.")
        descriptors = self.descriptors[rows] if where else self.descriptors
        kept = None
        if where and count is None:
            kept = self.group_numbers[rows]
        elif count is None and not has_earlier_scores(self.run.metrics):  # 0.3.0 did not choose its groups.
            kept = to_numpy(self.run.table["cluster"])
        return self.labelled_groups(grouping.group(descriptors, count, subgroups, kept), rows)

    def classify(self, labels: Labels) -> pa.Table:
        """Classifies every shape, as in `classes.csv`. `labels` maps ids to classes, or is a CSV file."""
        return pa.table(self._classification(labels).columns(self.run.table["id"].to_pylist()))

    def suggest_labels(self, count: int, labels: Labels | None = None) -> list[str]:
        """Returns the ids of the shapes that are most worth labelling, beside any that have `labels`."""
        return self.run.table["id"].take(self._classification(labels or {}).suggestions(count)).to_pylist()

    def _classification(self, labels: Labels) -> Classification:
        return Classification(self.descriptors, labels_by_row(labels, self.run.table["id"].to_pylist())[0])

    def labelled_groups(self, groups: pa.Table, rows: np.ndarray) -> pa.Table:
        """Gives a table of groups the columns `id` and `row`."""
        return groups.add_column(0, "id", self.run.table["id"].take(rows)).append_column("row", [rows])

    def save_groups(self, groups: pa.Table) -> None:
        """Makes this table from `groups` the run's groups, and writes `groups.csv`."""
        if not np.array_equal(groups["row"], np.arange(len(self))):
            raise UserError("The run's groups must list all its shapes, in the order of their rows.")
        state, content = groups.drop_columns(["id", "row"]), groups_csv(self.knowledge, groups)
        saving.save(self.run, layout.GROUPS_CSV, content, lambda: write_groups(self.run, state))
        self._groups.table = state
        self.knowledge = Facts(self.geometry_store, self._boxes, self._groups)

    def exports(self) -> dict[str, Callable[[], bytes]]:
        """Returns what makes each CSV file that shows the run's saved groups and duplicates."""
        exports, state = {}, layout.state_folder(self.run.location, self.version)
        # Release 0.3.0 saved each list as its CSV file alone, which is then left as it is.
        if (state / layout.GROUPS).exists():
            exports[layout.GROUPS_CSV] = lambda: groups_csv(
                self.knowledge, self.labelled_groups(self.saved_group_table, np.arange(len(self)))
            )
        if (state / layout.PAIRS).exists():
            exports[layout.DUPLICATES_CSV] = lambda: duplicates_csv(self.knowledge, self.duplicates() or [])
        return exports

    def saved_groups(self) -> np.ndarray | None:
        """Returns each row's group as `shapecluster groups` last made them, if it has run."""
        return None if self.saved_group_table is None else self.group_numbers

    @property
    def saved_group_table(self) -> pa.Table | None:
        return self._groups.table

    @property
    def group_numbers(self) -> np.ndarray:
        """Each row's group as users see it: from `shapecluster groups`, or else from training."""
        return self._groups.numbers

    @property
    def sources(self) -> list[str]:
        """The folders, archives and files that the shapes were read from."""
        return [source for source in self.geometry_store.metadata["source"].unique().to_pylist() if source]

    def rejected(self) -> list[tuple[str, str]]:
        """Lists the sources' files that could not be read when they were last looked at, with the reasons."""
        from pipeline.retrieval.sources import Sources  # Imports the readers.

        return Sources.of(self.geometry_store).rejected()

    @cached_property
    def table(self) -> pa.Table:
        """id, cluster and label; size and centre, by which mm = unit frame * size + centre; and three more.

        `key` stays with a shape through renames and revisions. `hash` is that of its content. `stale` says
        why its file no longer reads, if it does not.
        """
        table = self.run.table.select(["id", "cluster", "label"])
        for name in ("size", "centre", "key", "hash", "stale"):
            table = table.append_column(name, self.geometry_store.metadata[name])
        return table

    @property
    def descriptors(self) -> np.ndarray:
        return self.run.descriptors

    @cached_property
    def keys(self) -> np.ndarray:
        return to_numpy(self.geometry_store.metadata["key"])

    def rows_of_keys(self, keys: Sequence[int] | np.ndarray) -> np.ndarray:
        """Returns the row of each key, or -1 if its shape is gone."""
        return positions(to_arrow(np.asarray(keys, np.int64)), self.geometry_store.metadata["key"])

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`: the settings in effect, the scores and each epoch's figures."""
        return self.run.metrics

    @cached_property
    def matcher(self) -> Matcher[Any]:
        """The way of searching and of finding duplicates that suits the run's modality."""
        if self._boxes is None:
            return GraphMatcher(self.index, self.geometry_store)
        return ShapeMatcher(self.index, self.geometry_store, self._boxes)

    def row_of(self, id: str) -> int | None:
        return self._rows.get(id)

    def require_row(self, id: str) -> int:
        if (row := self.row_of(id)) is None:
            raise UnknownShape(f"The run has no shape with the id {id!r}.{self._hint(id)}")
        return row

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.run.table["id"].to_pylist())}

    def surface(self, row: int) -> Geometry:
        """Reads a shape in the unit frame. The sampled cloud stands in if no surface is stored."""
        return next(self.geometry_store.surfaces([row]))

    def cloud(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Reads the (samples, 3) points and their normals, in the unit frame."""
        cloud = next(self.geometry_store.clouds([row]))
        assert cloud.normals is not None
        return cloud.vertices, cloud.normals

    def build_index(self, progress: Progress = no_progress) -> None:
        """Works out and stores now what the first search would have to."""
        _ = self.geometry_store.metadata
        if self._boxes:
            self._boxes.extents(np.arange(len(self)), progress)
        self.index.build()
        self.partial.update_index(progress)

    @cached_property
    def index(self) -> Index:
        return Index(self.descriptors, self.run.location / layout.INDEX, self.keys)

    def _query(self, shape: Shape | int, units: str | None) -> Query:
        found = self._row_or_geometry(shape, units, meanwhile=lambda: self.run.model)
        if isinstance(found, int):
            return self.matcher.query_of_row(found)
        return self.matcher.query_of_geometry(found, self.run.preprocessing)

    def _row_or_geometry(
        self, shape: Shape | int, units: str | None, meanwhile: Callable[[], object] | None = None
    ) -> Geometry | int:
        if isinstance(shape, int | np.integer):
            if not 0 <= shape < len(self):
                raise UserError(f"The run has no row {shape}.")
            return int(shape)
        if isinstance(shape, str | os.PathLike) and not os.path.isfile(shape):
            if (row := self.row_of(os.fspath(shape))) is not None:
                return row
            from pipeline.formats.readers import is_graph_of_set

            if not (Location.of(shape).info().is_file or is_graph_of_set(Location.of(shape))):
                raise self._unknown(os.fspath(shape))
        settings = self.run.preprocessing
        settings = PrepareSettings.checked(settings.model_dump() | {"units": units or settings.units})
        geometry = geometry_of(shape, settings, meanwhile)
        return geometry if geometry.graph else replace(geometry, unit_mm=unit_mm(geometry, settings))

    def _unknown(self, name: str) -> UserError:
        if os.path.isdir(name):
            return UserError(f"{name} is a folder: name the files in it, as in {os.path.join(name, '*')}.")
        return UserError(
            f"{name} is neither a file nor the id of a shape in {self.run.location}.{self._hint(name)}"
        )

    def _hint(self, name: str) -> str:
        like = min((id for id in self._rows if name in id), key=len, default=None)
        return f" Did you mean {like}?" if like else ""
