"""The GPU code path and the other Keras back ends, on the CPU."""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import CAT, plain_scores, random_weights, rows, run, softmax

from vgg16 import Architecture, Classifier
from vgg16.engines.graph import device
from vgg16.engines.graph.engine import GraphEngine, _Outputs
from vgg16.engines.graph.network import Network
from vgg16.errors import DeviceMemoryError

SMALL = Architecture("vgg11", classes=5, size=32, width=1 / 16)
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)


def test_padded_compiled_half_precision_batches():
    weights = random_weights(SMALL)
    engine = GraphEngine(weights, accelerated=True)
    first, second = (engine.run(PIXELS[:count], ["fc8"])["fc8"] for count in (5, 3))
    assert engine.half_is_safe == {("fc8",): True} and (first[:3] != second).any()
    np.testing.assert_allclose(softmax(second), softmax(plain_scores(weights, PIXELS[:3])), atol=0.005)


@pytest.mark.parametrize("calm_first", [False, True])
def test_half_precision_is_dropped_when_it_overflows(calm_first):
    weights = random_weights(SMALL)
    engine = GraphEngine(weights, accelerated=True)
    if calm_first:
        engine.run(PIXELS[:1], ["fc8"])
    huge = PIXELS[:1] * np.float32(1e4)
    np.testing.assert_allclose(engine.run(huge, ["fc8"])["fc8"], plain_scores(weights, huge), rtol=1e-3)
    assert engine.half_is_safe == {("fc8",): False}


def out_of_memory():
    import tensorflow as tf

    return tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")


def device_with_room_for(monkeypatch, images):
    """Stands in for the compiled model, and gives each image's first pixel. Returns the batch sizes that it saw."""
    sizes = []

    def predict(self, pixels):
        sizes.append(len(pixels))
        if len(pixels) > images:
            raise out_of_memory()
        return {"fc8": pixels[:, 0, 0].astype(np.float32)}

    monkeypatch.setattr(_Outputs, "predict_on_batch", predict)
    return sizes


@pytest.mark.parametrize(("batch_size", "expected"), [(None, {64}), (3, {3}), (4, {4, 1}), (100, {100})])
def test_batches_are_padded_to_the_chosen_size(monkeypatch, batch_size, expected):
    sizes = device_with_room_for(monkeypatch, 100)
    engine = GraphEngine(random_weights(SMALL), accelerated=True, batch_size=batch_size)
    assert (engine.run(PIXELS, ["fc8"])["fc8"] == PIXELS[:, 0, 0]).all()
    assert set(sizes) == expected


def test_a_batch_that_does_not_fit_is_halved_for_good(monkeypatch):
    sizes = device_with_room_for(monkeypatch, 3)
    engine = GraphEngine(random_weights(SMALL), accelerated=True, batch_size=8)
    for _ in range(2):
        assert (engine.run(PIXELS, ["fc8"])["fc8"] == PIXELS[:, 0, 0]).all()
    assert [size for size in sizes if size > 3] == [8, 4] and engine.batch_size == 2


def test_whole_pictures_that_do_not_fit_together_go_one_by_one(monkeypatch):
    engine, pictures = GraphEngine(random_weights(SMALL)), np.tile(PIXELS[:3], (1, 2, 1, 1))
    expected, forward = engine.run(pictures, ["fc8"])["fc8"], Network.forward

    def one_at_most(self, given, outputs):
        if len(given["input"]) > 1:
            raise out_of_memory()
        return forward(self, given, outputs)

    monkeypatch.setattr(Network, "forward", one_at_most)
    np.testing.assert_allclose(engine.run(pictures, ["fc8"])["fc8"], expected, atol=1e-4)
    assert engine.batch_size == 8


def test_no_room_for_one_image(monkeypatch):
    device_with_room_for(monkeypatch, 0)
    with pytest.raises(DeviceMemoryError, match="one image"):
        GraphEngine(random_weights(SMALL), accelerated=True, batch_size=2).run(PIXELS, ["fc8"])


def test_no_room_for_the_weights(monkeypatch):
    trained, fits = Network.trained, {"float32"}

    def load(weights, dtype):
        if dtype not in fits:
            raise out_of_memory()
        return trained(weights, dtype)

    monkeypatch.setattr(Network, "trained", load)
    device_with_room_for(monkeypatch, 1)
    engine = GraphEngine(random_weights(SMALL), accelerated=True)
    assert (engine.run(PIXELS[:1], ["fc8"])["fc8"] == PIXELS[:1, 0, 0]).all()
    assert engine.half_is_safe == {("fc8",): False}
    fits.clear()
    with pytest.raises(DeviceMemoryError, match="the weights"):
        GraphEngine(random_weights(SMALL))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RESOURCE_EXHAUSTED: Failed to allocate request for 392.00MiB", True),
        ("CUDA out of memory. Tried to allocate 392.00 MiB", True),
        ("Failed copying input tensor from CPU:0 to GPU:0: Dst tensor is not initialized.", True),
        ("INTERNAL: no kernel image is available", False),
    ],
)
def test_which_errors_mean_a_full_device(text, expected):
    assert device.is_out_of_memory(RuntimeError(text)) == expected


def test_tensorflow_runs_without_tf32_and_gets_its_setting_back(monkeypatch):
    import tensorflow as tf

    tf32_is_on, seen, apply = tf.config.experimental.tensor_float_32_execution_enabled, [], Network.apply

    def watched(*arguments):
        seen.append(tf32_is_on())
        return apply(*arguments)

    monkeypatch.setattr(Network, "apply", watched)
    engine = GraphEngine(random_weights(SMALL))
    engine.run(PIXELS, ["conv1_1"])
    engine.run(np.tile(PIXELS, (1, 2, 1, 1)), ["conv1_1"])
    assert all(tf32_is_on() for _ in engine.each_layer(PIXELS))
    assert set(seen) == {False}


def test_xla_is_told_to_use_true_float32():
    import tensorflow as tf

    def program():
        convolve = tf.function(lambda x: tf.nn.conv2d(x, x, 1, "SAME"), jit_compile=True)
        return convolve.experimental_get_compiler_ir(tf.ones((3, 3, 3, 3)))("hlo")

    with device.true_float32():
        with device.true_float32():
            pass  # as when another engine finishes first
        assert "operand_precision={highest,highest}" in program()
    assert "highest" not in program()


@pytest.mark.skipif(not find_spec("jax"), reason="jax is not installed")
def test_jax_is_told_to_use_true_float32():
    script = """
import jax, keras, numpy
from vgg16.engines.graph.device import true_float32
def program():
    return jax.jit(lambda x: keras.ops.conv(x, x)).lower(numpy.ones((3, 3, 3, 3), "float32")).as_text()
with true_float32():
    assert "HIGHEST" in program()
assert "HIGHEST" not in program()
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"KERAS_BACKEND": "jax"}, check=True)


@pytest.mark.parametrize(("switch", "on", "off"), [("fp32_precision", "tf32", "ieee"), ("allow_tf32", True, False)])
def test_a_stand_in_for_torch_is_told_to_use_true_float32(monkeypatch, switch, on, off):
    conv, matmul = SimpleNamespace(**{switch: on}), SimpleNamespace(**{switch: on})
    cudnn = SimpleNamespace(conv=conv) if switch == "fp32_precision" else conv
    backends = SimpleNamespace(cudnn=cudnn, cuda=SimpleNamespace(matmul=matmul))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(backends=backends))
    monkeypatch.setattr("keras.backend.backend", lambda: "torch")
    with device.true_float32():
        assert vars(conv) == vars(matmul) == {switch: off}
    assert vars(conv) == vars(matmul) == {switch: on}


def test_an_unknown_kind_of_layer_is_refused():
    with pytest.raises(ValueError, match="'swish'"):
        Network(SMALL, upto="pool1").apply(replace(SMALL.layers["pool1"], kind="swish"), [PIXELS])


@pytest.mark.parametrize(
    ("driver", "gpu", "images", "expected"),
    [
        (True, True, 10**6, "tensorflow"),
        (True, True, 10, "native"),
        (True, False, 10**6, "native"),
        (False, True, 10**6, "native"),
    ],
)
def test_auto_takes_a_gpu_for_a_large_job(monkeypatch, driver, gpu, images, expected):
    monkeypatch.setattr("vgg16.engines.choice._GPU_DEVICES", [os.devnull] if driver else [])
    monkeypatch.setattr("vgg16.engines.graph.device.has_gpu", lambda: gpu)
    assert Classifier(random_weights(SMALL), expected_images=images).engine == expected


@pytest.mark.parametrize("backend", ["jax", "torch"])
@pytest.mark.parametrize("protocol", ["single", "dense"])
def test_other_back_ends(workdir, backend, protocol):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    words = ["classify", CAT, "--format", "jsonl", "--protocol", protocol]
    [ours], [theirs] = (
        rows(run(*words).out),
        rows(run(*words, "--engine", "tensorflow", env=os.environ | {"KERAS_BACKEND": backend}).out),
    )
    assert theirs["predictions"] == [
        p | {"probability": pytest.approx(p["probability"], abs=0.002)} for p in ours["predictions"]
    ]


@pytest.mark.parametrize("step", ["__init__", "run"])
def test_auto_goes_back_to_the_cpu_when_the_gpu_is_full(monkeypatch, step):
    def full(*_, **__):
        raise DeviceMemoryError("the GPU is full")

    monkeypatch.setattr("vgg16.engines.choice._gpu_would_pay", lambda images, threads: True)
    monkeypatch.setattr(GraphEngine, step, full)
    weights = random_weights(SMALL)
    classifier = Classifier(weights)
    assert classifier.classify(CAT) == Classifier(weights, engine="native").classify(CAT)
    assert classifier.engine == "native"
    with pytest.raises(DeviceMemoryError):
        Classifier(weights, engine="tensorflow").classify(CAT)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the fault is in oneDNN's code for x86")
def test_one_image_never_gets_onednns_reference_code(workdir):
    without_avx512 = {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1"}
    done = run("classify", CAT, "--trace", "--engine", "tensorflow", "-o", "r.jsonl", env=os.environ | without_avx512)
    convolutions = [line for line in done.out.splitlines() if ",exec,cpu,convolution," in line]
    assert "oneDNN" not in done.err and convolutions and not [line for line in convolutions if ",ref" in line]
    [ours], [theirs] = rows(run("classify", CAT, "--format", "jsonl").out), rows(Path("r.jsonl").read_text())
    assert theirs["predictions"][0]["probability"] == pytest.approx(ours["predictions"][0]["probability"], abs=0.002)
