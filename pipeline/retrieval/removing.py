"""Takes shapes out of a run. Their files are not touched."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from pipeline.datasets import ledger
from pipeline.errors import UserError
from pipeline.locking import sole_writer
from pipeline.retrieval.changing.committing import Edit, commit, settle
from pipeline.retrieval.changing.reading import Labour
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.sources import Source, Sources
from pipeline.runs.run import Run
from pipeline.storage import PathLike


def remove(run: PathLike, ids: str | Iterable[str], labour: Labour | None = None) -> int:
    """Removes these shapes, and returns how many are left. They stay out until they are added again."""
    with sole_writer(Run.open(run).location) as location:
        collection = Collection(Run(location))
        rows = sorted({collection.require_row(id) for id in ([ids] if isinstance(ids, str) else ids)})
        if len(rows) == len(collection):
            raise UserError("That would leave the run without shapes. Delete its folder instead.")
        if not rows:
            return len(collection)
        sources = Sources.of(collection.geometry_store)
        settle(collection, sources)
        sources = _keeping_out(collection, rows, sources)
        return len(commit(collection, Edit(deleted=rows), sources, None, labour or Labour()))


def _keeping_out(collection: Collection, rows: list[int], sources: Sources) -> Sources:
    catalogue = collection.geometry_store.metadata.select(["id", "source", "file", "hash"])
    shapes, removed = catalogue.take(rows).to_pylist(), defaultdict[str, dict[str, str]](dict)
    for shape in shapes:
        removed[shape["source"]][shape["file"]] = shape["hash"]
    # Another source may hold the same file, for which this shape stood.
    contents = {shape["id"]: shape["hash"] for shape in shapes}
    files = sources.files.select(["source", "id", "hash"])
    for file in files.filter(ledger.among(files["id"], contents)).to_pylist():
        if file["hash"] == contents[file["id"]]:
            removed[file["source"]][file["id"]] = file["hash"]
    by_uri = dict(sources.by_uri)
    for uri, own in removed.items():
        source = by_uri.get(uri) or Source(uri=uri, settings=collection.run.preprocessing)
        by_uri[uri] = source.model_copy(update={"removed": source.removed | own})
    return replace(sources, by_uri=by_uri)
