"""Theano's convolution flips its kernels and TensorFlow's doesn't, so a file's backend changes every answer."""

import numpy as np

from vgg16.errors import WeightsError
from vgg16.weights.keras.layouts import Layout


class KernelForm:
    """How a file stores its convolution kernels, judged by the first. Raises WeightsError if it can't be told.

    Keras 2 and 3 record the backend, and always store (rows, columns, in, out). Keras 1 leaves two signs. Theano's
    usual order is (out, in, rows, columns), and it calls a kernel `conv_W` where TensorFlow calls it `conv_W:0`.
    """

    def __init__(self, layout: Layout, name: str, first_kernel: np.ndarray) -> None:
        self.is_channels_first = first_kernel.shape[1:] == (3, 3, 3) and len(first_kernel) != 3
        self.is_flipped = layout.backend == "theano" if layout.backend else self.is_channels_first
        other_backends_ending = ":0" if self.is_flipped else "_W"
        if not layout.backend and any(path.endswith(other_backends_ending) for path in layout.array_names):
            raise WeightsError(
                f"it doesn't say whether layer {name[:60]} has Theano's flipped kernel; save it again with Keras 2"
            )

    def usual(self, kernel: np.ndarray) -> np.ndarray:
        """A view of a kernel as (rows, columns, in, out), not flipped."""
        if self.is_channels_first:
            kernel = kernel.transpose(2, 3, 1, 0)
        return kernel[::-1, ::-1] if self.is_flipped else kernel
