import numpy as np
import pytest
import trimesh

import pipeline
from pipeline.correspondence.matching import Matchable, match
from pipeline.formats.inputs import geometry_of
from tests.creatures import creature, error

(A, MARKS_OF_A), (B, MARKS_OF_B) = creature(20), creature(21, 1100)
# A mirrored map has 0.2.
CLOSE = 0.025


@pytest.fixture(scope="module")
def prepared(matching_run):
    model = pipeline.load_model(matching_run).model
    return lambda shape: Matchable.of(model, geometry_of(shape, model.preprocessing))


@pytest.fixture(scope="module")
def b(prepared):
    return prepared(B)


def test_unseen_shapes_of_two_sizes_are_matched_left_to_left(prepared, b):
    found = match(prepared(A), b)
    assert error(B, found.vertices[MARKS_OF_A], MARKS_OF_B) < CLOSE
    assert found.sure_share > 0.9
    assert match(prepared(trimesh.creation.torus(1, 0.1)), b).sure_share < 0.5


def test_an_stl_file_wound_at_random_and_in_other_units_is_matched_corner_by_corner(prepared, b, tmp_path):
    faces = np.where(np.random.default_rng(0).random((len(A.faces), 1)) < 0.7, A.faces[:, ::-1], A.faces)
    trimesh.Trimesh(1000 * A.vertices + 5000, faces, process=False).export(tmp_path / "a.stl")
    soup, corners = prepared(tmp_path / "a.stl"), np.unique(faces, return_index=True)[1]
    there, back = match(soup, b), match(b, soup)

    assert there.vertices.tolist() == there.vertices[corners][faces.ravel()].tolist()
    assert error(B, there.vertices[corners[MARKS_OF_A]], MARKS_OF_B) < CLOSE
    assert error(A, faces.ravel()[back.vertices[MARKS_OF_B]], MARKS_OF_A) < CLOSE


def test_vertices_that_no_face_uses_keep_their_numbers_and_are_never_named(prepared, b):
    strays = np.r_[A.vertices[:50], [[np.nan, 0, 0], [1e30, 0, 0]]]
    a = prepared(pipeline.Geometry(np.r_[strays, A.vertices], A.faces + 52))
    there, back = match(a, b), match(b, a)

    assert not there.confidence[:52].any()
    assert error(B, there.vertices[52 + MARKS_OF_A], MARKS_OF_B) < CLOSE
    assert back.vertices.min() >= 52


def test_a_cloud_keeps_its_rows_even_those_that_are_not_numbers(prepared, b):
    cloud = prepared(
        np.r_[np.full((3, 3), np.nan), A.vertices, trimesh.sample.sample_surface(A, 4000, seed=0)[0]]
    )
    there, back = match(cloud, b), match(b, cloud)

    assert len(there.vertices) == len(there.confidence) == len(A.vertices) + 4003
    assert not there.confidence[:3].any()
    assert error(B, there.vertices[3 + MARKS_OF_A], MARKS_OF_B) < 1.5 * CLOSE
    landed = cloud.solved.geometry.vertices[back.vertices[MARKS_OF_B] - 3]
    assert np.linalg.norm(landed - A.vertices[MARKS_OF_A], axis=1).mean() < 1.5 * CLOSE * A.area**0.5
    assert len(back.colours()[0]) == len(B.vertices)


def test_a_model_of_whole_shapes_is_refused(trained_run):
    with pytest.raises(pipeline.UserError, match="recipe=correspondence"):
        pipeline.load_model(trained_run).match(A, B)
