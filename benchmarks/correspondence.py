"""Time, memory and error of `match`, on FAUST's test shapes in several forms.

usage: python -m benchmarks.correspondence RUN FAUST [--pairs 4]

FAUST is the remeshed copy, with its `corres` folder. Each form is matched in a process of its own.
"""

import argparse
import multiprocessing
import resource
import time
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import pipeline
from pipeline.correspondence.ground_truth import geodesic_errors


def finer(mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    """About 50,000 vertices."""
    mesh = mesh.simplify_quadric_decimation(face_count=6250)
    return mesh.subdivide().subdivide()


FORMS = {
    "mesh": lambda mesh: mesh,
    "vertices alone": lambda mesh: np.asarray(mesh.vertices),
    "50,000 vertices": finer,
    "50,000 random points": lambda mesh: np.asarray(trimesh.sample.sample_surface(mesh, 50_000, seed=0)[0]),
}


def measure(run: str, faust: Path, form: str, pairs: int) -> str:
    model, random = pipeline.load_model(run), np.random.default_rng(0)
    seconds, errors, confidences = [], [], []
    for _ in range(pairs):
        names = [f"tr_reg_{number:03}" for number in 80 + random.choice(20, 2, replace=False)]
        a, b = (trimesh.load(faust / f"{name}.off", process=False) for name in names)
        for mesh in (a, b):
            mesh.vertices = Rotation.random(rng=random).apply(np.array(mesh.vertices))
        shapes, start = (FORMS[form](a), FORMS[form](b)), time.perf_counter()
        found = model.match(*shapes)
        seconds.append(time.perf_counter() - start)
        # The ground truth is of the original vertices, so the nearest points stand for them.
        of_a, of_b = (np.loadtxt(faust / f"corres/{name}.vts", int)[::5] - 1 for name in names)
        starts = cKDTree(found.shapes[0].vertices).query(a.vertices[of_a])[1]
        ends = cKDTree(b.vertices).query(found.shapes[1].vertices[found.vertices[starts]])[1]
        errors.append(100 * geodesic_errors(pipeline.Geometry(b.vertices, b.faces), of_b, ends[None]).mean())
        confidences.append(found.sure_share)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return (
        f"{form:22} {np.median(seconds):4.1f} s (slowest {max(seconds):.1f})  {peak:.2f} GB  "
        f"error {np.mean(errors):.2f} (worst pair {max(errors):.2f})  confident {np.mean(confidences):.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("faust", type=Path)
    parser.add_argument("--pairs", type=int, default=4)
    options = parser.parse_args()
    for form in FORMS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(measure, (options.run, options.faust, form, options.pairs)), flush=True)


if __name__ == "__main__":
    main()
