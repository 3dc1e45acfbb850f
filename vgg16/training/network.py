"""The Keras network, with the arithmetic and the gradients that suit training."""

import os
from functools import cache
from itertools import product

from vgg16.engines.graph.device import has_gpu
from vgg16.engines.graph.network import Network, Tensor
from vgg16.kernels.host import x86_features
from vgg16.model.architecture import FEATURE_EPSILON, Layer
from vgg16.training.frameworks import tf
from vgg16.weights import Weights

_WIDE = 256  # input channels from which `_convolve_wide` beats oneDNN's own gradient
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

    def apply(self, layer: Layer, sources: list[Tensor]) -> Tensor:
        """As in `Network`."""
        if layer.kind == "features":
            roots = map(_root_with_bounded_slope, sources)
            return tf.concat([tf.math.l2_normalize(root, axis=-1, epsilon=0) for root in roots], axis=-1)
        if self._in_bfloat16 and layer.kind == "conv" and layer.kernel_shape[2] >= _WIDE and layer.relu:
            kernel, bias = (tf.cast(variable, tf.bfloat16) for variable in self.layers[layer.weights].weights)
            return tf.nn.relu(tf.nn.bias_add(_convolve_wide(tf.cast(sources[0], tf.bfloat16), kernel), bias))
        return super().apply(layer, sources)


def _root_with_bounded_slope(means: Tensor) -> Tensor:
    """A square root is infinitely steep at 0, so a channel that barely fired would swamp the batch's gradient."""
    floor = tf.stop_gradient(_SOFTENING * tf.reduce_mean(means, axis=-1, keepdims=True)) + FEATURE_EPSILON
    softened = tf.sqrt(means + floor)
    return softened + tf.stop_gradient(tf.sqrt(means + FEATURE_EPSILON) - softened)


@tf.custom_gradient
def _convolve_wide(x: Tensor, kernel: Tensor) -> tuple[Tensor, object]:
    """A convolution whose kernel's gradient is a matrix product for each of its cells."""
    side, _, inputs, outputs = kernel.shape
    _, rows, columns, _ = x.shape

    def gradients(above: Tensor) -> tuple[Tensor, Tensor]:
        margin = (side // 2, side // 2)
        padded, flat = tf.pad(x, [(0, 0), margin, margin, (0, 0)]), tf.reshape(above, (-1, outputs))
        shifted = (padded[:, top : top + rows, left : left + columns] for top, left in product(range(side), repeat=2))
        cells = [tf.matmul(tf.reshape(part, (-1, inputs)), flat, transpose_a=True) for part in shifted]
        return tf.nn.conv2d_transpose(above, kernel, tf.shape(x), 1), tf.reshape(tf.stack(cells), kernel.shape)

    return tf.nn.conv2d(x, kernel, 1, "SAME"), gradients
