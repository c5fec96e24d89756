import numpy as np
import pytest

from pipeline.geometry.isomorphism import Colouring, is_same
from tests.graph_files import renumbered, ring, shape_of, star, tree


@pytest.mark.parametrize(
    "pairs", [ring(40), star(3000), tree(500, 0), [*ring(3), (3, 4), (4, 5), (5, 6), (6, 3)]]
)
def test_a_renumbered_graph_is_the_same(pairs):
    graph, copy = shape_of(pairs).graph, shape_of(renumbered(pairs)).graph

    assert Colouring(graph).signature == Colouring(copy).signature
    assert is_same(graph, copy)


def test_graphs_that_colours_cannot_tell_apart_are_still_different():
    hexagon, triangles = shape_of(ring(6)).graph, shape_of([*ring(3), (3, 4), (4, 5), (5, 3)]).graph

    assert Colouring(hexagon).signature == Colouring(triangles).signature
    assert not is_same(hexagon, triangles)


@pytest.mark.parametrize("marks", ["labels", "weights"])
def test_labels_and_weights_count_by_where_they_are(marks):
    first, turned, other = (
        shape_of(ring(4), **{marks: np.array(values)}).graph
        for values in ([1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 1, 0])
    )

    assert is_same(first, turned)
    assert not is_same(first, other)
