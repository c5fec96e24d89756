import numpy as np
import torch

from pipeline.geometry.farthest_points import farthest_point_sampling


def test_numpy_and_torch_choose_the_same_points():
    points = np.random.default_rng(0).normal(size=(3, 200, 3))
    chosen = farthest_point_sampling(np, points, 20)
    assert chosen.tolist() == farthest_point_sampling(torch, torch.from_numpy(points), 20).tolist()


def test_points_that_coincide_come_last_and_once_each():
    points = np.array([[[0, 0, 0], [3, 0, 0], [3, 0, 0], [-1, 0, 0]]], float)
    assert farthest_point_sampling(np, points, 4, distinct=True).tolist() == [[1, 3, 0, 2]]
