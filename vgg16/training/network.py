"""The Keras network, with the arithmetic and the gradients that suit training."""

import os
from collections import Counter
from functools import cache

from vgg16.engines.graph.device import has_gpu
from vgg16.engines.graph.network import Network, Tensor, convolved
from vgg16.engines.protocol import Arrays
from vgg16.kernels.host import x86_features
from vgg16.model.architecture import FEATURE_EPSILON, Layer
from vgg16.training import convolutions
from vgg16.training.frameworks import tf
from vgg16.training.normaliser import Normaliser
from vgg16.weights import Weights
from vgg16.weights.model import Pair

_WIDE = 256  # channels from which our own convolutions beat TensorFlow's
_SOFTENING = 0.1  # as a share of a layer's mean output


@cache
def bfloat16_is_fast() -> bool:
    """Whether TensorFlow will convolve on the CPU, with its bfloat16 instructions. Emulating them is very slow."""
    from tensorflow.python.util import _pywrap_util_port

    is_held_back = "ONEDNN_MAX_CPU_ISA" in os.environ or "DNNL_MAX_CPU_ISA" in os.environ
    if has_gpu() or is_held_back or not _pywrap_util_port.IsMklEnabled():
        return False
    return "avx512bf16" in x86_features()


class TrainingNetwork(Network):
    """Its variables, and its dense layers, are float32 even where its convolutions are bfloat16."""

    def __init__(self, start: Weights) -> None:
        self._in_bfloat16 = bfloat16_is_fast()
        dtype = "mixed_bfloat16" if self._in_bfloat16 else "float32"
        super().__init__(start.architecture, start.mean, start, dtype, for_training=True)
        self.normalisers: dict[str, Normaliser] = {}

    def normalise(self, sample: Arrays, remembered_photos: int) -> None:
        """From now on, normalise the convolutions after `sample`, which holds some layers' outputs for some photos."""
        layers, values = self.architecture.needed_for([self.architecture.feature_layer], sample), dict(sample)
        uses = Counter(layer.weights for layer in layers)
        for layer in layers:
            sources = [values[name] for name in layer.sources]
            values[layer.name] = self.apply(layer, sources)
            # A kernel that several steps share could not take up the statistics of each.
            if layer.kind == "conv" and not layer.is_first and uses[layer.weights] == 1:
                self.normalisers[layer.weights] = Normaliser(self._without_bias(layer, sources[0]), remembered_photos)

    def arrays(self) -> dict[str, Pair]:
        """As in `Network`, with any normalisation folded in."""
        arrays = super().arrays()
        return arrays | {name: normaliser.folded_into(arrays[name]) for name, normaliser in self.normalisers.items()}

    def apply(self, layer: Layer, sources: list[Tensor]) -> Tensor:
        """As in `Network`."""
        if layer.kind == "features":
            roots = map(_root_with_bounded_slope, sources)
            return tf.concat([tf.math.l2_normalize(root, axis=-1, epsilon=0) for root in roots], axis=-1)
        if layer.kind != "conv" or layer.is_first:
            return super().apply(layer, sources)
        x, bias = self._without_bias(layer, sources[0]), self.layers[layer.weights].bias
        if normaliser := self.normalisers.get(layer.weights):
            x = normaliser(x, bias)
        else:
            x = tf.nn.bias_add(x, tf.cast(bias, x.dtype))
        return tf.nn.relu(x) if layer.relu else x

    def _without_bias(self, layer: Layer, x: Tensor) -> Tensor:
        dtype = tf.bfloat16 if self._in_bfloat16 else tf.float32
        x, kernel = tf.cast(x, dtype), tf.cast(self.layers[layer.weights].kernel, dtype)
        side, _, inputs, outputs = layer.kernel_shape
        if self._in_bfloat16 and inputs >= _WIDE:
            return convolutions.with_product_gradient(x, kernel)
        if not self._in_bfloat16 and outputs >= _WIDE and side == 3 and not has_gpu():
            return convolutions.by_winograd(x, kernel)
        return convolved(lambda images: tf.nn.conv2d(images, kernel, 1, "SAME"), x)


def _root_with_bounded_slope(means: Tensor) -> Tensor:
    """A square root is infinitely steep at 0, so a channel that barely fired would swamp the batch's gradient."""
    floor = tf.stop_gradient(_SOFTENING * tf.reduce_mean(means, axis=-1, keepdims=True)) + FEATURE_EPSILON
    softened = tf.sqrt(means + floor)
    return softened + tf.stop_gradient(tf.sqrt(means + FEATURE_EPSILON) - softened)
