"""Fine-tuning: what it gains, what it keeps, and the arithmetic that makes it fast."""

import os
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import CAT, convolve, random_weights
from PIL import Image

from vgg16 import Architecture, Classifier, Vgg16Error, evaluate, train
from vgg16.images.loading import load_picture
from vgg16.training import convolutions, network
from vgg16.training.augment import Augmenter
from vgg16.training.checkpoint import Checkpoint, State
from vgg16.training.descent import Descent, one_cycle
from vgg16.training.frameworks import tf
from vgg16.training.history import Listener, Score, Step
from vgg16.training.normaliser import Normaliser
from vgg16.training.standardiser import Standardiser

pytestmark = pytest.mark.usefixtures("workdir")
TUNING = {"method": "finetune", "size": 32, "crop": "squash", "batch_size": 16, "learning_rate": 2e-3, "epochs": 6}


@pytest.fixture
def stripes(workdir):
    """Faint stripes in noise, which the random features of the tiny weights tell apart only poorly."""
    rng = np.random.default_rng(0)
    for part, count in ("train", 64), ("val", 30):
        for name, axes in ("flat", (32, 1, 1)), ("upright", (1, 32, 1)):
            os.makedirs(f"stripes/{part}/{name}")
            for number in range(count):
                wave = 16 * np.sin(np.arange(32) * 0.8 + rng.uniform(0, 7)).reshape(axes)
                pixels = rng.uniform(80, 170, 3) + wave + rng.normal(0, 25, (32, 32, 3))
                Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(f"stripes/{part}/{name}/{number}.png")


def stopped_at(start):
    def say(text):
        if text.startswith(start):
            raise KeyboardInterrupt

    return Listener(say)


def test_it_beats_the_head_and_a_stopped_run_resumes_to_the_same_model(stripes):
    whole = train("stripes", "whole.safetensors", **TUNING)
    assert whole.best.validation.accuracy > whole.history[0].validation.accuracy + 0.05
    assert evaluate(Classifier("whole.safetensors"), "stripes/val").top1 == whole.best.validation.accuracy
    with pytest.raises(KeyboardInterrupt):
        train("stripes", "stopped.safetensors", listener=stopped_at("Epoch 2"), **TUNING)
    resumed = train("stripes", "stopped.safetensors", resume=True, **TUNING)
    for name in "conv3_1", "fc8":
        np.testing.assert_allclose(resumed.weights[name][0], whole.weights[name][0], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("is_tuning", "kept"), [(True, 2), (False, 1)])
def test_fine_tuning_keeps_the_least_loss_and_scratch_the_most_right(is_tuning, kept):
    scores = [Score(0.24, 0.92), Score(0.30, 0.93), Score(0.22, 0.91)]
    state = State(None, [Step("epoch", epoch, score, score) for epoch, score in enumerate(scores)])
    assert Descent.best_step.fget(SimpleNamespace(is_tuning=is_tuning, state=state)).at == kept


def test_a_checkpoint_with_other_variables_is_refused_and_kept(stripes, monkeypatch):
    save = Checkpoint.save
    monkeypatch.setattr(Checkpoint, "save", lambda self, state: save(self, replace(state, variables=[np.zeros(3)])))
    with pytest.raises(KeyboardInterrupt):
        train("stripes", "model.safetensors", listener=stopped_at("Keeping"), **TUNING | {"epochs": 0})
    with pytest.raises(Vgg16Error, match="another release"):
        train("stripes", "model.safetensors", resume=True, **TUNING)
    assert os.path.exists("model.safetensors.checkpoint")


def test_the_rate_rises_for_a_quarter_of_the_run_and_falls_to_nothing():
    assert [one_cycle(eighths / 8) for eighths in (0, 1, 2, 5, 8)] == pytest.approx([0, 0.5, 1, 0.5, 0])


def test_a_normaliser_starts_by_changing_nothing():
    rng = np.random.default_rng(0)
    outputs, bias = (rng.normal(3, 2, shape).astype(np.float32) for shape in ((32, 4, 4, 5), 5))
    np.testing.assert_allclose(Normaliser(outputs, 32)(outputs, bias), outputs + bias, atol=1e-4)


def test_a_normaliser_holds_a_changed_convolution_at_its_first_statistics_and_folds_into_it():
    rng = np.random.default_rng(0)
    x, bias = rng.uniform(0, 2, (32, 8, 8, 3)), rng.normal(size=5).astype(np.float32)
    first, changed = rng.normal(size=(2, 3, 3, 3, 5))
    before, after = (convolve(x, kernel, 0).astype(np.float32) for kernel in (first, 3 * changed))
    normaliser = Normaliser(before, remembered_photos=32)
    normalised = normaliser(after, bias).numpy()
    np.testing.assert_allclose(normalised.mean(axis=(0, 1, 2)), before.mean(axis=(0, 1, 2)) + bias, atol=1e-3)
    np.testing.assert_allclose(normalised.std(axis=(0, 1, 2)), before.std(axis=(0, 1, 2)), rtol=1e-3)
    np.testing.assert_allclose(convolve(x, *normaliser.folded_into((3 * changed, bias))), normalised, atol=0.01)


def test_folding_the_standardiser_keeps_the_scores():
    rng = np.random.default_rng(0)
    features = (rng.normal(3, 1, (40, 7)) * [1, 2, 5, 0.1, 0, 1, 1]).astype(np.float32)
    dense = rng.normal(size=(7, 3)).astype(np.float32), rng.normal(size=3).astype(np.float32)
    standardiser = Standardiser(features)
    kernel, bias = standardiser.folded_into(dense)
    standardised = standardiser(tf.constant(features)).numpy()
    np.testing.assert_allclose(standardised.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(features @ kernel + bias, standardised @ dense[0] + dense[1], atol=0.01)


def test_a_pass_of_one_photo_is_standardised_like_the_others():
    features = np.random.default_rng(0).normal(3, 1, (40, 7)).astype(np.float32)
    together, alone = (Standardiser(features)(tf.constant(rows)).numpy() for rows in (features, features[:1]))
    np.testing.assert_allclose(alone, together[:1], atol=1e-3)


def test_the_running_statistics_follow_the_features():
    rng = np.random.default_rng(0)
    standardiser = Standardiser(rng.normal(0, 1, (32, 4)).astype(np.float32))
    for _ in range(12):
        standardiser(tf.constant(rng.normal(5, 3, (500, 4)), tf.float32))
    assert standardiser.mean.numpy() == pytest.approx([5] * 4, abs=0.4)
    assert standardiser.variance.numpy() == pytest.approx([9] * 4, rel=0.2)


@pytest.mark.parametrize(
    ("convolution", "side", "shape"),
    [(convolutions.with_product_gradient, side, (5, 4)) for side in (1, 3)]
    + [(convolutions.by_winograd, 3, shape) for shape in ((1, 1), (2, 3), (5, 4), (8, 14))],
)
def test_our_convolutions_have_the_values_and_gradients_of_a_convolution(convolution, side, shape):
    """A convolution is linear in each argument, so a gradient times any change is the change in the result."""
    rng = np.random.default_rng(side)
    x, other_x = rng.normal(size=(2, 2, *shape, 3))
    kernel, other_kernel = rng.normal(size=(2, side, side, 3, 6))
    above = rng.normal(size=(2, *shape, 6))
    arguments = [tf.constant(array, tf.float32) for array in (x, kernel)]
    with tf.GradientTape() as tape:
        tape.watch(arguments)
        output = convolution(*arguments)
    by_x, by_kernel = tape.gradient(output, arguments, tf.constant(above, tf.float32))
    np.testing.assert_allclose(output, convolve(x, kernel, 0), atol=0.02)
    assert np.sum(by_x * other_x) == pytest.approx(np.sum(above * convolve(other_x, kernel, 0)), abs=0.1)
    assert np.sum(by_kernel * other_kernel) == pytest.approx(np.sum(above * convolve(x, other_kernel, 0)), abs=0.1)


@pytest.mark.parametrize("in_bfloat16", [False, True])
def test_training_sees_the_features_that_prediction_does(monkeypatch, in_bfloat16):
    if in_bfloat16 and not network.bfloat16_is_fast():
        pytest.skip("needs a CPU with bfloat16 instructions")
    monkeypatch.setattr(network, "bfloat16_is_fast", lambda: in_bfloat16)
    monkeypatch.setattr(network, "_WIDE", 32)
    classifier = Classifier(random_weights(Architecture(classes=2, size=32, width=1 / 8, head="pooled")))
    wanted = next(classifier.layer_outputs([CAT], ["input", "features"])).value
    pixels = tf.constant(wanted["input"].repeat(2, axis=0))
    found = network.TrainingNetwork(classifier.weights).forward({"input": pixels}, ["features"])["features"]
    np.testing.assert_allclose(found[:1], wanted["features"], atol=0.03 if in_bfloat16 else 0.005)


def test_a_channel_that_barely_fired_does_not_swamp_the_gradient():
    means = tf.constant([[1e-9, 1.0, 4.0]])
    with tf.GradientTape() as tape:
        tape.watch(means)
        roots = network._root_with_bounded_slope(means)
    np.testing.assert_allclose(roots, [[0, 1, 2]], atol=1e-4)
    faint, usual, _ = tape.gradient(roots, means).numpy()[0]
    assert usual == pytest.approx(0.5, rel=0.1) and usual < faint < 4 * usual


def test_a_shift_moves_a_whole_photo_by_at_most_a_sixteenth(tiny):
    classifier = Classifier(tiny.weights, crop="squash")
    picture, augment = load_picture(CAT), Augmenter(classifier.protocol, ["shift"], None)
    plain = classifier.network_input(picture)
    middles = {plain[top : top + 56, left : left + 56].tobytes() for top in range(9) for left in range(9)}
    found = {augment(picture, seed)[4:60, 4:60].tobytes() for seed in range(20)}
    assert len(found) > 10 and found <= middles
