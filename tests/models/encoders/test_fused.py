"""Triton decides on import whether it interprets or compiles, so each of the two has a process of its own."""

import copy
import os
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec
from multiprocessing import get_context

import numpy as np
import pytest
import torch

from pipeline.config import MethodSettings
from pipeline.models.encoders.clouds import Clouds
from pipeline.models.encoders.pointnet import PointNet
from pipeline.models.settings import Resolved

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton, which is made for Linux")
CPU = torch.device("cpu")
# A GeForce card gives a program 99 kB, an H100 227 kB.
SHARED_MEMORY = {80: 99 << 10, 90: 227 << 10}


def _set_up_interpreter():
    os.environ["TRITON_INTERPRET"] = "1"
    from pipeline.models.encoders import fused

    fused.PROGRAMS = 2  # So that a few hundred rows take several rounds.
    PointNet.width = 128  # The interpreter takes milliseconds for each program.


@pytest.fixture(scope="module")
def interpreted():
    if version("triton").startswith("3.6.") and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        pytest.skip("Triton 3.6's interpreter needs NumPy 2.3 or older")
    with ProcessPoolExecutor(1, get_context("spawn"), _set_up_interpreter) as pool:
        yield lambda work, *arguments: pool.submit(work, *arguments).result()


def _worst_error(dtype, size):
    from pipeline.models.encoders.fused_check import worst_error

    return worst_error((10, 64, 256), CPU, dtype, [size])


# The interpreter computes with NumPy, which has no bf16: float16 stands in for it.
@pytest.mark.parametrize(
    ("dtype", "size", "tolerance"),
    [
        (torch.float32, (33, 1), 1e-4),
        (torch.float32, (1, 320), 1e-4),
        (torch.float16, (3, 137), 2e-3),
    ],
)
def test_each_kernel_and_its_gradients_equal_torch(interpreted, dtype, size, tolerance):
    assert interpreted(_worst_error, dtype, size) < tolerance


def _both_forms(device, dtype):
    """Of PointNet on torch and on the kernels: outputs, gradients, statistics, and outputs after training."""
    from pipeline.models.encoders import fused_check

    torch.manual_seed(0)
    plain = PointNet(Resolved.of(MethodSettings())).to(device)
    for gain_or_bias in (parameter for parameter in plain.parameters() if parameter.ndim == 1):
        torch.nn.init.normal_(gain_or_bias)
    fast = copy.deepcopy(plain)
    if device == CPU:
        fused_check.SIZES = [(1, 9)]
    fast.use_kernels(dtype)
    clouds = Clouds(*torch.randn(2, 3, 70, 3), *torch.randn(2, 3, 3), "any", torch.randn(3, 70, 15)).to(
        device
    )
    probe, results = torch.randn(3, plain.width, device=device), []
    for network in (plain, fast):
        with torch.autocast(device.type, torch.bfloat16, enabled=network is fast and dtype == torch.bfloat16):
            trained = network.train()(clouds)
            with torch.no_grad():
                described = network.eval()(clouds)
        gradients = torch.autograd.grad(trained, list(network.parameters()), probe)
        statistics = [value for name, value in network.named_buffers() if "running" in name]
        results.append(([trained.detach(), described, *statistics], gradients))
    return results


def errors(found, expected):
    return [float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True)]


def test_pointnet_on_the_kernels_is_the_same_function(interpreted):
    plain, fast = interpreted(_both_forms, CPU, torch.float32)

    assert not torch.equal(fast[0][0], plain[0][0])
    assert max(errors(fast[0], plain[0])) < 1e-4
    assert max(errors(fast[1], plain[1])) < 1e-2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_pointnet_on_the_kernels_stays_close_in_bf16():
    plain, fast = _both_forms(torch.device("cuda"), torch.bfloat16)

    assert max(errors(fast[0], plain[0])) < 0.05
    assert torch.cosine_similarity(fast[1][0].flatten(), plain[1][0].flatten(), dim=0) > 0.8


def _prove_with_a_point_left_out():
    from pipeline.models.encoders import fused, fused_check

    with pytest.MonkeyPatch.context() as patch:
        maxima = fused.maxima
        patch.setattr(fused_check, "SIZES", [(3, 37)])
        patch.setattr(fused, "maxima", lambda local, weight: maxima(local[:, :-1], weight))
        PointNet(Resolved.of(MethodSettings())).use_kernels(torch.float32)


def test_kernels_that_overlook_one_point_are_refused(interpreted):
    with pytest.raises(RuntimeError, match="differ from torch"):
        interpreted(_prove_with_a_point_left_out)


def _compile(capability):
    """Every launch that a run makes, as far as the machine code. Nothing is run, so no card is needed."""
    from types import SimpleNamespace

    import triton
    from triton.backends.compiler import GPUTarget

    from pipeline.models.encoders.fused_check import worst_error

    target, run, programs = GPUTarget("cuda", capability, 32), triton.JITFunction.run, {}

    def compile_only(kernel, *arguments, **options):
        program = run(kernel, *arguments, **options | {"warmup": True})
        programs[program.hash] = program.name, len(program.asm["cubin"]), program.metadata.shared

    triton.JITFunction.run = compile_only
    card = {"device": lambda: 0, "stream": lambda device: 0, "target": lambda: target}
    triton.runtime.driver.set_active(SimpleNamespace(**{f"get_current_{k}": v for k, v in card.items()}))
    worst_error((25, 64, 64, 128, 512), CPU, torch.bfloat16, [(3, 37)])
    checked = len(programs)
    worst_error((21, 64, 64, 128, 512), CPU, torch.bfloat16, [(16, 1), (1, 64)])
    return checked, list(programs.values())


@pytest.mark.parametrize("capability", SHARED_MEMORY)
def test_the_kernels_compile_once_for_all_sizes_and_fit_the_card(capability):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        checked, programs = pool.submit(_compile, capability).result()
    names, machine_code, shared = zip(*programs)

    assert len(set(names)) == 9 and len(programs) == checked
    assert min(machine_code) > 0
    assert max(shared) <= SHARED_MEMORY[capability]
