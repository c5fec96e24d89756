"""Machined parts and assemblies of them, for the tests of partial search. Lengths are in mm."""

from functools import reduce
from operator import sub

import numpy as np

from benchmarks.planted import geometry_of
from pipeline.geometry.types import Geometry
from tests.geometry.registration.solids import box, rod


def screw(length=20, n=24):
    return geometry_of(rod(3, length, n).translate((0, 0, -length / 2)) + rod(5.5, 4, 6).translate((0, 0, 2)))


def flange(n=32, circle=22):
    """A disc from z = -4 to 4, with a bore and five bolt holes."""
    holes = [rod(3, 20, n // 2).translate((circle, 0, 0)).rotate((0, 0, 72 * hole)) for hole in range(5)]
    return reduce(sub, holes, rod(30, 8, n) - rod(10, 20, n))


def flanged_pipe(n=32, circle=22):
    return geometry_of(flange(n, circle) + (rod(14, 60, n) - rod(10, 99, n)).translate((0, 0, 32)))


def flanged_block(n=32):
    block = box(24, 24, 40).translate((0, 0, 22)) + box(50, 30, 12).translate((10, 0, 44))
    return geometry_of(flange(n) + block - rod(10, 60, n))


def bracket():
    """It differs from its mirror image."""
    plates = box(60, 30, 5) + box(5, 30, 40).translate((27.5, 0, 20))
    return geometry_of(
        plates - rod(4, 20, 24).translate((-15, 6, 0)) - box(20, 8, 8).translate((28, -12, 38))
    )


def shifted(shape, *offset):
    return Geometry(shape.vertices + offset, shape.faces)


def joined(*shapes):
    firsts = np.cumsum([0, *(len(shape.vertices) for shape in shapes)])
    faces = np.concatenate([shape.faces + first for shape, first in zip(shapes, firsts)])
    return Geometry(np.concatenate([shape.vertices for shape in shapes]), faces)


def soup(shape):
    """Each triangle with its own vertices, as in an STL file."""
    return Geometry(shape.vertices[shape.faces].reshape(-1, 3), np.arange(shape.faces.size).reshape(-1, 3))


def where(shape, keep):
    """The faces whose corners all meet a condition on x, y and z."""
    return Geometry(shape.vertices, shape.faces[keep(*shape.vertices.T)[shape.faces].all(axis=1)])
