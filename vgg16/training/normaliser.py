"""Batch normalisation of a pretrained convolution, which is folded into it when the model is written.

VGG has none, and without it a rate that is high enough to learn much in a few epochs wrecks the pretrained features.
"""

import numpy as np

from vgg16.engines.graph.network import Tensor
from vgg16.training.frameworks import tf
from vgg16.weights.model import Pair

_EPSILON = 2e-5  # oneDNN and cuDNN take none much smaller


class Normaliser:
    """Holds each channel at the mean and the spread that it had in `sample`, so at first it changes next to nothing.

    Args:
        sample: The convolution's outputs for some photos, without its bias.
        remembered_photos: About how many of the latest photos the running statistics come from.
    """

    def __init__(self, sample: Tensor, remembered_photos: int) -> None:
        mean, variance = tf.nn.moments(tf.cast(sample, tf.float32), axes=(0, 1, 2))
        self._centre, self._spread = tf.Variable(mean), tf.Variable(tf.sqrt(variance + _EPSILON))
        self._mean, self._variance = tf.Variable(mean), tf.Variable(variance)
        self._remembered_photos = remembered_photos
        self.variables = [self._centre, self._spread, self._mean, self._variance]

    def __call__(self, outputs: Tensor, bias: Tensor) -> Tensor:
        """Normalise one training pass, add the bias, and remember the pass's statistics."""
        normalised, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            outputs, self._spread, self._centre + bias, epsilon=_EPSILON
        )
        rate = tf.minimum(1.0, tf.cast(tf.shape(outputs)[0], tf.float32) / self._remembered_photos)
        self._mean.assign_add(rate * (mean - self._mean))
        self._variance.assign_add(rate * (variance - self._variance))
        return normalised

    def folded_into(self, convolution: Pair) -> Pair:
        """The plain convolution that gives what this one gives once it is normalised."""
        centre, spread, mean, variance = (variable.numpy() for variable in self.variables)
        gain = spread / np.sqrt(variance + _EPSILON)
        return convolution[0] * gain, convolution[1] + centre - mean * gain
