import os
import signal

import numpy as np
import pytest

import pipeline
from benchmarks.planted import mesh_of
from pipeline.child import shared_child
from pipeline.config import MethodSettings, PrepareSettings
from pipeline.describer import Describer
from pipeline.formats.guard import IDLE_BETWEEN_QUERIES, read_guarded
from pipeline.models.model import Model
from tests.stock import part


def describer(**preprocessing):
    return Describer(Model(MethodSettings(), PrepareSettings(**preprocessing)))


@pytest.mark.parametrize("name", [None, "cloud.npy", "cloud.xyz"])
def test_a_point_that_is_not_finite_keeps_its_row(name, tmp_path):
    points = np.array(mesh_of(part("crank")).sample(300, seed=0))
    given = np.insert(points, [7, 100], [[1, np.nan, 2], [np.inf, 0, 0]], axis=0)
    if name:
        (np.save if name.endswith(".npy") else np.savetxt)(tmp_path / name, given)
    found = describer().describe_points(tmp_path / name if name else given)
    whole, finite = describer().describe_points(points), np.isfinite(given).all(axis=1)
    np.testing.assert_allclose(found.points[finite], points)
    np.testing.assert_allclose(found.descriptors[finite], whole.descriptors, atol=1e-5)
    assert np.isnan(found.points[~finite]).all() and np.isnan(found.descriptors[~finite]).all()


def test_a_query_that_takes_too_long_to_read_is_refused_and_the_next_is_answered(tmp_path):
    np.savetxt(file := tmp_path / "cloud.xyz", np.random.default_rng(0).random((50_000, 3)))
    for ask in (Describer.describe, Describer.describe_points, lambda model, a: model.match(a, a)):
        with pytest.raises(pipeline.UserError, match=r"cloud\.xyz: it takes over 0\.0001 s"):
            ask(describer(read_seconds=1e-4), file)
    assert describer().describe(file).shape == (1, 256)


def test_a_reader_that_crashes_gives_an_error_that_names_the_query(tmp_path):
    np.savetxt(file := tmp_path / "cloud.xyz", np.random.default_rng(0).random((50, 3)))
    reader = shared_child(IDLE_BETWEEN_QUERIES).call(60, os.getpid)
    os.kill(reader, signal.SIGSTOP)  # So that it cannot answer before it crashes.
    with pytest.raises(pipeline.UserError, match=r"cloud\.xyz: its reader crashed"):
        read_guarded(file, PrepareSettings(), meanwhile=lambda: os.kill(reader, signal.SIGKILL))
    assert len(read_guarded(file, PrepareSettings()).vertices) == 50


def test_bare_points_are_described_as_their_mesh_is(trained_run):
    run, model = pipeline.open_run(trained_run), pipeline.load_model(trained_run)
    rows = np.arange(0, len(run), 4)
    clouds = [np.array(mesh_of(run.surface(row)).sample(4096, seed=0)) for row in rows]
    similarity = (model.describe(clouds) * run.descriptors[rows]).sum(axis=1)
    assert np.median(similarity) > 0.98 and np.quantile(similarity, 0.1) > 0.95
