"""Batch normalisation of the features, which is folded into the output layer when the model is written."""

import numpy as np

from vgg16.engines.graph.network import Tensor
from vgg16.training.frameworks import tf
from vgg16.weights.model import Pair

# The length of a standardised row. It makes the output layer learn a few times faster than the convolutions.
_LENGTH = 200
_VARIANCE_FLOOR = 0.1  # as a share of the mean variance, so that a silent feature isn't magnified
_TRUSTED_PHOTOS = 16  # smaller passes lean on the running statistics
_REMEMBERED_PHOTOS = 50


class Standardiser:
    """Starts from the statistics of `sample`, which has a row of features for each of some photos."""

    def __init__(self, sample: np.ndarray) -> None:
        self.mean, self.variance = tf.Variable(sample.mean(axis=0)), tf.Variable(sample.var(axis=0))
        self.variables = [self.mean, self.variance]

    def restart(self, sample: np.ndarray) -> None:
        """Forget the running statistics, which lag far behind the features when an epoch has few updates."""
        self.mean.assign(sample.mean(axis=0))
        self.variance.assign(sample.var(axis=0))

    def __call__(self, features: Tensor) -> Tensor:
        """Standardise one training pass, and remember its statistics."""
        photos = tf.cast(tf.shape(features)[0], tf.float32)
        trust, rate = tf.minimum(1.0, (photos - 1) / (_TRUSTED_PHOTOS - 1)), photos / (photos + _REMEMBERED_PHOTOS)
        own_mean = tf.reduce_mean(features, axis=0)
        centred = features - (trust * own_mean + (1 - trust) * self.mean)
        own_variance = tf.reduce_mean(tf.square(centred), axis=0)
        scales = _scales(trust * own_variance + (1 - trust) * self.variance)
        self.mean.assign_add(rate * (own_mean - self.mean))
        self.variance.assign_add(rate * (own_variance - self.variance))
        return centred * scales

    def folded_into(self, dense: Pair) -> Pair:
        """The layer that gives, from plain features, what `dense` gives from standardised ones."""
        kernel = dense[0] * _scales(self.variance).numpy()[:, None]
        return kernel, dense[1] - self.mean.numpy() @ kernel


def _scales(variance: Tensor) -> Tensor:
    floor = _VARIANCE_FLOOR * tf.stop_gradient(tf.reduce_mean(variance)) + 1e-12
    return _LENGTH * tf.math.rsqrt((variance + floor) * variance.shape[0])
