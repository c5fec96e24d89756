"""Whole runs on a GPU. A model that was trained there must give the same descriptors on a CPU."""

import numpy as np
import pytest
import torch

import pipeline
from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.operator_cache import read_shapes
from pipeline.runs.run import Run
from pipeline.workflows.in_process import train_in_process
from tests.creatures import write_creatures
from tests.files import write_tree
from tests.graph_files import lines, ring, tree

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def creatures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("creatures")
    build_dataset(write_creatures(folder / "source", 4, 3), folder / "dataset", Settings())
    return Dataset.open(folder / "dataset")


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    files = {f"rings/{size}.txt": lines(ring(size)) for size in range(10, 22)}
    files |= {f"trees/{size}.txt": lines(tree(size, size)) for size in range(10, 22)}
    folder = tmp_path_factory.mktemp("graphs")
    build_dataset(write_tree(folder / "source", files), folder / "dataset", Settings(samples=64))
    return Dataset.open(folder / "dataset")


@pytest.mark.parametrize(
    ("data", "changes"),
    [
        ("parts_dataset", {}),
        ("parts_dataset", {"accelerate": "always"}),
        ("parts_dataset", {"accelerate": "never", "pose": "upright"}),
        ("parts_dataset", {"recipe": "deepcluster", "pose": "aligned"}),
        ("parts_dataset", {"recipe": "deepcluster", "clusterer": "pic"}),
        ("parts_dataset", {"clusterer": "sinkhorn", "pooling": "mean"}),
        ("parts_dataset", {"pooling": "bag"}),
        ("parts_dataset", {"encoder": "monet"}),
        ("creatures", {"encoder": "diffusion", "domain": "cloud"}),
        ("creatures", {"encoder": "diffusion", "domain": "surface"}),
        ("creatures", {"encoder": "monet", "domain": "surface", "recipe": "deepcluster"}),
        ("creatures", {"recipe": "correspondence", "points": 64, "batch": 60}),
        ("graphs", {}),
        ("graphs", {"recipe": "deepcluster", "pooling": "max"}),
    ],
    ids=str,
)
def test_a_cpu_describes_as_the_gpu_did(request, tmp_path, data, changes):
    dataset = request.getfixturevalue(data)
    train_in_process(dataset.location, tmp_path, Settings(device="cuda", epochs=2, **changes))
    run, model = Run.open(tmp_path), pipeline.load_model(tmp_path).model
    rows, shapes = next(read_shapes(dataset, model.operators, np.arange(len(dataset))))

    assert run.metrics["settings"]["device"] == "cuda" and model.device.type == "cpu"
    assert not any("Triton" in warning for warning in run.metrics["warnings"])
    assert (model.describe(shapes) * run.descriptors[rows]).sum(1).min() > 0.999
