"""Attaches a file of attributes to a run."""

from pipeline.locking import sole_writer
from pipeline.retrieval import saving
from pipeline.retrieval.attributes import Attachment
from pipeline.retrieval.collection import Collection
from pipeline.runs.run import Run
from pipeline.storage import Location, PathLike


def attach_attributes(run: PathLike, file: PathLike, *, replace: bool = False) -> Attachment:
    """Attaches the columns of a CSV file, whose first column names the shapes.

    The values of other shapes and of other columns stay, unless `replace` is set.
    """
    with sole_writer(Run.open(run).location) as location:
        opened = Run(location)
        attachment = Collection(opened).attributes.attach(Location.of(file), replace)
        for name in saving.FILTERED:
            (location / name).delete()
        for name, export in Collection(opened).exports().items():
            (location / name).write_bytes(export())
    return attachment
