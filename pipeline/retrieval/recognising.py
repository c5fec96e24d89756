"""Finds a run's shapes in a data set when their hashes are not known, because `index/` is gone."""

import numpy as np
import pyarrow.compute as pc

from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import OperatorCache, read_shapes
from pipeline.runs.run import Run

# Between descriptors. A shape's content seeds its points, so any change to a file moves it further.
ROUNDING = 2e-3


def recognised(run: Run, rows: np.ndarray, dataset: Dataset) -> dict[int, str]:
    """Returns the hash of each row that the data set holds under the same id and descriptor."""
    ids = run.table["id"].take(rows).combine_chunks()
    namesakes = dataset.subset(np.flatnonzero(pc.is_in(dataset.catalogue["id"], ids)))
    if len(namesakes) == 0 or dataset.settings.samples != run.preprocessing.samples:
        return {}
    if operators := run.model.operators:
        namesakes = OperatorCache(namesakes, operators).complete()
    own = rows[pc.index_in(namesakes.catalogue["id"], ids).to_numpy()]
    hashes, found = namesakes.catalogue["hash"].to_pylist(), dict[int, str]()
    for part, shapes in read_shapes(namesakes, operators):
        same = np.linalg.norm(run.model.describe(shapes) - run.descriptors[own[part]], axis=1) < ROUNDING
        found |= {int(own[row]): hashes[row] for row in part[same]}
    return found
