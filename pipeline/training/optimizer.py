"""Muon for the encoder's hidden layers, which learn in fewer steps with it, and AdamW for the rest."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

WEIGHT_DECAY = 0.05
MOMENTUM = 0.9
# The first layer has too few inputs for an orthogonal update to make sense.
NARROWEST_MATRIX = 32
# Of the quintic that pushes every singular value towards one (Jordan et al. 2024).
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Optimizer:
    """Not torch's own Muon, which computes in bf16 even where the CPU has to emulate it."""

    def __init__(self, module: nn.Module, encoder: nn.Module) -> None:
        hidden = {id(p) for p in encoder.parameters() if p.ndim == 2 and min(p.shape) >= NARROWEST_MATRIX}
        self._module = module
        self._matrices = {name: p for name, p in module.named_parameters() if id(p) in hidden}
        self._others = {name: p for name, p in module.named_parameters() if id(p) not in hidden}
        self.state = {f"{name}:mean": torch.zeros_like(p) for name, p in module.named_parameters()}
        for name, parameter in self._others.items():
            self.state |= {
                f"{name}:square": torch.zeros_like(parameter),
                f"{name}:steps": parameter.new_zeros(()),
            }

    def forget(self, prefix: str) -> None:
        """Start afresh with the parameters whose names begin so."""
        for name, value in self.state.items():
            if name.startswith(prefix):
                value.zero_()

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        means, squares, steps = (
            [self.state[f"{name}:{kind}"] for name in self._others] for kind in ("mean", "square", "steps")
        )
        parameters: list[Tensor] = list(self._others.values())
        gradients = [_gradient(parameter) for parameter in parameters]
        adamw(
            *(parameters, gradients, means, squares, [], steps),
            lr=learning_rate,
            weight_decay=WEIGHT_DECAY,
            beta1=MOMENTUM,
            beta2=0.999,
            eps=1e-8,
            fused=True,
            amsgrad=False,
            maximize=False,
        )
        for name, matrix in self._matrices.items():
            mean = self.state[f"{name}:mean"].lerp_(_gradient(matrix), 1 - MOMENTUM)
            direction = orthogonalised(_gradient(matrix).lerp(mean, MOMENTUM))
            # Scaled to the size of a usual AdamW step, so that one learning rate serves both.
            matrix.mul_(1 - learning_rate * WEIGHT_DECAY)
            matrix.sub_(direction * (0.2 * learning_rate * max(matrix.shape) ** 0.5))
        self._module.zero_grad()


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near one."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


def _gradient(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad
