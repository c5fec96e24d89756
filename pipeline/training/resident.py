"""Loads a worker's share of the shapes once, and keeps it for all epochs."""

import numpy as np
import torch

from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import read_shapes
from pipeline.models.encoders.batch import Batch
from pipeline.models.model import Model

# A view keeps as little as a quarter of a shape, and should seldom have to repeat a point.
POINTS_PER_VIEW_POINT = 4
FEWEST_POINTS = 1024


def load_shapes(model: Model, dataset: Dataset, rows: np.ndarray, view_points: int) -> Batch:
    """Loads the ascending `rows` in half precision, onto the GPU if they fit or else into a mapped file."""
    points, kind = max(FEWEST_POINTS, POINTS_PER_VIEW_POINT * view_points), model.network.encoder.reads
    parts = read_shapes(dataset, model.operators, rows)
    shapes = kind.gathered(
        (kind.of(part, model.settings).first_points(points) for _, part in parts), len(rows)
    )
    size = sum(tensor.nbytes for tensor in shapes.tensors)
    if model.device.type == "cuda" and size < torch.cuda.mem_get_info(model.device)[0] / 2:
        return shapes.map(lambda tensor: tensor.to(model.device))
    return shapes
