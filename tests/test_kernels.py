"""Every kernel on every target that this CPU runs, against plain NumPy. Also run under emulation."""

import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import convolve, max_pool, plain_scores, random_weights

from vgg16.architecture import Architecture
from vgg16.native import jit, packing
from vgg16.native.engine import NativeEngine
from vgg16.native.layout import Conv
from vgg16.native.operations import Operations, Workspace
from vgg16.native.targets import TARGETS, runnable_targets

RUNNABLE = runnable_targets()
# AVX-512's lane count and register block, on instructions that any CPU has.
WIDE = replace(TARGETS["avx512"], name="wide", family="", features=(), multiply="")
GUARD = 4096

every_target = pytest.mark.parametrize("target", [*RUNNABLE, WIDE], ids=lambda target: target.name)


class GuardedWorkspace(Workspace):
    """Hands out NaN, with more NaN on both sides: a stray read spoils the result, a stray write shows."""

    def __init__(self):
        self.buffers = []

    def take(self, shape):
        self.buffers.append(np.full(np.prod(shape) + 2 * GUARD, np.nan, np.float32))
        return self.buffers[-1][GUARD:-GUARD].reshape(shape)

    def give_back(self, array):
        pass

    def assert_intact(self):
        assert all(np.isnan(buffer[:GUARD]).all() and np.isnan(buffer[-GUARD:]).all() for buffer in self.buffers)


def check_convolution(target, x, kernel, bias, relu=True, pool=False, threads=1):
    operations = Operations(target, GuardedWorkspace(), threads)
    packed = packing.pack_convolution(kernel, bias, target)
    result = operations.convolution(operations.to_map(x), packed, len(bias), relu, pool)
    expected = convolve(x, kernel, bias)
    tolerance = 1e-2 * np.abs(expected).max()
    expected = np.maximum(expected, 0) if relu else expected
    np.testing.assert_allclose(result.inside, max_pool(expected) if pool else expected, atol=tolerance, rtol=0)
    operations.workspace.assert_intact()
    result.inside[...] = 0
    assert not result.data[..., : len(bias)].any(), "the border must stay zero"


@every_target
@pytest.mark.parametrize(
    ("inputs", "outputs", "relu", "pool"), [(5, 7, False, False), (70, 64, True, True), (130, 300, True, True)]
)
def test_convolution_on_odd_sizes(target, inputs, outputs, relu, pool):
    rng = np.random.default_rng(inputs)
    kernel, bias = rng.normal(size=(3, 3, inputs, outputs)).astype("f"), rng.normal(size=outputs).astype("f")
    sizes = [(1, 2, 2), (2, 5, 13), (3, 7, 3), (1, 13, 9)] + [(2, 37, 43)] * (outputs < 100)
    for threads, size in enumerate(sizes, 1):
        check_convolution(target, rng.normal(size=(*size, inputs)).astype("f"), kernel, bias, relu, pool, threads)


@every_target
@pytest.mark.parametrize("scale", [1e-6, 1, 1e12])
def test_aligned_vectors_do_not_overflow(target, scale):
    """Cauchy-Schwarz is tight when inputs and weights point the same way: all equal, or one spike."""
    for channels in np.ones(130), -np.ones(130), np.eye(130)[3]:
        x = np.broadcast_to(np.abs(channels) * scale, (1, 6, 6, 130)).astype("f")
        kernel = np.broadcast_to(channels[:, None], (3, 3, 130, 300)).astype("f")
        check_convolution(target, x, kernel, np.zeros(300, "f"), pool=True)


@every_target
def test_zeros_give_the_bias(target):
    check_convolution(target, np.zeros((1, 3, 3, 5), "f"), np.zeros((3, 3, 5, 7), "f"), np.arange(7, dtype="f"), False)


@every_target
def test_first_convolution(target):
    rng = np.random.default_rng(1)
    kernel, bias, mean = (
        rng.normal(size=(3, 3, 3, 9)).astype("f"),
        rng.normal(size=9).astype("f"),
        np.float32([1, 50, 99]),
    )
    for threads, size in enumerate([(1, 1, 1), (2, 5, 7), (1, 12, 12)], 1):
        pixels, operations = (
            rng.integers(0, 256, (*size, 3), np.uint8),
            Operations(target, GuardedWorkspace(), threads),
        )
        result = operations.first_convolution(pixels, mean, packing.pack_first(kernel, bias), 9, True)
        expected = np.maximum(convolve((pixels - mean)[..., ::-1], kernel, bias), 0)
        np.testing.assert_allclose(result.inside, expected, atol=1e-2)
        operations.workspace.assert_intact()


@every_target
def test_dense(target):
    rng = np.random.default_rng(2)
    for threads, (images, inputs, outputs) in enumerate([(1, 1, 1), (3, 129, 257), (2, 700, 130)], 1):
        x = np.maximum(rng.normal(size=(images, inputs)), 0).astype("f") - (threads == 1)
        kernel, bias = rng.normal(size=(inputs, outputs)).astype("f"), rng.normal(size=outputs).astype("f")
        result = Operations(target, Workspace(), threads).dense(x, packing.pack_dense(kernel, bias), outputs, False)
        np.testing.assert_allclose(result, x @ kernel + bias, atol=5e-3)


@every_target
def test_whole_network(target):
    weights = random_weights(Architecture("vgg16c", classes=5, size=32, width=1 / 8))
    pixels = np.random.default_rng(3).integers(0, 256, (2, 32, 32, 3), np.uint8)
    scores = NativeEngine(weights, target).run(pixels, ["fc8"], threads=2)["fc8"]
    np.testing.assert_allclose(scores, plain_scores(weights, pixels), atol=0.01)


def test_weights_of_the_wrong_size_never_reach_a_kernel():
    operations = Operations(RUNNABLE[0], Workspace())
    packed = packing.pack_convolution(np.ones((3, 3, 5, 7), "f"), np.ones(7, "f"), RUNNABLE[0])
    with pytest.raises(ValueError, match="contiguous"):
        operations.convolution(operations.to_map(np.ones((1, 4, 4, 70), "f")), packed, 7, True, False)


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("avx512-vnni", r"vpdpwssd.*zmm"),
        ("avx512", r"vpmaddwd.*zmm"),
        ("avx2-vnni", r"\{vex\}\s+vpdpwssd.*ymm"),
        ("neon", r"smlal\s+v\d+\.4s"),
    ],
)
def test_other_cpus_get_their_own_instructions(name, instruction):
    target = TARGETS[name]
    machine = jit.target_machine(target, f"{target.family}-unknown-linux-gnu")
    assert re.search(instruction, machine.emit_assembly(jit.optimised("convolution", Conv(target, 64, 320), machine)))
