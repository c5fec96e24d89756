import torch

from pipeline.models.encoders.crops import crop_in_space


def test_a_crop_is_a_ball_holding_between_the_least_share_and_everything():
    torch.manual_seed(0)
    line = torch.zeros(200, 1000, 3)
    line[:, :, 0] = torch.rand(200, 1000)
    kept = line[:, :, 0].gather(1, crop_in_space(line, 100, least_share=0.3))
    lengths = kept.amax(1) - kept.amin(1)

    assert 0.15 < lengths.min() < 0.35
    assert lengths.max() > 0.95
    assert kept.sort(1).values.diff(dim=1).max() < 0.15  # No hole inside a crop.
    assert all(len(view.unique()) > 90 for view in kept)
