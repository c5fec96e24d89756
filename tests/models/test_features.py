import numpy as np
import torch

from pipeline.config import MethodSettings
from pipeline.models.features import features_of
from pipeline.models.model import Model


def test_known_rows_are_not_described_again_and_keep_their_places(parts_dataset):
    model, rows = Model(MethodSettings(points=32), parts_dataset.settings), np.array([2, 5, 7, 40])
    expected = features_of(model, parts_dataset, rows, {})
    expected[2] = 9

    torch.testing.assert_close(
        features_of(model, parts_dataset, rows, {7: expected[2], 8: expected[0]}), expected
    )
