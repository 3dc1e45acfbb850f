"""Two ways to convolve wide layers on a CPU that train faster than TensorFlow's own. Both pad as "SAME" does."""

from itertools import product
from math import ceil

import numpy as np

from vgg16.engines.graph.network import Tensor
from vgg16.engines.native import transforms
from vgg16.training.frameworks import tf

_SIDE = 4  # of a tile of outputs
_SPAN = _SIDE + 2  # of the tile of inputs that they need, and of its transform
_POSITIONS = _SPAN * _SPAN


def by_winograd(x: Tensor, kernel: Tensor) -> Tensor:
    """A 3 × 3 convolution in a quarter of the products, as docs/engine.md explains. bfloat16 is too coarse for it.

    Every step is a matrix product or a reordering, so TensorFlow works out gradients that save as much.
    """
    _, rows, columns, inputs = x.shape
    outputs, down, across = kernel.shape[-1], ceil(rows / _SIDE), ceil(columns / _SIDE)

    # Rows and columns go first, so that each transform is one product over all images and channels.
    x = tf.transpose(x, (1, 2, 0, 3))
    x = _times(_tiling_matrix(rows), tf.reshape(x, (rows, -1)))
    x = _times(_tiling_matrix(columns), tf.reshape(x, (_SPAN * down, columns, -1)))
    x = tf.transpose(tf.reshape(x, (_SPAN, down, _SPAN, -1)), (0, 2, 1, 3))
    kernel = _times(transforms.kernel_matrix((_SIDE, _SIDE)), tf.reshape(kernel, (9, -1)))

    sums = tf.matmul(tf.reshape(x, (_POSITIONS, -1, inputs)), tf.reshape(kernel, (_POSITIONS, inputs, outputs)))

    back = transforms.output_matrix(_SIDE)
    tiles = _times(np.kron(back, back), tf.reshape(sums, (_POSITIONS, -1)))
    images = tf.transpose(tf.reshape(tiles, (_SIDE, _SIDE, down, across, -1, outputs)), (4, 2, 0, 3, 1, 5))
    return tf.reshape(images, (-1, _SIDE * down, _SIDE * across, outputs))[:, :rows, :columns]


def _tiling_matrix(pixels: int) -> np.ndarray:
    """Pads a line of pixels, cuts it into tiles and transforms each. Its rows go by position, and then by tile."""
    tiles = ceil(pixels / _SIDE)
    matrix = np.zeros((_SPAN, tiles, _SIDE * tiles + 2))
    for tile in range(tiles):
        matrix[:, tile, _SIDE * tile : _SIDE * tile + _SPAN] = transforms.input_matrix(_SIDE)
    return matrix[:, :, 1 : pixels + 1].reshape(-1, pixels)


def _times(matrix: np.ndarray, x: Tensor) -> Tensor:
    return tf.matmul(matrix.astype(np.float32), x)


@tf.custom_gradient
def with_product_gradient(x: Tensor, kernel: Tensor) -> tuple[Tensor, object]:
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
