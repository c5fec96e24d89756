"""A model as a release stored it must go on giving the descriptors that it gave then."""

import json
import zlib

import numpy as np
import pytest
import safetensors.numpy

import pipeline
from pipeline.config import MethodSettings, PrepareSettings
from pipeline.descriptors.model import Model

# The format, landmarks and settings; a checksum of the weights' names and shapes; some numbers of one
# cloud's descriptor. All as release 0.2.0 computed them for format 1, and 0.3.0 for format 2.
RELEASED = [
    (1, 0, "encoder=pointnet pose=any", 1339765643, [0.065, 0.0893, -0.0216, -0.0258, 0.1227]),
    (1, 0, "encoder=pointnet pose=aligned", 2661558902, [0.0565, 0.0902, -0.0056, -0.0121, 0.1256]),
    (1, 0, "encoder=monet domain=cloud", 1298816636, [0.0355, -0.0107, 0.0456, -0.0137, 0.0636]),
    (1, 0, "encoder=diffusion domain=cloud", 35961391, [-0.0149, 0.0375, 0.0136, -0.0553, -0.0601]),
    (1, 0, "encoder=diffusion domain=surface", 1439925810, [0.0354, -0.0039, -0.0508, -0.1035, -0.006]),
    (2, 40, "encoder=pointnet pose=any", 1566165109, [0.0369, 0.0507, -0.0122, -0.0236, -0.0649]),
]


def made_up(name, shape):
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if name.endswith("num_batches_tracked"):
        return np.array(9)
    if name.endswith(("running_var", "deviation", "head_weight")) or (
        name.endswith("weight") and len(shape) == 1
    ):
        return np.ones(shape, np.float32)
    return random.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)


def write_model(folder, format, landmarks, text):
    """Returns the checksum."""
    settings = dict(pair.split("=") for pair in text.split())
    record = {"format": format, "settings": settings, "preprocessing": {"samples": 512}}
    (folder / "model.json").write_text(json.dumps(record | ({"landmarks": landmarks} if landmarks else {})))
    state = Model(MethodSettings(**settings), PrepareSettings(), landmarks).state_dict()
    shapes = {name: tuple(value.shape) for name, value in sorted(state.items())} | {"centroids": (3, 256)}
    weights = {name: made_up(name, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, folder / "weights.safetensors")
    return zlib.crc32(repr(shapes).encode())


def described(folder):
    cloud = np.random.RandomState(0).random((512, 6)) ** 3 * [1, 2, 4, 1, 1, 1]
    return pipeline.load_model(folder).describe(cloud)[0, [0, 1, 2, 130, -1]]


@pytest.mark.parametrize(("format", "landmarks", "settings", "checksum", "expected"), RELEASED)
def test_it_describes_a_cloud_as_before(tmp_path, format, landmarks, settings, checksum, expected):
    assert write_model(tmp_path, format, landmarks, settings) == checksum
    np.testing.assert_allclose(described(tmp_path), expected, atol=1e-3)
