import os
import time

import numpy as np
import pytest
import trimesh

from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import OperatorCache, read_shapes
from pipeline.formats.readers import read_file
from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.operators import SPECTRUM, Operator, Shapes
from pipeline.geometry.operators.solving import solve_apart
from pipeline.geometry.sampling import sample
from pipeline.geometry.types import Geometry
from tests.tubes import PROFILES, solved, tube


def write(folder, name, profile):
    folder.mkdir(exist_ok=True)
    trimesh.Trimesh(tube(profile).vertices, tube(profile).faces).export(folder / name)


def prepared(folder):
    build_dataset(folder / "source", folder / "dataset", Settings())
    return Dataset.open(folder / "dataset")


def test_each_content_is_solved_once_and_reads_as_a_query_would(tmp_path):
    for name, profile in zip(("a.ply", "b.stl", "copy of a.ply"), (PROFILES[0], PROFILES[1], PROFILES[0])):
        write(tmp_path / "source", name, profile)
    dataset = prepared(tmp_path)
    assert OperatorCache(dataset, (SPECTRUM,)).lacking().tolist() == [0, 1]
    OperatorCache(dataset, (SPECTRUM,)).complete()
    assert prepared(tmp_path).fingerprint == dataset.fingerprint

    write(tmp_path / "source", "added.ply", PROFILES[2])
    dataset = prepared(tmp_path)
    assert OperatorCache(dataset, (SPECTRUM,)).lacking().tolist() == [1]
    stored = [arrays for _, shapes in read_shapes(dataset, (SPECTRUM,)) for arrays in shapes.operators]
    for id, arrays in zip(dataset.catalogue["id"].to_pylist(), stored, strict=True):
        (query,) = solved(read_file(tmp_path / "source" / id, Settings()), SPECTRUM).operators
        np.testing.assert_allclose(arrays["values"], query["values"], rtol=1e-4, atol=1e-4)

    folder = tmp_path / "dataset" / "operators"
    for file in folder.rglob("*.parquet"):
        file.write_bytes(file.read_bytes()[:-20])  # As an interrupted copy leaves it.
    assert OperatorCache(dataset, (SPECTRUM,)).lacking().tolist() == [0, 1, 2]


def test_a_failed_solve_rejects_that_shape_with_its_reason(tmp_path):
    write(tmp_path / "source", "tube.ply", PROFILES[0])
    np.save(tmp_path / "source" / "line.npy", np.linspace(0, 1, 300)[:, None] * [1, 0, 0])
    dataset = prepared(tmp_path)
    assert len(OperatorCache(dataset, (SPECTRUM,)).complete(seconds=1e-4)) == 0  # A time-out is not for ever.
    left = OperatorCache(dataset, (SPECTRUM,)).complete()

    assert OperatorCache(dataset, (SPECTRUM,)).lacking().size == 0
    assert OperatorCache(dataset, (SPECTRUM,)).complete().left_out == left.left_out
    assert left.catalogue["id"].to_pylist() == ["tube.ply"]
    np.testing.assert_array_equal(left.clouds([0])[0], dataset.clouds([1])[0])
    ((id, reason),) = left.rejected()
    assert id == "line.npy" and reason.startswith("its spectrum cannot be solved for")


def crashing(surface, cloud):
    os.kill(os.getpid(), 9)


def hanging(surface, cloud):
    time.sleep(60)


def adding(surface, cloud):
    return {"sum": surface.vertices.sum(0)}


def test_a_solver_that_crashes_or_hangs_costs_one_shape():
    def solve(solver, seconds=60):
        return solve_apart(Operator("answer-1", solver), *[Geometry(np.eye(3))] * 2, seconds)

    with pytest.raises(UnreadableShape, match="the solver crashed"):
        solve(crashing)
    with pytest.raises(UnreadableShape, match=r"takes over 0\.2 s"):
        solve(hanging, 0.2)
    assert solve(adding)["sum"].tolist() == [1, 1, 1]


def test_a_query_whose_solver_crashes_is_an_error_and_not_the_end_of_the_caller():
    shape, settings = tube(PROFILES[0]), Settings()
    with pytest.raises(UnreadableShape, match="the solver crashed"):
        Shapes.of(shape, sample(shape, settings), settings, (Operator("answer-1", crashing),))
