"""Stand-ins for trained weights, which are too large to keep beside the tests."""

import json
import zlib

import numpy as np
import safetensors.numpy

LARGEST_KEPT = 1024


def made_up(name, shape):
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if name.endswith("num_batches_tracked"):
        return np.array(9)
    if name.endswith(("running_var", "deviation", "head_weight", ":square")) or (
        name.endswith("weight") and len(shape) == 1
    ):
        return np.ones(shape, np.float32)
    return random.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)


def hollow_out(file):
    """Keeps only the shapes of a safetensors file's large weights."""
    tensors = safetensors.numpy.load_file(file)
    large = {name: each.shape for name, each in tensors.items() if _is_large(each)}
    safetensors.numpy.save_file({name: tensors[name] for name in tensors.keys() - large}, file)
    file.with_suffix(".shapes").write_text(json.dumps(large))


def fill_in(file):
    shapes = json.loads(file.with_suffix(".shapes").read_text())
    large = {name: made_up(name, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(safetensors.numpy.load_file(file) | large, file)
    file.with_suffix(".shapes").unlink()


def _is_large(tensor):
    return tensor.dtype == np.float32 and tensor.size >= LARGEST_KEPT
