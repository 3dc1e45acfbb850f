"""Fitting a new first block to give what the pretrained one gives at pool1."""

import numpy as np

from vgg16.engines.graph.network import Network, Tensor
from vgg16.errors import UsageError
from vgg16.images.crops import crop
from vgg16.images.loading import load_picture
from vgg16.model.architecture import Architecture
from vgg16.training.frameworks import keras, tf
from vgg16.training.history import Listener
from vgg16.training.settings import Settings
from vgg16.weights import Weights
from vgg16.weights.model import Pair

_PHOTOS, _BATCH, _SIDE = 400, 8, 24
_PEAK_RATE, _WARM_SHARE = 1e-2, 0.3


def fit_first_block(
    base: Weights, architecture: Architecture, paths: list[str], settings: Settings, listener: Listener
) -> dict[str, Pair]:
    """The new block's weights, by layer. Raises UsageError if the fit diverges."""
    keras.utils.set_random_seed(settings.seed)
    rng, updates = np.random.default_rng(settings.seed), settings.block_updates
    pictures = (load_picture(path, 256, settings.bit_depth) for path in rng.permutation(paths)[:_PHOTOS])
    photos = np.stack([crop(picture, "center", 224) for picture in pictures])
    teacher = Network(base.architecture, base.mean, base, upto="pool1")
    student = Network(architecture, base.mean, upto="pool1", for_training=True)
    variables = [variable for layer in student.layers.values() for variable in layer.trainable_variables]
    warm = int(updates * _WARM_SHARE)
    rate = keras.optimizers.schedules.CosineDecay(
        _PEAK_RATE / 25, updates - warm, warmup_target=_PEAK_RATE, warmup_steps=warm
    )
    optimizer = keras.optimizers.Adam(rate, global_clipnorm=1.0)

    def patches(count: int) -> np.ndarray:
        places = zip(rng.integers(len(photos), size=count), *rng.integers(224 - _SIDE, size=(2, count)), strict=True)
        return np.stack([photos[n, y : y + _SIDE, x : x + _SIDE] for n, y, x in places]).astype(np.float32)

    def squared_error(pixels: Tensor) -> Tensor:
        wanted = teacher.forward({"input": pixels}, ["pool1"])["pool1"]
        found = student.forward({"input": pixels}, ["pool1"])["pool1"]
        return tf.reduce_mean(tf.square(found - wanted))

    sample = tf.constant(patches(256))
    variance = float(tf.math.reduce_variance(teacher.forward({"input": sample}, ["pool1"])["pool1"]))

    @tf.function(autograph=False)
    def update(pixels: Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = squared_error(pixels) / variance
        optimizer.apply(tape.gradient(loss, variables), variables)

    for _ in listener.progress(range(updates), updates):
        update(patches(_BATCH))
    left = float(squared_error(sample)) / variance
    if not np.isfinite(left):
        raise UsageError(f"the {architecture.name} block diverged; try fewer `steps` or another `seed`")
    listener.say(f"The {architecture.name} block leaves {left:.2%} of pool1's variance unexplained")
    return student.arrays()
