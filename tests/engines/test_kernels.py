"""Every kernel on every target that this CPU runs, against plain NumPy. Also run under emulation."""

import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import convolve, max_pool, plain_scores, random_weights
from llvmlite import binding

from vgg16.engines.native import packing
from vgg16.engines.native.engine import NativeEngine
from vgg16.engines.native.layout import TILE_NORM, TILES, Conv, Pool, aligned_empty, tile_for
from vgg16.engines.native.operations import Operations, Workspace
from vgg16.kernels import compiler, host, jit
from vgg16.kernels.host import runnable_targets
from vgg16.kernels.targets import TARGETS
from vgg16.model.architecture import Architecture

RUNNABLE = runnable_targets()
# AVX-512's lane count and register blocks, on instructions that any CPU has.
WIDE = replace(TARGETS["avx512"], name="wide", family="", features=(), multiply="")
WIDE_CROSSED = replace(TARGETS["avx512-amd"], name="wide-crossed", family="", features=(), multiply="")
GUARD = 4096

every_target = pytest.mark.parametrize("target", [*RUNNABLE, WIDE, WIDE_CROSSED], ids=lambda target: target.name)


class GuardedWorkspace(Workspace):
    """Hands out NaN, with more NaN on both sides: a stray read spoils the result, a stray write shows."""

    def __init__(self):
        self.buffers = []

    def take(self, shape):
        self.buffers.append(aligned_empty(np.prod(shape) + 2 * GUARD))
        self.buffers[-1].fill(np.nan)
        return self.buffers[-1][GUARD:-GUARD].reshape(shape)

    def give_back(self, array):
        pass

    def assert_intact(self):
        assert all(np.isnan(buffer[:GUARD]).all() and np.isnan(buffer[-GUARD:]).all() for buffer in self.buffers)


def check_convolution(target, x, kernel, bias, tile, relu=True, pool=False, threads=1):
    operations = Operations(target, GuardedWorkspace(), threads)
    packed = packing.pack_convolution(kernel, bias, target, tile)
    result = operations.convolution(operations.to_map(x), packed, len(bias), relu, tile, pool)
    expected = convolve(x, kernel, bias)
    tolerance = 1e-2 * np.abs(expected).max()
    expected = np.maximum(expected, 0) if relu else expected
    np.testing.assert_allclose(result.inside, max_pool(expected) if pool else expected, atol=tolerance, rtol=0)
    operations.workspace.assert_intact()


@every_target
@pytest.mark.parametrize(
    ("inputs", "outputs", "tile", "relu", "pool"),
    [(5, 7, (5, 5), False, False), (70, 64, (6, 8), True, True), (130, 300, (4, 7), True, True)],
)
def test_convolution_on_odd_sizes(target, inputs, outputs, tile, relu, pool):
    rng = np.random.default_rng(inputs)
    kernel, bias = rng.normal(size=(3, 3, inputs, outputs)).astype("f"), rng.normal(size=outputs).astype("f")
    sizes = [(1, 2, 2), (2, 5, 13), (3, 7, 3), (1, 13, 9)] + [(2, 37, 43)] * (outputs < 100)
    for threads, size in enumerate(sizes, 1):
        check_convolution(target, rng.normal(size=(*size, inputs)).astype("f"), kernel, bias, tile, relu, pool, threads)


@every_target
@pytest.mark.parametrize("scale", [1e-6, 1, 1e12])
def test_aligned_vectors_do_not_overflow(target, scale):
    """Cauchy-Schwarz is tight when inputs and weights point the same way: all equal, or one spike."""
    for channels in np.ones(130), -np.ones(130), np.eye(130)[3]:
        x = np.broadcast_to(np.abs(channels) * scale, (1, 6, 6, 130)).astype("f")
        kernel = np.broadcast_to(channels[:, None], (3, 3, 130, 300)).astype("f")
        check_convolution(target, x, kernel, np.zeros(300, "f"), (4, 7), pool=True)


@every_target
def test_zeros_give_the_bias(target):
    check_convolution(
        target, np.zeros((1, 3, 3, 5), "f"), np.zeros((3, 3, 5, 7), "f"), np.arange(7, dtype="f"), (5, 5), False
    )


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
        packed = packing.pack_first(kernel, bias, target, (4, 4))
        result = operations.convolution(operations.from_pixels(pixels, mean), packed, 9, True, (4, 4), False)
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


@pytest.mark.parametrize("tile", sorted(set(TILES.values())))
@pytest.mark.parametrize("kind", ["normal", "spiky", "constant"])
@pytest.mark.parametrize(("name", "crossed_outputs"), [("avx2-amd", np.r_[:64]), ("avx512-amd", np.r_[:16, 32:48])])
def test_rounded_weights_keep_the_bounds_that_rule_out_overflow(tile, kind, name, crossed_outputs):
    rng, conv = np.random.default_rng(4), Conv(TARGETS[name], 512, 64, tile)
    draw = {"normal": rng.standard_normal, "spiky": rng.standard_cauchy, "constant": np.ones}[kind]
    values = packing.rounded(draw((3, 3, 512, 64)).astype("f"), conv)[0].astype(float)
    rounding = 512**0.5 / 2  # the most that it adds to a tile's norm
    assert np.linalg.norm(values, axis=1).max() * (TILE_NORM + rounding) < 2**31
    assert np.abs(values[..., crossed_outputs]).max() + conv.tile_peak < 2**15


def test_rounding_errors_cancel_on_smooth_input(monkeypatch):
    """Against the same engine with each weight rounded to its nearest."""
    rng = np.random.default_rng(5)
    kernel, bias = rng.normal(size=(3, 3, 70, 64)).astype("f"), np.zeros(64, "f")
    x = (rng.random(70) + rng.normal(0, 0.1, (1, 24, 24, 70))).astype("f")

    def error():
        operations = Operations(RUNNABLE[0], Workspace())
        packed = packing.pack_convolution(kernel, bias, RUNNABLE[0], (6, 6))
        result = operations.convolution(operations.to_map(x), packed, 64, False, (6, 6), False)
        return (result.inside - convolve(x, kernel, bias)).std()

    shaped = error()
    monkeypatch.setattr(packing, "rounding_harm", lambda tile: np.eye(64))
    assert shaped < 0.8 * error()


@pytest.mark.parametrize(
    ("name", "head", "layers"),
    [
        ("vgg11-lrn", "fc", ["fc8", "conv1_1"]),
        ("dfrnn", "pooled", ["fc6", "features"]),
        ("dense", "max", ["max_pool5"]),
    ],
)
def test_replayed_calls_give_what_fresh_ones_do(name, head, layers):
    """Shapes, types and layers repeat and change, and earlier answers must outlive later calls."""
    rng = np.random.default_rng(6)
    weights = random_weights(Architecture(name, classes=5, size=32, width=1 / 8, head=head, hidden=(9, 9)))
    engine, answers = NativeEngine(weights), []
    for images, side, kind, wanted, threads in [
        *[(13, 32, np.uint8, layers, 1), (6, 32, np.uint8, layers, 1), (6, 32, np.float32, layers, 1)],
        *[(1, 32, np.uint8, layers, 2)] * 2,
        *[(1, 32, np.uint8, ["pool2"], 2), (1, 40, np.uint8, ["pool2"], 2), (1, 40, np.uint8, ["pool2"], 2)],
    ]:
        pixels = (rng.random((images, side, side, 3)) * 255).astype(kind)
        answers.append((pixels, engine.run(pixels, wanted, threads)))
    for pixels, found in answers:
        fresh = {name: array.copy() for name, array in engine.each_layer(pixels) if name in found}
        assert fresh.keys() == found.keys()
        for name in found:
            np.testing.assert_array_equal(found[name], fresh[name])


def test_lent_buffers_never_overlap_and_start_on_a_cache_line():
    rng, workspace, lent = np.random.default_rng(7), Workspace(), []
    for _ in range(300):
        if lent and rng.random() < 0.45:
            workspace.give_back(lent.pop(rng.integers(len(lent))))
            continue
        array = workspace.take((int(10 ** rng.uniform(0, 7)),))
        assert array.ctypes.data % 64 == 0 and not any(np.may_share_memory(array, other) for other in lent)
        lent.append(array)


def test_the_cpus_features_are_those_that_llvm_sees():
    features = binding.get_host_cpu_features()
    expected = [target for target in TARGETS.values() if all(features.get(name) for name in target.features)]
    family = binding.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    assert [target for target in expected if target.family in ("", family)] == RUNNABLE


def test_llvm_loads_a_kernel_that_cant_stand_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("VGG16_CACHE", str(tmp_path))
    monkeypatch.setattr(compiler, "standalone_code", lambda object_file: None)
    monkeypatch.setattr(jit, "kernel", jit.kernel.__wrapped__)
    x = np.random.default_rng(8).normal(size=(1, 5, 6, 4)).astype("f")
    check_convolution(RUNNABLE[0], x, np.ones((3, 3, 4, 7), "f"), np.ones(7, "f"), (5, 5))
    assert not list(tmp_path.rglob("kernel.bin"))


@pytest.mark.skipif(not host.IS_X86_LINUX, reason="elsewhere LLVM loads every kernel")
def test_code_that_calls_a_library_does_not_stand_alone():
    module = binding.parse_assembly("declare void @other()\ndefine void @f() nounwind {call void @other()\nret void}")
    assert compiler.standalone_code(compiler.target_machine(RUNNABLE[0]).emit_object(module)) is None


def test_weights_of_the_wrong_size_never_reach_a_kernel():
    operations = Operations(RUNNABLE[0], Workspace())
    packed = packing.pack_convolution(np.ones((3, 3, 5, 7), "f"), np.ones(7, "f"), RUNNABLE[0], (6, 6))
    with pytest.raises(ValueError, match="contiguous"):
        operations.convolution(operations.to_map(np.ones((1, 4, 4, 70), "f")), packed, 7, True, (6, 6), False)


def pool_arguments():
    source, result = np.arange(4 * 16, dtype="f").reshape(2, 2, 16), np.zeros(16, "f")
    sizes = {"rows": 1, "columns": 1, "channels": 16, "pixel_stride": 16}
    return {"source": source, "result": result, "source_row_stride": 32, "result_row_stride": 16, **sizes}


def test_kernel_arguments_go_by_name_in_any_order():
    arguments = pool_arguments()
    jit.kernel(Pool(RUNNABLE[0]))(**dict(reversed(arguments.items())))
    np.testing.assert_array_equal(arguments["result"], arguments["source"][1, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": None}, r"missing \['rows'\]"),
        ({"depth": 1}, r"unknown \['depth'\]"),
        ({"source": np.zeros(64)}, "source must be an array of float32, not an array of float64"),
        ({"source": 0}, "source must be an array of float32, not int"),
        ({"rows": 1.0}, "rows must be an integer, not float"),
        ({"rows": np.ones(1, int)}, "rows must be an integer, not an array"),
    ],
)
def test_a_wrong_or_missing_argument_never_reaches_a_kernel(change, message):
    arguments = {name: value for name, value in (pool_arguments() | change).items() if value is not None}
    with pytest.raises(TypeError, match=message):
        jit.kernel(Pool(RUNNABLE[0]))(**arguments)
    assert not arguments["result"].any()


def test_swapped_parts_of_packed_weights_are_refused():
    operations = Operations(RUNNABLE[0], Workspace())
    packed = packing.pack_convolution(np.ones((3, 3, 5, 7), "f"), np.ones(7, "f"), RUNNABLE[0], (6, 6))
    swapped = packed._replace(scales=packed.offsets, offsets=packed.scales)
    with pytest.raises(TypeError, match="weight_scales must be an array of float32"):
        operations.convolution(operations.to_map(np.ones((1, 4, 4, 5), "f")), swapped, 7, True, (6, 6), False)


def test_an_unknown_kind_of_layer_is_refused():
    architecture = Architecture("vgg11-lrn", classes=5, size=32, width=1 / 8)
    native = NativeEngine(random_weights(architecture))
    architecture.layers["norm1"] = replace(architecture.layers["norm1"], kind="dropout")
    with pytest.raises(ValueError, match="norm1, a layer of kind 'dropout'"):
        native.run(np.zeros((1, 32, 32, 3), np.uint8), ["fc8"])


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("avx512-amd", r"vpaddw.*zmm[\s\S]*vpdpwssd.*zmm"),
        ("avx512-vnni", r"vpdpwssd.*zmm"),
        ("avx512", r"vpmaddwd.*zmm"),
        ("avx2-vnni", r"\{vex\}\s+vpdpwssd.*ymm"),
        ("neon", r"smlal\s+v\d+\.4s"),
    ],
)
def test_other_cpus_get_their_own_instructions(name, instruction):
    target = TARGETS[name]
    machine = compiler.target_machine(target, f"{target.family}-unknown-linux-gnu")
    assert re.search(instruction, machine.emit_assembly(compiler.optimised(Conv(target, 128, 320, (4, 7)), machine)))


@pytest.mark.parametrize("name", ["conv1_2", "conv3_2", "conv5_1"])
@pytest.mark.parametrize(("target_name", "multiply"), [("avx2-amd", "vpmaddwd"), ("avx512-amd", "vpdpwssd")])
def test_the_product_loop_stays_in_registers(name, target_name, multiply):
    """One spill costs a tenth of its speed."""
    target, layer = TARGETS[target_name], Architecture().layers[name]
    machine = compiler.target_machine(target, "x86_64-unknown-linux-gnu")
    conv = Conv(target, *layer.kernel_shape[2:], tile_for(layer))
    blocks = re.split(r"\n\.LBB\w+:", machine.emit_assembly(compiler.optimised(conv, machine)))
    loop = max(blocks, key=lambda block: block.count(multiply))
    assert loop.count(multiply) >= 48  # a chunk's products, and not the few multiplies of the offsets
    assert not re.search(r"rsp\).*[yz]mm|[yz]mm.*rsp\)", loop)
