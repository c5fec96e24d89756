"""Heat on a surface of unit area, from its Laplace-Beltrami eigenpairs."""

import math

import torch
from torch import Tensor

SIGNATURES = 16
SHORTEST_TIME, LONGEST_TIME = 0.004, 0.5
# For each unit of `stretch`: bending stretches a skin, but far less than a family's rigid parts differ.
VALUE_NOISE = 0.1


def heat_signatures(values: Tensor, vectors: Tensor) -> Tensor:
    """Returns the logarithm of the heat kernel signature (Sun et al. 2009), (shapes, points, times).

    `values` is (shapes, pairs), and `vectors` is (shapes, points, pairs).
    """
    exponents = math.log10(SHORTEST_TIME), math.log10(LONGEST_TIME)
    times = torch.logspace(*exponents, SIGNATURES, device=values.device).to(values.dtype)
    with torch.autocast(times.device.type, enabled=False):
        return (vectors.square() @ decay(values[..., None] * times) + 1e-3).log()


def decay(exponents: Tensor) -> Tensor:
    return (-exponents.clamp(max=25)).exp()  # Denormal numbers are slow.


def stretched(values: Tensor, stretch: float) -> Tensor:
    """Perturbs the eigenvalues at random, as stretching the surface would."""
    return values * (VALUE_NOISE * stretch * torch.randn_like(values)).exp()
