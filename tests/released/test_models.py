"""A model as a release stored it must go on giving the descriptors that it gave then."""

import json
import zlib

import numpy as np
import pytest
import safetensors.numpy

import pipeline
from pipeline.config import PrepareSettings
from pipeline.models.model import Model
from pipeline.models.record import ModelRecord, settings_of_format_2
from pipeline.models.settings import Resolved
from pipeline.storage import Location
from tests.released.weights import made_up
from tests.tubes import PROFILES, tube

# The format, landmarks and settings; a checksum of the weights' names and shapes; some numbers of one
# shape's descriptor. All as release 0.2.0 computed them for format 1, and 0.3.0 for format 2.
RELEASED = [
    (1, 0, "encoder=pointnet pose=any", 1339765643, [0.065, 0.0893, -0.0216, -0.0258, 0.1227]),
    (1, 0, "encoder=pointnet pose=aligned", 2661558902, [0.0565, 0.0902, -0.0056, -0.0121, 0.1256]),
    (1, 0, "encoder=monet domain=cloud", 1298816636, [0.0355, -0.0107, 0.0456, -0.0137, 0.0636]),
    (1, 0, "encoder=diffusion domain=cloud", 35961391, [-0.0149, 0.0375, 0.0136, -0.0553, -0.0601]),
    (1, 0, "encoder=diffusion domain=surface", 1439925810, [0.0354, -0.0039, -0.0508, -0.1035, -0.006]),
    (2, 40, "encoder=pointnet pose=any", 1566165109, [0.0369, 0.0507, -0.0122, -0.0236, -0.0649]),
    (2, 0, "encoder=monet domain=surface", 3908338693, [0.0502, -0.0313, 0.0503, -0.1247, 0.0629]),
    (2, 0, "encoder=monet domain=graph", 2632209397, [0.0603, 0.0183, -0.0033, -0.0825, 0.0391]),
    (
        2,
        0,
        "encoder=diffusion domain=surface recipe=correspondence",
        2432358027,
        [-0.0176, 0.0159, 0.0363, 0.0373, 0.0598],
    ),
    (
        2,
        0,
        "recipe=deepcluster pooling=mean points=64",
        3798731228,
        [0.1078, 0.0677, -0.0175, -0.1111, 0.1964],
    ),
    (2, 40, "pose=upright pooling=bag", 2607385559, [0.0049, -0.0625, -0.0363, 0.0019, -0.1814]),
]


def write_model(folder, format, landmarks, text):
    """Returns the checksum."""
    settings = dict(pair.split("=") for pair in text.split())
    record = {"format": format, "settings": settings, "preprocessing": {"samples": 512}}
    (folder / "model.json").write_text(json.dumps(record | ({"landmarks": landmarks} if landmarks else {})))
    state = Model(ModelRecord.read(Location.of(folder)).settings, PrepareSettings()).state_dict()
    shapes = {name: tuple(value.shape) for name, value in sorted(state.items())} | {"centroids": (3, 256)}
    weights = {name: made_up(name, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, folder / "weights.safetensors")
    return zlib.crc32(repr(shapes).encode())


def described(folder, settings):
    shape = np.random.RandomState(0).random((512, 6)) ** 3 * [1, 2, 4, 1, 1, 1]
    if "domain=graph" in settings:
        shape = np.array([(node, node // 3) for node in range(1, 20)] + [(7, 19)])
    elif "correspondence" in settings or "monet domain=surface" in settings:
        shape = tube(PROFILES[1], 1)
    return pipeline.load_model(folder).describe(shape)[0, [0, 1, 2, 130, -1]]


@pytest.mark.parametrize(("format", "landmarks", "settings", "checksum", "expected"), RELEASED)
def test_it_describes_a_shape_as_before(tmp_path, format, landmarks, settings, checksum, expected):
    assert write_model(tmp_path, format, landmarks, settings) == checksum
    np.testing.assert_allclose(described(tmp_path, settings), expected, atol=1e-3)


def test_an_earlier_model_is_read_with_no_default_of_today():
    """Retuning a default must not change what a stored model gives."""
    stored = dict.fromkeys(("clusters", "points", "epochs", "batch", "crop", "pooling", "domain"))
    stored |= {"encoder": "pointnet", "recipe": "prototypes", "clusterer": "kmeans", "pose": "any", "up": "z"}
    settings = settings_of_format_2(stored | {"learning_rate": 0.005, "stretch": 0.25, "seed": 0}, 0)

    assert {key for key, value in Resolved.checked(settings) if value is not None} == settings.keys()
