"""How far a collection has moved away from what its model was trained on."""

import numpy as np

from pipeline.datasets.splits import evenly
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.index import highest

WORTH_TRAINING = 0.2
SAMPLE, MOST_TRAINED = 500, 20_000
UNUSUAL = 0.25  # This share of the training shapes lies farther from its nearest than the limit.
COPY = 0.999  # A descriptor this near is that of a copy, which says nothing about the usual distance.


def unfamiliar_share(collection: Collection) -> float:
    """Estimates the share of the shapes that are of kinds that training never saw.

    Later shapes of a familiar kind lie as near to the training shapes as those do to one another. So the
    estimate is how much more often than those they lie unusually far.
    """
    is_later = collection.keys >= collection.run.metrics["shapes"]
    later, trained = np.flatnonzero(is_later), evenly(np.flatnonzero(~is_later), MOST_TRAINED)
    if len(later) == 0 or len(trained) < 2:
        return len(later) / len(collection)
    descriptors = collection.descriptors
    references = descriptors[trained]
    among_trained = descriptors[evenly(trained, SAMPLE)] @ references.T
    limit = np.quantile(np.where(among_trained < COPY, among_trained, -1).max(axis=1), UNUSUAL)
    nearest = highest(descriptors[evenly(later, SAMPLE)] @ references.T, 1)[1]
    excess = max(float(np.mean(nearest < limit)) - UNUSUAL, 0) / (1 - UNUSUAL)
    return round(excess * len(later) / len(collection), 3)
