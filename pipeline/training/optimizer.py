"""Muon for the encoder's hidden layers, which learn in fewer steps with it, and AdamW for the rest."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

MOMENTUM = 0.9
# The first layer has too few inputs for an orthogonal update to make sense.
NARROWEST_MATRIX = 32
# Of the quintic that pushes every singular value towards one (Jordan et al. 2024).
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Optimizer:
    """Implements Muon here, because torch's own computes in bf16 even where the CPU has to emulate it."""

    def __init__(self, module: nn.Module, encoder: nn.Module, weight_decay: float) -> None:
        hidden = {id(p) for p in encoder.parameters() if p.ndim == 2 and min(p.shape) >= NARROWEST_MATRIX}
        self._module, self._weight_decay = module, weight_decay
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self._matrices: dict[torch.Size, dict[str, Tensor]] = {}  # Equal shapes are multiplied as one stack.
        for name, parameter in trained.items():
            if id(parameter) in hidden:
                self._matrices.setdefault(parameter.shape, {})[name] = parameter
        self._others = {name: p for name, p in trained.items() if id(p) not in hidden}
        self.state = {f"{name}:mean": torch.zeros_like(p) for name, p in trained.items()}
        for name, parameter in self._others.items():
            self.state |= {
                f"{name}:square": torch.zeros_like(parameter),
                f"{name}:steps": parameter.new_zeros(()),
            }

    def forget(self, prefix: str) -> None:
        """Resets the state of the parameters whose names begin with `prefix`."""
        for name, value in self.state.items():
            if name.startswith(prefix):
                value.zero_()

    @torch.no_grad()
    def step(self, learning_rate: float | Tensor) -> None:
        """Applies the gradients, and then clears them."""
        means, squares, steps = (
            [self.state[f"{name}:{kind}"] for name in self._others] for kind in ("mean", "square", "steps")
        )
        parameters: list[Tensor] = list(self._others.values())
        gradients = [_gradient(parameter) for parameter in parameters]
        adamw(
            *(parameters, gradients, means, squares, [], steps),
            lr=learning_rate,
            weight_decay=self._weight_decay,
            beta1=MOMENTUM,
            beta2=0.999,
            eps=1e-8,
            fused=True,
            amsgrad=False,
            maximize=False,
        )
        decay = 1 - learning_rate * self._weight_decay
        for alike in self._matrices.values():
            gradients = [_gradient(matrix) for matrix in alike.values()]
            means = [self.state[f"{name}:mean"] for name in alike]
            torch._foreach_lerp_(means, gradients, 1 - MOMENTUM)
            directions = orthogonalised(torch.stack(torch._foreach_lerp(gradients, means, MOMENTUM)))
            # Scaled to the size of a usual AdamW step, so that one learning rate serves both.
            changes = directions * (learning_rate * (0.2 * max(directions.shape[1:]) ** 0.5))
            for matrix, change in zip(alike.values(), changes):
                matrix.mul_(decay).sub_(change)
        self._module.zero_grad()


def orthogonalised(matrices: Tensor) -> Tensor:
    """Brings the singular values of (matrices, m, n) near one, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


def _gradient(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad
