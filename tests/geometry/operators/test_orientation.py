import numpy as np
import trimesh

from pipeline.geometry.operators.orientation import outward_faces, outward_normals
from tests.creatures import creature


def test_faces_wound_at_random_end_up_outwards_on_closed_and_open_surfaces():
    mesh, random = creature(0)[0], np.random.default_rng(0)
    ball = trimesh.creation.icosphere(2).apply_translation([0, 0, -50])
    for vertices, faces in (
        (mesh.vertices, mesh.faces),
        (ball.vertices, ball.faces[ball.face_normals[:, 2] > 0]),
    ):
        mixed = np.where(random.random((len(faces), 1)) < 0.7, faces[:, ::-1], faces)
        found, true = (
            trimesh.Trimesh(vertices, each).face_normals for each in (outward_faces(vertices, mixed), faces)
        )
        np.testing.assert_allclose(found, true, atol=1e-9)


def test_normals_of_any_sign_end_up_outwards_even_where_they_face_the_centre():
    ring = trimesh.creation.torus(1, 0.2, 80, 16)
    signs = np.random.default_rng(0).choice([-1, 1], (len(ring.vertices), 1))
    np.testing.assert_allclose(
        outward_normals(ring.vertices, signs * ring.vertex_normals), ring.vertex_normals
    )
