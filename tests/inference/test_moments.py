"""The moments layer, against eigenvalues in float64, which share no arithmetic with the engines."""

import numpy as np
import onnxruntime
import pytest
from helpers import blobs, random_weights, shares, softmax

from vgg16 import Architecture, Classifier, embed, export
from vgg16.engines.graph.network import Network
from vgg16.engines.native.moments import moments


def plain_moments(image, side):
    cells = image.reshape(-1, image.shape[-1]).astype(float)
    folded = cells[:, : cells.shape[1] // side * side].reshape(len(cells), -1, side).sum(axis=1)
    values, vectors = np.linalg.eigh(folded.T @ folded / (folded**2).sum())
    roots, inverse_roots = values, 1
    for _ in range(5):
        step = (3 - inverse_roots * roots) / 2
        roots, inverse_roots = roots * step, inverse_roots * step
    upper = (vectors * roots @ vectors.T)[np.triu_indices(side)]
    return upper / np.linalg.norm(upper)


@pytest.mark.parametrize(("shape", "side"), [((1, 1, 8), 8), ((14, 14, 512), 128), ((9, 31, 307), 102)])
def test_both_engines_follow_the_description(shape, side):
    maps = np.random.default_rng(0).normal(0, 300, (3, *shape)).clip(0).astype("f")
    maps[2] = 0
    architecture = Architecture(classes=2, size=32, width=1 / 32, head="moments")
    graph = Network(architecture).apply(architecture.layers["pairs_pool4"], [maps])
    for found in moments(maps), np.asarray(graph):
        np.testing.assert_allclose(found[:2], [plain_moments(image, side) for image in maps[:2]], atol=1e-5)
        assert not found[2].any()


def test_onnx_folds_channels_as_the_engines_do(tmp_path):
    weights = random_weights(Architecture(classes=5, size=64, width=0.303, head="moments"))
    weights["fc8"][0][...] *= 30  # so that a small change in the features shows
    export(tmp_path / "a.onnx", weights)
    classifier = Classifier(weights)
    pixels = np.stack([classifier.network_input(blobs(seed)) for seed in (0, 1)]).astype("f")
    [found] = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"input": pixels})
    assert shares(classifier.classify(blobs(1))) == pytest.approx(dict(enumerate(found[1])), abs=2e-3)


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
def test_a_long_picture_gives_the_moments_of_the_whole(engine):
    weights = random_weights(Architecture(classes=10, size=64, width=1 / 8, head="moments"))
    weights["fc8"][0][...] *= 30
    whole = np.array(blobs(0, (100, 1700)))
    whole[-300:] = np.random.default_rng(0).integers(0, 256, whole[-300:].shape)  # unlike the rest
    in_one_piece = Classifier(weights).layer_outputs([whole], ["fc8"], views=lambda _: [whole, whole[:, ::-1]])
    expected = softmax(next(in_one_piece).value["fc8"]).mean(axis=0)
    classifier = Classifier(weights, engine=engine, protocol="dense", scales=[100], top_k=10)
    assert shares(classifier.classify(whole)) == pytest.approx(dict(enumerate(expected)), abs=2e-3)


def test_an_embedding_stays_as_short_as_the_averages():
    classifier = Classifier(random_weights(Architecture(classes=2, size=32, width=1 / 8, head="moments")))
    assert next(embed(classifier, [blobs(0)])).vector.shape == (32 + 6 * 64,)
