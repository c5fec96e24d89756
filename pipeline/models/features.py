"""A model's features of a data set's rows. The network is the cost of describing, so no row passes twice."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import read_shapes
from pipeline.models.model import Model

Known = Mapping[int, Tensor]  # By row: its `Features`, joined.


def features_in_parts(
    model: Model, dataset: Dataset, rows: np.ndarray, known: Known
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yields batches of rows with their joined features, the known ones first."""
    at_hand = np.isin(rows, list(known))
    if at_hand.any():
        yield rows[at_hand], torch.stack([known[row] for row in rows[at_hand].tolist()])
    for part, shapes in read_shapes(dataset, model.operators, rows[~at_hand]):
        yield part, torch.cat(model.features(shapes), 1)


def features_of(model: Model, dataset: Dataset, rows: np.ndarray, known: Known) -> Tensor:
    """Returns the joined features of ascending rows, as (rows, width)."""
    parts, features = zip(*features_in_parts(model, dataset, rows, known))
    return torch.cat(features)[np.argsort(np.concatenate(parts))]
