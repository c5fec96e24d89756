"""The orthogonal Procrustes problem (Schönemann 1966), with the handedness constraint of Kabsch (1976)."""

import numpy as np


def orthogonal_procrustes(covariance: np.ndarray, handedness: int | None = None) -> np.ndarray:
    """Returns the orthogonal matrices `R` that bring the rows of `a @ R` nearest to those of `b`.

    `covariance` is `a.T @ b`, or a stack of such products, (..., m, n). The result has the same shape.
    For square matrices, `handedness` may fix the determinant: 1 for a rotation, and -1 for a reflection.
    """
    left, _, right = np.linalg.svd(covariance, full_matrices=False)
    if handedness is not None:
        # Reversing the direction of the smallest singular value costs the least.
        left[..., -1] *= handedness * np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right
