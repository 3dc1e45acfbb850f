import numpy as np
import pytest
from helpers import CAT, blobs, plain_pooled_scores, plain_scores, random_weights, shares, softmax

from vgg16 import Architecture, Classifier, Vgg16Error
from vgg16.inference.protocols import PROTOCOLS


def test_ten_crop_is_the_mean_over_ten_crops(tiny):
    whole = np.asarray(blobs(0, (90, 80)))
    crops = [whole[top : top + 64, left : left + 64] for left, top in ((0, 0), (26, 0), (0, 16), (26, 16), (13, 8))]
    expected = softmax(plain_scores(tiny.weights, np.array(crops + [crop[:, ::-1] for crop in crops]))).mean(axis=0)
    result = Classifier(tiny.weights, protocol="ten-crop", scales=[80], top_k=10).classify(whole)
    assert shares(result) == pytest.approx(dict(enumerate(expected)), abs=1e-3)


@pytest.mark.parametrize("size", [(130, 100), (2500, 100), (100, 1700)])
def test_dense_slides_the_fc_layers_over_the_whole_picture(tiny, size):
    """The long ones run in pieces, which must not show."""
    whole, weights = np.asarray(blobs(0, size)), tiny.weights
    expected = []
    [outcome] = tiny.layer_outputs([whole], ["pool5"], views=lambda picture: [whole, whole[:, ::-1]])
    for x in outcome.value["pool5"]:
        x = np.array([x[r : r + 2, c : c + 2].ravel() for r in range(len(x) - 1) for c in range(x.shape[1] - 1)])
        for name in "fc6", "fc7":
            x = np.maximum(x @ weights[name][0] + weights[name][1], 0)
        expected.append(softmax((x @ weights["fc8"][0] + weights["fc8"][1]).mean(axis=0)))
    classifier = Classifier(weights, protocol="dense", scales=[100], top_k=10)
    assert shares(classifier.classify(whole)) == pytest.approx(dict(enumerate(np.mean(expected, axis=0))), abs=5e-4)


@pytest.mark.parametrize(("protocol", "views"), list(zip(PROTOCOLS, (1, 2, 10, 2, 6, 150), strict=True)))
def test_engines_agree_on_each_protocol(tiny, protocol, views):
    native, graph = (
        Classifier(tiny.weights, engine=name, protocol=protocol, top_k=10) for name in ("native", "tensorflow")
    )
    [(result, count)] = native.classify_with_previews(
        [CAT], lambda picture: len(native.protocol.views(picture, tiny.weights.architecture))
    )
    assert count == views
    assert shares(result) == pytest.approx(shares(graph.classify(CAT)), abs=2e-3)


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
@pytest.mark.parametrize("size", [(130, 100), (790, 100), (100, 1700)])
def test_a_pooled_head_sees_a_long_picture_whole(engine, size):
    weights = random_weights(Architecture(classes=10, size=64, width=1 / 8, head="pooled"))
    weights["fc8"][0][...] *= 30  # so that a small change in the features shows
    whole = np.array(blobs(0, size))
    whole[-300:, -300:] = np.random.default_rng(0).integers(0, 256, whole[-300:, -300:].shape)  # unlike the rest
    expected = softmax(plain_pooled_scores(weights, np.stack([whole, whole[:, ::-1]]))).mean(axis=0)
    classifier = Classifier(weights, engine=engine, protocol="dense", scales=[100], top_k=10)
    assert shares(classifier.classify(whole)) == pytest.approx(dict(enumerate(expected)), abs=2e-3)


def test_dense_refuses_a_strip(tiny):
    with pytest.raises(Vgg16Error, match="32 times"):
        Classifier(tiny.weights, protocol="dense").classify(np.zeros((1, 60_000, 3), np.uint8))
