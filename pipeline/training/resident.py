"""A worker's share of the shapes, posed once and kept at hand."""

import tempfile

import numpy as np
import torch
from torch import Tensor

from pipeline.config import MethodSettings
from pipeline.encoders.batch import Batch, posed
from pipeline.shapes.dataset import Dataset

# A view keeps as little as a quarter of a shape, and should seldom have to repeat a point.
POINTS_PER_VIEW_POINT = 4
FEWEST_POINTS = 1024


def load_shapes(
    dataset: Dataset, rows: np.ndarray, settings: MethodSettings, view_points: int, device: torch.device
) -> Batch:
    """Ascending `rows` in half precision: on the GPU if they fit, else mapped from a temporary file."""
    count = min(dataset.settings.samples, max(FEWEST_POINTS, POINTS_PER_VIEW_POINT * view_points))
    shapes = Batch(*(_mapped(len(rows), count, 3) for _ in range(2)), *torch.empty(2, len(rows), 3))
    start = 0
    for part, points, normals in dataset.batches(rows):
        batch = posed(points, normals, settings.pose, settings.up).first_points(count)
        for whole, piece in zip(shapes.tensors, batch.tensors):
            whole[start : start + len(part)] = piece
        start += len(part)
    if device.type == "cuda" and 2 * shapes.points.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
        return shapes.to(device, torch.float16)
    return shapes


def _mapped(*shape: int) -> Tensor:
    with tempfile.TemporaryFile() as file:
        return torch.from_numpy(np.memmap(file, np.float16, "w+", shape=shape))
