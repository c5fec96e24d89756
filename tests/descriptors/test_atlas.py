import pytest
import torch
import torch.nn.functional as F

from pipeline.descriptors.atlas import ENCODED, PLACE, Atlas
from pipeline.descriptors.grids import GRID_WIDTH
from pipeline.descriptors.readout import WIDTH
from pipeline.evaluation.metrics import retrieval_map


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def chains(families, members):
    """Each family is a ring, whose far side is no more like a shape than other families are."""
    axes = [torch.randn(families, 1, 2, width) for width in (WIDTH, GRID_WIDTH)]

    def draw():
        angles = 2 * torch.pi * torch.rand(families, members, 1, 1)
        around = torch.cat([angles.cos(), angles.sin()], 3)
        descriptors, grids = (F.normalize((around @ each).flatten(0, 2), dim=1) for each in axes)
        marks = F.normalize(torch.randn(families, WIDTH), dim=1).repeat_interleave(members, 0)
        return F.normalize(descriptors + 0.3 * marks, dim=1), F.normalize(grids + 0.05, dim=1)

    return draw, torch.arange(families).repeat_interleave(members).numpy()


def fitted(descriptors, grids, pose="any"):
    atlas = Atlas(len(grids), pose)
    atlas.fit(descriptors, grids)
    return atlas


def noisy(rows, noise):
    return F.normalize(rows + noise * F.normalize(torch.randn_like(rows), dim=1), dim=1)


def place_share(descriptors):
    return descriptors[:, -PLACE:].square().sum(1)


def test_new_shapes_at_two_ends_of_a_chain_come_together():
    draw, labels = chains(20, 20)
    atlas, (descriptors, grids) = fitted(*draw(), "aligned"), draw()

    assert retrieval_map(descriptors.numpy(), labels) < 0.6
    assert retrieval_map(atlas(descriptors, grids).numpy(), labels) > 0.75


def test_other_shapes_that_are_described_change_nothing():
    draw, _ = chains(6, 50)
    atlas, (descriptors, grids) = fitted(*draw()), draw()

    torch.testing.assert_close(
        atlas(descriptors[-1:], grids[-1:]), atlas(descriptors, grids)[-1:], atol=1e-3, rtol=0
    )


def test_a_stranger_gets_no_place_and_keeps_its_own_features():
    draw, _ = chains(3, 40)
    atlas, (descriptors, grids) = fitted(*draw()), chains(2, 5)[0]()
    described = atlas(descriptors, grids)

    assert place_share(atlas(*draw())).median() > 0.6
    assert place_share(described).max() < 0.01
    assert F.cosine_similarity(described[:, :ENCODED], descriptors[:, :ENCODED]).min() > 0.999


def test_one_more_sampling_of_a_much_copied_shape_joins_its_copies():
    shapes = torch.randn(4, WIDTH), torch.rand(4, GRID_WIDTH)

    def copies(count):
        return [noisy(F.normalize(rows, dim=1).repeat(count, 1), 0.04) for rows in shapes]

    landmarks = copies(30)
    atlas = fitted(*landmarks)

    assert (atlas(*copies(30)) * atlas(*landmarks)).sum(1).min() > 0.97


def test_identical_landmarks_give_unit_descriptors():
    descriptors, grids = (F.normalize(torch.ones(32, width), dim=1) for width in (WIDTH, GRID_WIDTH))

    described = fitted(descriptors, grids)(descriptors, grids)

    torch.testing.assert_close(described @ described.T, torch.ones(32, 32), atol=1e-3, rtol=0)
    assert described.shape == (32, WIDTH)
