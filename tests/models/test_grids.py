from functools import partial
from itertools import permutations, product

import pytest
import torch
import torch.nn.functional as F

from pipeline.config import AtlasSettings
from pipeline.models import grids
from pipeline.models.grids import best_similarity, folded

grids_of = partial(grids.grids_of, settings=AtlasSettings())
TURNS = [
    torch.eye(3)[list(order)] * torch.tensor(signs)
    for order in permutations(range(3))
    for signs in product((1.0, -1.0), repeat=3)
]
ALLOWED = {
    "any": TURNS,
    "upright": [turn for turn in TURNS if turn[2, 2] == 1],
    "aligned": [torch.eye(3)],
}


def lopsided(count, points=600):
    random = torch.Generator().manual_seed(0)
    powers = 1 + 3 * torch.rand(count, 1, 3, generator=random)
    places = torch.rand(count, points, 3, generator=random) ** powers * powers.roll(1, 2)
    return places, F.normalize(torch.randn(count, points, 3, generator=random) * powers, dim=2)


@pytest.mark.parametrize("pose", ALLOWED)
def test_the_best_similarity_is_that_of_turning_the_points_every_way(pose):
    points, normals = lopsided(9)
    others = grids_of(points[4:] @ TURNS[29], normals[4:] @ TURNS[29])
    by_hand = torch.stack([grids_of(points @ turn, normals @ turn) @ others.T for turn in ALLOWED[pose]])

    found = best_similarity(grids_of(points, normals), folded(others), pose)

    torch.testing.assert_close(found, by_hand.amax(0), atol=1e-5, rtol=0)
    assert (found[4:].diag().min() > 0.9999) == (pose == "any")


def test_a_grid_overlooks_the_side_of_normals_and_a_stray_point():
    points, normals = lopsided(4)
    strayed = points.clone()
    strayed[:, 0] = 30

    assert (grids_of(points, normals) * grids_of(strayed, -normals)).sum(1).min() > 0.99


def test_a_flat_shape_has_a_grid():
    points, normals = lopsided(2)

    torch.testing.assert_close(grids_of(points * torch.tensor([1, 1, 0]), normals).norm(dim=1), torch.ones(2))
