"""Farthest point sampling (Eldar et al. 1997), written in the operations that NumPy and torch share."""

from types import ModuleType
from typing import Any


def farthest_point_sampling(
    library: ModuleType, points: Any, count: int, distinct: bool = False, distances: Any = None
) -> Any:
    """Returns the indices, (shapes, count), of evenly spread points in centred clouds, (shapes, points, 3).

    `library` is `numpy` or `torch`, whichever the arrays belong to.
    The first point is the farthest from the origin, so the order of the input plays no part.
    Each later point is the farthest from all those before it.
    With `distinct`, no index is repeated even where points coincide.
    `distances`, (shapes, count, points), receives each chosen point's squared distances if it is given.
    """
    axes = library.stack([points[..., axis] for axis in range(3)], 1)  # Contiguous axes are quicker to sum.
    shapes, columns = library.arange(len(points), device=points.device), points[..., None]
    to_chosen, chosen = (axes * axes).sum(1), []
    offsets, to_newest = library.empty_like(axes), library.empty_like(to_chosen)
    x, y, z = offsets[:, 0], offsets[:, 1], offsets[:, 2]
    for number in range(count):
        chosen.append(newest := to_chosen.argmax(1))
        library.subtract(axes, columns[shapes, newest], out=offsets)
        offsets *= offsets
        to_newest = library.add(x, y, out=to_newest if distances is None else distances[:, number])
        to_newest += z
        library.minimum(to_chosen if number else to_newest, to_newest, out=to_chosen)
        if distinct:
            to_chosen[shapes, newest] = -1
    return library.stack(chosen, 1)
