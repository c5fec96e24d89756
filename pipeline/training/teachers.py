"""Teachers are descriptors that need no training. They shape the pseudo-labels, and no model keeps them."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.clustering.messages import Teaching
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import read_shapes
from pipeline.datasets.splits import evenly
from pipeline.geometry.operators import Shapes
from pipeline.models.encoders.clouds import Clouds
from pipeline.models.fixed_features import (
    DIRECTIONS,
    FITTED_SHAPES,
    Faces,
    FixedFeatures,
    Pictures,
    kernel_pca,
)
from pipeline.models.grids import best_similarity, folded, grids_of
from pipeline.models.settings import Resolved
from pipeline.training.process_group import ProcessGroup

BAG_POINTS, BAG_SHARPNESS = 384, 1.5


class Grids(FixedFeatures):
    """A shape's outline. Grids are compared in the pose that fits best, so this needs kernel PCA."""

    def __init__(self, settings: Resolved) -> None:
        self.width = 3 * settings.grid_cells**3
        super().__init__()
        self.settings = settings

    def features(self, shapes: Shapes) -> Tensor:
        clouds = Clouds.bare(shapes, self.settings)
        return grids_of(clouds.points, clouds.normals, self.settings)

    def forward(self, features: Tensor) -> Tensor:
        return F.normalize((self._similarity(features) - self.mean) @ self.basis)

    def fit(self, features: Tensor) -> None:
        self.landmarks = folded(features)
        similarity = self._similarity(features)
        self.mean = similarity.mean(0)
        self.basis = kernel_pca(similarity - self.mean, DIRECTIONS)[0]

    def _similarity(self, grids: Tensor) -> Tensor:
        return best_similarity(grids, self.landmarks, self.settings.pose)


class BagOfChannels(FixedFeatures):
    """How much of a shape is thin wall, bore, rim and so on. The words are random points of some shapes."""

    width = 256

    def __init__(self, settings: Resolved, shapes: Shapes) -> None:
        super().__init__()
        self.settings = settings
        points, same = self._channels(shapes).flatten(0, 1), torch.Generator().manual_seed(settings.seed)
        self.words = points[torch.randint(len(points), (self.width,), generator=same)]

    def features(self, shapes: Shapes) -> Tensor:
        weight, bias = 2 * BAG_SHARPNESS * self.words, -BAG_SHARPNESS * self.words.square().sum(1)
        parts = self._channels(shapes).split(4)  # The votes then stay in the cache.
        return torch.cat([F.linear(part, weight, bias).softmax(2).mean(1) for part in parts]).sqrt()

    def _channels(self, shapes: Shapes) -> Tensor:
        channels = Clouds.of(shapes, self.settings).first_points(BAG_POINTS).channels()
        # Where a point lies counts for more than what is measured there.
        channels[..., : Clouds.channel_count(self.settings.pose)] *= 2
        return channels


def teaching_of(
    settings: Resolved, dataset: Dataset, rows: np.ndarray, process_group: ProcessGroup
) -> Teaching | None:
    """Asks the teachers about the training `rows`. The main process gets all of their answers."""
    if not (teachers := process_group.broadcast_result(lambda: _fitted(settings, dataset, rows))):
        return None
    mine = [
        torch.cat([weight**0.5 * teacher(teacher.features(shapes)) for weight, teacher in teachers], 1).half()
        for shapes in _read(settings, dataset, rows[process_group.share(len(rows))])
    ]
    return Teaching(
        process_group.gather(torch.cat(mine), len(rows)),
        settings.atlas_neighbours,
        settings.atlas_hubness,
        settings.atlas_diffusion,
        settings.atlas_weight,
    )


def _fitted(settings: Resolved, dataset: Dataset, rows: np.ndarray) -> list[tuple[float, FixedFeatures]]:
    """Returns each teacher that knows anything of these shapes, after its weight."""
    if not settings.teacher_weights:
        return []
    parts = list(_read(settings, dataset, evenly(rows, FITTED_SHAPES)))
    some = Shapes.joined([part[::4] for part in parts])
    teachers = {
        "grid": Grids(settings),
        "bag": BagOfChannels(settings, some),
        "face": Faces(),
        "picture": Pictures(),
    }
    fitted = []
    for name, weight in settings.teacher_weights.items():
        if (features := torch.cat([teachers[name].features(part) for part in parts])).any():
            teachers[name].fit(features)
            fitted.append((weight, teachers[name]))
    return fitted


def _read(settings: Resolved, dataset: Dataset, rows: np.ndarray) -> Iterator[Shapes]:
    return (shapes for _, shapes in read_shapes(dataset, settings.training_operators, rows))
