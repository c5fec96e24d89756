"""A model as release 0.1.0 stored it must go on giving the descriptors that it gave then."""

import json
import zlib

import numpy as np
import pytest
import safetensors.numpy

import pipeline

NORMED = {
    "encoder.shared.1": (64, 64),
    "encoder.shared.2": (64, 64),
    "encoder.shared.3": (128, 64),
    "encoder.last": (1024, 128),
    "head.1": (1024, 1024),
}
# The first numbers of one cloud's descriptor, as that release computed them.
EXPECTED = {
    "any": [0.06503, 0.0893, -0.02157, 0.03807, -0.001],
    "aligned": [0.05645, 0.09015, -0.00565, 0.04569, -0.02902],
}


def write_model(folder, pose):
    """With made-up weights under that release's names."""
    layers = NORMED | {"encoder.shared.0": (64, 3 if pose == "aligned" else 10)}
    norms = {f"network.{name}.norm": shape[0] for name, shape in layers.items()} | {"network.head.0": 1024}
    shapes = {f"network.{name}.linear.weight": shape for name, shape in layers.items()}
    shapes |= {
        f"{name}.{part}": (width,) for name, width in norms.items() for part in ("bias", "running_mean")
    }
    shapes |= {"network.head.3.weight": (128, 1024), "network.head.3.bias": (128,), "centroids": (3, 256)}
    shapes |= {"readout.mean": (1024,), "readout.basis": (1152, 256)}
    weights = {
        name: np.random.RandomState(zlib.crc32(name.encode())).normal(0, shape[-1] ** -0.5, shape)
        for name, shape in shapes.items()
    }
    weights |= {
        f"{name}.{part}": np.ones(width)
        for name, width in norms.items()
        for part in ("weight", "running_var")
    }
    weights |= {"readout.deviation": np.ones(1024), "readout.head_weight": np.ones(())}
    weights = {name: value.astype(np.float32) for name, value in weights.items()}
    weights |= {f"{name}.num_batches_tracked": np.array(9) for name in norms}
    safetensors.numpy.save_file(weights, folder / "weights.safetensors")
    record = {
        "format": 1,
        "settings": {"encoder": "pointnet", "pose": pose},
        "preprocessing": {"samples": 512},
    }
    (folder / "model.json").write_text(json.dumps(record))


def described(folder, pose):
    write_model(folder, pose)
    cloud = np.random.RandomState(0).random((512, 6)) ** 3 * [1, 2, 4, 1, 1, 1]
    return pipeline.load_model(folder).describe(cloud)[0, :5]


@pytest.mark.parametrize("pose", EXPECTED)
def test_it_describes_a_cloud_as_before(tmp_path, pose):
    np.testing.assert_allclose(described(tmp_path, pose), EXPECTED[pose], atol=1e-4)
