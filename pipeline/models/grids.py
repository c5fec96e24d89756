"""Coarse voxel grids of posed shapes, and their similarity in the pose that fits best.

A canonical frame leaves the order and the signs of its axes open.
On a grid those 48 poses only renumber the cells, so all of them can be tried for every pair.
"""

from itertools import permutations

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.config import AtlasSettings, Pose

# The orders of the axes, and the flips, whose bits stand for x, y and z.
POSES: dict[Pose, tuple[list[tuple[int, ...]], list[int]]] = {
    "any": (list(permutations(range(3))), list(range(8))),
    "upright": ([(0, 1, 2), (1, 0, 2)], [0b000, 0b010, 0b100, 0b110]),
    "aligned": ([(0, 1, 2)], [0b000]),
}
PRODUCTS_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 26}


def grids_of(points: Tensor, normals: Tensor, settings: AtlasSettings) -> Tensor:
    """Returns a grid of unit length, (shapes, 3 x cells^3), for each cloud, (shapes, points, 3).

    Each cell holds the square root of the area in it that faces along each axis.
    """
    cells, stretch = settings.grid_cells, settings.grid_stretch
    rank, axes = 1 + int(settings.grid_outliers * points.shape[1]), points.mT.contiguous()
    high, low = (axes.topk(rank, largest=largest).values[..., -1:] for largest in (True, False))
    halves = (high - low) / 2 + 1e-3
    positions = (axes - (high + low) / 2) / (halves**stretch * halves.amax(1, keepdim=True) ** (1 - stretch))
    centres = torch.linspace(-1, 1, cells, device=points.device)[:, None] * (1 - 0.5 / cells)
    offsets = (positions[:, :, None] - centres) * ((cells - 1) / 2 / settings.grid_blur)
    x, y, z = (offsets.square_() / -2).clamp_(min=-20).exp_().unbind(1)  # Denormal numbers are slow.
    areas = _outer(normals.mT.square(), x) @ _outer(y, z).mT
    return F.normalize(areas.flatten(1).sqrt(), dim=1)


def best_similarity(grids: Tensor, others: Tensor, pose: Pose) -> Tensor:
    """Returns the dot products, (shapes, others), in the best pose that `pose` allows.

    `others` must come from `folded`.
    """
    (orders, signs), count = POSES[pose], others.shape[-1]
    cubes = _cubes(grids)
    permuted = torch.stack(
        [cubes[:, list(order)].permute(0, 1, *(2 + a for a in order)) for order in orders], 1
    )
    # A flip negates the parts that are odd along its axis, so one product serves all flips.
    flips = grids.new_tensor([[(-1) ** (flip & odd).bit_count() for odd in range(8)] for flip in signs])
    step = max(4, PRODUCTS_AT_ONCE[grids.device.type] // (8 * len(orders) * count))
    # Written in place: small results kept between the large products would fragment the heap by gigabytes.
    best = grids.new_empty(len(grids), count)
    for parts, output in zip(_by_parity(permuted).split(step, 1), best.split(step)):
        products = flips @ (parts.flatten(1, 2) @ others).flatten(1)
        torch.amax(products.amax(0).view(-1, len(orders), count), 1, out=output)
    return best


def folded(grids: Tensor) -> Tensor:
    """Arranges grids for `best_similarity`, as (8 parities, 3 x cells^3 / 8, shapes)."""
    return _by_parity(_cubes(grids)).mT.contiguous()


def _outer(first: Tensor, second: Tensor) -> Tensor:
    return (first[:, :, None] * second[:, None]).flatten(1, 2)


def _cubes(grids: Tensor) -> Tensor:
    cells = round((grids.shape[1] / 3) ** (1 / 3))
    return grids.reshape(-1, 3, cells, cells, cells)


def _by_parity(cubes: Tensor) -> Tensor:
    """Splits grids into their parts that are even or odd along each axis, (8, ..., 3 x cells^3 / 8).

    The change of basis is orthogonal, so it keeps dot products.
    """
    half = torch.eye(cubes.shape[-1] // 2).to(cubes) / 2**0.5
    fold = torch.stack([torch.cat([half, sign * half.flip(1)], 1) for sign in (1, -1)])
    return torch.einsum("...cxyz,pix,qjy,rkz->pqr...cijk", cubes, fold, fold, fold).flatten(0, 2).flatten(-4)
