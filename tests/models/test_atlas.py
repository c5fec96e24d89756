import pytest
import torch
import torch.nn.functional as F

from pipeline.config import MethodSettings
from pipeline.evaluation.metrics import retrieval_map
from pipeline.models.atlas import EMBEDDING, ENCODED, Atlas
from pipeline.models.readout import WIDTH
from pipeline.models.settings import Resolved

GRID_WIDTH = 3 * 6**3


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
    atlas = Atlas(Resolved.of(MethodSettings(atlas=len(grids), pose=pose)))
    atlas.fit(descriptors, grids)
    return atlas


def noisy(rows, noise):
    return F.normalize(rows + noise * F.normalize(torch.randn_like(rows), dim=1), dim=1)


def place_share(descriptors):
    return descriptors[:, -EMBEDDING:].square().sum(1)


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

    def copies(noise):
        return [noisy(F.normalize(rows, dim=1).repeat(30, 1), noise) for rows in shapes]

    landmarks = copies(0.02)
    atlas = fitted(*landmarks)

    assert (atlas(*copies(0.05)) * atlas(*landmarks)).sum(1).min() > 0.97


def test_the_outline_follows_the_grids_alone():
    descriptors, grids = chains(3, 20)[0]()
    descriptors = descriptors[torch.randperm(60)]
    outlines = F.normalize(
        fitted(descriptors, grids, "aligned")(descriptors, grids)[:, ENCODED:-EMBEDDING], dim=1
    )
    centred = F.normalize(grids - grids.mean(0), dim=1)

    torch.testing.assert_close(outlines @ outlines.T, centred @ centred.T, atol=0.02, rtol=0)


def test_a_shape_between_two_families_does_not_join_them():
    centres = F.normalize(torch.randn(2, GRID_WIDTH), dim=1)
    between = noisy(F.normalize(centres.sum(0), dim=0)[None], 0.8)
    grids = torch.cat([noisy(centres.repeat_interleave(40, 0), 0.3), between])
    embeddings = fitted(noisy(grids[:, :WIDTH], 0.1), grids, "aligned").places

    assert (embeddings[80:] @ embeddings[:80].T).abs().max() < 0.5


def test_a_crowd_does_not_draw_in_the_shapes_of_a_loose_family():
    crowd, loose = F.normalize(torch.randn(2, GRID_WIDTH), dim=1)
    loose = F.normalize(crowd + 0.6 * loose, dim=0)

    def draw():
        grids = torch.cat([noisy(crowd.repeat(40, 1), 0.05), noisy(loose.repeat(40, 1), 0.7)])
        return F.normalize(torch.randn(80, WIDTH), dim=1), grids

    embeddings = F.normalize(fitted(*draw(), "aligned")(*draw())[:, -EMBEDDING:], dim=1)

    assert (embeddings[40:] @ embeddings[:40].T).mean() < 0


def test_identical_landmarks_give_unit_descriptors():
    descriptors, grids = (F.normalize(torch.ones(32, width), dim=1) for width in (WIDTH, GRID_WIDTH))

    described = fitted(descriptors, grids)(descriptors, grids)

    torch.testing.assert_close(described @ described.T, torch.ones(32, 32), atol=1e-3, rtol=0)
    assert described.shape == (32, WIDTH)
