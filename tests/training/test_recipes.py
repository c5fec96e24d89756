import torch

from pipeline.clustering.messages import PseudoLabels
from tests.training.test_loop import ROWS, trainer


def adopt(recipe, labels, centroids):
    recipe.adopt(PseudoLabels([labels.numpy()], [centroids.numpy()], {}, "cpu"), torch.tensor(ROWS), None)


def test_both_views_of_a_shape_learn_its_own_label(parts_dataset):
    recipe, positions = trainer(parts_dataset, contrast_weight=0, temperature=0.25).recipe, torch.arange(4)
    recipe._head_of_views = lambda shapes: torch.eye(128)[shapes]

    adopt(recipe, torch.tensor(ROWS) % 4, torch.eye(128)[:4])
    right = recipe(positions)
    adopt(recipe, (torch.tensor(ROWS) + 1) % 4, torch.eye(128)[:4])

    assert right < 0.1 and recipe(positions) > 4


def test_an_epoch_describes_again_only_the_shapes_that_it_did_not_draw(parts_dataset):
    recipe = trainer(parts_dataset).recipe
    before = recipe.describe().clone()
    adopt(recipe, torch.tensor(ROWS) % 4, torch.eye(128)[:4])
    recipe(torch.arange(31))  # The other 64 are two whole batches.
    drawn = recipe.bank[:31].clone()
    after = recipe.describe()

    assert torch.equal(after[:31], drawn)
    assert (after != before).any(1).all()
