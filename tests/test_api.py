import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh

import pipeline
from benchmarks.planted import mesh_of
from tests.stock import part, write_shapes


@pytest.fixture(scope="module")
def model(trained_run):
    return pipeline.load_model(trained_run / "model")


def python(code, folder):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_the_package_imports_nothing_heavy(tmp_path):
    assert (
        python("import sys, pipeline; print({'numpy', 'torch', 'faiss', 'ray'} & set(sys.modules))", tmp_path)
        == "set()\n"
    )
    assert all(getattr(pipeline, name).__name__ == name for name in pipeline.__all__)


@pytest.mark.filterwarnings("error:Failed to infer signature")
def test_the_examples_in_the_docs_run_in_a_fresh_process_without_ray(trained_run, tmp_path):
    from mlflow import MlflowClient

    from pipeline.backends.mlflow.model import log_model

    shutil.copytree(trained_run, tmp_path / "runs/parts")
    write_shapes(tmp_path, {"bracket.stl": part("crank"), "new-parts/crank.obj": part("crank")})
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    client = MlflowClient(uri)
    run_id = client.create_run(client.create_experiment("shapecluster", str(tmp_path / "mlruns"))).info.run_id
    log_model(uri, run_id, trained_run / "model")
    assert not list(tmp_path.rglob("*.pkl"))
    page = (Path(__file__).parents[1] / "docs/python.md").read_text()
    checks = f"""
import sys
assert "ray" not in sys.modules
by_run = pipeline.load_model("runs:/{run_id}/model")
np.testing.assert_allclose(by_run.describe(cloud), served.predict(cloud.tolist()))
try:
    pipeline.load_model("models:/absent/1")
except pipeline.UserError as error:
    print(error)
"""
    printed = python("".join(re.findall(r"```python\n(.*?)```", page, re.S)) + checks, tmp_path)
    assert "bracket.stl copy\ncrank.obj copy" in printed
    assert "Cannot fetch models:/absent/1" in printed


def test_a_file_gets_the_descriptor_and_the_group_that_the_run_stores(model, trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    file = write_shapes(tmp_path / "new", {"a.obj": part("flange")}) / "a.obj"
    pipeline.add(run, file)
    collection = pipeline.open_run(run)
    np.testing.assert_allclose(model.describe(file), collection.descriptors[-1:], atol=1e-5)
    assert model.assign(file).tolist() == collection.table["cluster"][-1:].to_pylist()


def test_meshes_and_arrays_are_shapes(model):
    mesh = mesh_of(part("crank"))
    points, faces = mesh.sample(3000, return_index=True, seed=0)
    shapes = [
        mesh,
        np.hstack([points, mesh.face_normals[faces]]),
        trimesh.PointCloud(points),
        mesh_of(part("ball")),
    ]
    descriptors = model.describe(shapes)
    np.testing.assert_allclose(np.linalg.norm(descriptors, axis=1), 1, atol=1e-5)
    similarity = descriptors @ descriptors[0]
    assert min(similarity[1:3]) > similarity[3]
    assert model.describe(np.stack([points, points])).shape == (2, 256)


def test_a_clouds_points_keep_their_order(model):
    points = np.array(mesh_of(part("crank")).sample(300, seed=0))
    forward, backward = model.describe_points(points), model.describe_points(points[::-1])
    np.testing.assert_array_equal(forward.points, points)
    apart = np.linalg.norm(forward.descriptors[:, None] - backward.descriptors[::-1], axis=2)
    assert np.median(np.diag(apart)) < 0.3 * np.median(apart)


def test_critical_points_lie_on_the_shape_in_its_own_coordinates(model):
    box = trimesh.creation.box((4, 2, 1)).apply_translation((10, 0, 0))
    critical = model.critical_points(pipeline.Geometry(box.vertices, box.faces, unit_mm=25.4))
    assert 0 < len(critical.points) < model.model.preprocessing.samples
    np.testing.assert_allclose(np.abs((critical.points - [10, 0, 0]) / [2, 1, 0.5]).max(axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(np.abs(critical.frame), np.eye(3), atol=0.02)


@pytest.mark.parametrize("shapes", [[], "absent.stl", 7, np.zeros(3), [[0.0, 1.0, 2.0]] * 9])
def test_what_is_no_shape_is_a_users_error(model, shapes):
    with pytest.raises(pipeline.UserError):
        model.describe(shapes)
