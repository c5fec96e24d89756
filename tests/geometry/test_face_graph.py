from collections import Counter

import numpy as np
import pytest
import trimesh

from pipeline.config import PrepareSettings
from pipeline.datasets.generated import randomly_posed
from pipeline.geometry.face_graph import CONCAVE, CONE, CONVEX, CYLINDER, FREE_FORM, PLANE, FaceGraph
from pipeline.geometry.face_words import bag_of_faces
from pipeline.geometry.operators import FACES, MEASURED, Shapes
from pipeline.geometry.sampling import sample
from pipeline.geometry.types import Geometry

# A bush with a flange, a chamfer and a bore, as radius and height.
BUSH = [(0.4, 0), (1.5, 0), (1.5, 0.4), (0.9, 0.4), (0.9, 1.6), (0.7, 1.8), (0.4, 1.8), (0.4, 0)]


def geometry(mesh):
    return Geometry(np.array(mesh.vertices), np.array(mesh.faces))


def turned(profile, sections=48):
    return geometry(trimesh.creation.revolve(np.array(profile), sections=sections))


def similarity(*shapes):
    bags = np.zeros((2, 4096))
    for bag, shape in zip(bags, shapes):
        words, weights = bag_of_faces(shape, 4096)
        bag[words] = weights
    return bags[0] @ bags[1] / np.linalg.norm(bags, axis=1).prod()


@pytest.mark.parametrize("winding", [1, -1])
def test_a_bushs_faces_and_edges_are_recovered(winding):
    bush = turned(BUSH)
    graph = FaceGraph.of(Geometry(bush.vertices, bush.faces[:, ::winding]))

    assert Counter(graph.surface.tolist()) == {PLANE: 3, CYLINDER: 3, CONE: 1}
    assert graph.area[graph.is_hollow] == pytest.approx([2 * np.pi * 0.4 * 1.8], rel=0.01)
    assert graph.is_closed[graph.surface == CYLINDER].all() and graph.genus == 1
    assert Counter(graph.convexity.tolist()) == {CONVEX: 12, CONCAVE: 2}


def test_a_smooth_shape_is_one_face():
    graph = FaceGraph.of(geometry(trimesh.creation.icosphere(3)))
    assert graph.surface.tolist() == [FREE_FORM] and len(graph.face) == 0


def test_the_words_outlast_pose_and_tessellation_but_not_a_lost_bore():
    fine = turned(BUSH, 131)
    soup = Geometry(fine.vertices[fine.faces.ravel()], np.arange(fine.faces.size).reshape(-1, 3))
    assert similarity(turned(BUSH), randomly_posed(soup, np.random.default_rng(0))) > 0.95
    assert similarity(turned(BUSH), turned([(0, 0), *BUSH[1:-2], (0, 1.8)])) < 0.85


@pytest.mark.parametrize(
    "shape",
    [
        Geometry(np.eye(3), np.array([[0, 1, 2]])),
        Geometry(np.array([[0, 0, 0], [1, 0, 0], [1, 1e-12, 0]]), np.array([[0, 1, 2]])),
        Geometry(1e9 * np.eye(3).repeat(3, 0) + np.tile(np.eye(3), (3, 1)), np.arange(9).reshape(3, 3)),
        Geometry(np.linspace(0, 1, 300)[:, None] * [1.0, 0, 0]),
        Geometry(np.eye(4, 3)),
    ],
    ids=["a triangle", "a sliver", "specks", "a line", "four points"],
)
def test_no_shape_is_too_degenerate_for_the_default_operators(shape):
    settings = PrepareSettings()
    (arrays,) = Shapes.of(shape, sample(shape, settings), settings, (MEASURED, FACES)).operators
    assert len(arrays["measured"]) == 768 and len(arrays["face_words"]) == len(arrays["face_weights"])
