"""Puts new shapes into a run. It replaces nothing and deletes nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.datasets.building import holds_no_shapes
from pipeline.errors import UserError
from pipeline.locking import sole_writer
from pipeline.retrieval.catalogue import UNKNOWN
from pipeline.retrieval.changing.planning import Plan, extended
from pipeline.retrieval.changing.reading import Labour
from pipeline.retrieval.changing.visit import Visit
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.recognising import recognised
from pipeline.retrieval.sources import is_within
from pipeline.runs.run import Run
from pipeline.storage import Location, PathLike

SHOWN = 5


@dataclass(frozen=True)
class Addition:
    ids: list[str]  # Of the shapes that are new, as the run knows them.
    renamed: dict[str, str]  # Of those whose path was taken by other content.
    known: int  # The shapes that the run had already.
    rejected: list[tuple[str, str]]
    total: int
    restored: int = 0  # The shapes that had lost their geometry, and have it again.
    outdated: int = 0  # The run's shapes from this source whose files have changed or are gone.


def add(
    run: PathLike, source: PathLike, overrides: dict[str, Any] | None = None, labour: Labour | None = None
) -> Addition:
    """Adds a source's new shapes to a run, without training."""
    source = Location.of(source)
    with sole_writer(Run.open(run).location) as location:
        visit = Visit(Collection(Run(location)), source, overrides or {}, labour or Labour(), mirroring=False)
        if not visit.entries:
            raise holds_no_shapes(source)
        visit.read()
        if not visit.offered:
            visit.reading.folder.delete_folder()
            causes = [f"  {id!r}: {reason}" for id, reason in visit.reading.failures().items() if id]
            raise UserError("\n".join([f"{source} holds no usable shape.", *causes[:SHOWN]]))
        shapes = {shape.row: shape for own in visit.held.values() for shape in own}
        # The file of another source's shape says nothing about this one, unless that source has moved here.
        here = {visit.target.source.uri, visit.namesake and visit.namesake.uri}
        for uri in visit.held.keys() - here:
            shapes |= {shape.row: shape._replace(file=shape.id) for shape in visit.held[uri]}

        def planned() -> Plan:
            return extended(shapes.values(), visit.offered, visit.target.source.removed)

        plan, batch = visit.stored(planned(), planned)
        if batch and (unknown := [row for row, shape in shapes.items() if shape.hash.startswith(UNKNOWN)]):
            for row, content in recognised(visit.collection.run, np.array(unknown), batch).items():
                shapes[row] = shapes[row]._replace(hash=content)
            plan = planned()
        ids, collection = visit.ids(plan), visit.commit(plan, batch)
    own = [
        shape for shape in visit.held[visit.target.source.uri] if is_within(shape.file, visit.target.scope)
    ]
    return Addition(
        ids=list(ids.values()),
        renamed={file: id for file, id in ids.items() if id != file},
        known=len(plan.known),
        rejected=visit.reading.rejections(),
        total=len(collection),
        restored=len(plan.restored),
        outdated=sum(visit.offered.get(shape.file) != shapes[shape.row].hash for shape in own),
    )
