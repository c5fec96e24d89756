"""The first eigenpairs of the Laplace-Beltrami operator, on a surface scaled to unit area."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from pipeline.geometry.operators.support import Support

# Just below the spectrum, and small beside its first gap: 25 on a sphere, 0.1 on a wire 100 times its girth.
SHIFT = 0.01
# A sound surface needs a few. On a degenerate one ARPACK would go on for minutes.
MOST_RESTARTS = 50


@dataclass(frozen=True)
class Spectrum:
    support: Support
    area: float
    values: np.ndarray  # (pairs,), ascending from 0
    vectors: np.ndarray  # (vertices, pairs), of mean square 1

    def at(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the eigenvalues, and the eigenvectors, (points, pairs), and their gradients at `points`."""
        probe = self.support.probe(points)
        # In units of each pair's frequency, so that all fit half precision alike.
        gradients = probe.gradients(self.vectors) * np.sqrt(self.area / (1 + self.values))
        return {
            "values": self.values.astype(np.float32),
            "vectors": probe.values(self.vectors).astype(np.float16),
            "gradients": gradients.clip(-100, 100).astype(np.float16),
        }


def spectrum_of(support: Support, pairs: int) -> Spectrum:
    """Solves for the lowest `pairs` eigenpairs, by Lanczos iteration in shift-invert mode."""
    stiffness, mass = support.laplacian
    area, count = float(mass.sum()), len(support.vertices)
    scale = sparse.diags_array(np.sqrt(area / mass.diagonal()))
    # With the mass folded in, the problem is an ordinary symmetric one, which ARPACK solves in half the time.
    shifted = (scale @ stiffness @ scale + SHIFT * sparse.eye_array(count)).tocsc()
    if count <= 2 * pairs:
        values, vectors = np.linalg.eigh(shifted.toarray())
    else:
        factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        start = np.random.default_rng(0).standard_normal(count)
        inverse = LinearOperator(shifted.shape, factors.solve, dtype=float)
        inverses, vectors = eigsh(inverse, pairs, v0=start, maxiter=MOST_RESTARTS, tol=1e-5)
        values, vectors = 1 / inverses[::-1], vectors[:, ::-1]
    values, vectors = (values[:pairs] - SHIFT).clip(min=0), scale @ vectors[:, :pairs]
    lacking = pairs - len(values)  # In a cloud of very few points.
    return Spectrum(
        support, area, np.pad(values, (0, lacking), "edge"), np.pad(vectors, ((0, 0), (0, lacking)))
    )
