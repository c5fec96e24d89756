import copy

import torch
from torch import nn

from pipeline.training.optimizer import Optimizer, orthogonalised

WEIGHT_DECAY = 0.05


def test_orthogonalising_keeps_directions_and_evens_out_their_sizes():
    torch.manual_seed(0)
    matrix = torch.randn(100, 40) * torch.logspace(0, -1, 40)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    in_its_basis = left.T @ orthogonalised(torch.stack([matrix, 100 * matrix.flip(0)]))[0] @ right.T

    torch.testing.assert_close(in_its_basis, torch.eye(40), atol=0.35, rtol=0)
    assert (in_its_basis - in_its_basis.diag().diag()).abs().max() < 1e-3


def test_it_takes_the_steps_of_torchs_muon_and_adamw():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(40, 64, bias=False), nn.Linear(64, 50))
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    optimizer = Optimizer(ours, ours[0], WEIGHT_DECAY)
    references = [
        torch.optim.Muon(theirs[0].parameters(), 0.01, WEIGHT_DECAY, 0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[1].parameters(), 0.01, weight_decay=WEIGHT_DECAY),
    ]
    for _ in range(3):
        for mine, other in zip(ours.parameters(), theirs.parameters()):
            other.grad = torch.randn_like(other)
            mine.grad = other.grad.clone()
        optimizer.step(0.01)
        for reference in references:
            reference.step()

    torch.testing.assert_close(ours[1].state_dict(), theirs[1].state_dict())
    assert (ours[0].weight - theirs[0].weight).norm() < 0.05 * (theirs[0].weight - start[0].weight).norm()
