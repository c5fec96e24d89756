import numpy as np
from scipy.spatial.transform import Rotation

from pipeline.geometry.procrustes import orthogonal_procrustes

POINTS = np.random.default_rng(0).normal(size=(20, 3))
ROTATIONS = Rotation.random(4, random_state=0).as_matrix()


def test_a_stack_of_rotations_and_reflections_is_recovered():
    matrices = np.concatenate([ROTATIONS, -ROTATIONS])
    assert np.allclose(orthogonal_procrustes(POINTS.T @ POINTS @ matrices), matrices)


def test_the_handedness_is_kept_even_where_the_other_fits_better():
    flat = POINTS * [1, 1, 1e-6]
    assert np.allclose(
        orthogonal_procrustes(flat.T @ (flat * [1, 1, -1]) @ ROTATIONS, 1), ROTATIONS, atol=1e-4
    )
    assert np.isclose(np.linalg.det(orthogonal_procrustes(POINTS.T @ POINTS, -1)), -1)
