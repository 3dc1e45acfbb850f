"""The GPU code path and the other Keras back ends, on the CPU."""

import os
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import CAT, plain_scores, random_weights, rows, run, softmax

from vgg16 import Architecture, Classifier
from vgg16.graph.engine import GraphEngine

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
    monkeypatch.setattr("vgg16.classifier._GPU_DEVICES", [os.devnull] * driver)
    monkeypatch.setattr("vgg16.graph.engine.has_gpu", lambda: gpu)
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
