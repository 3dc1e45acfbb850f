"""The layer table as Keras layers and operations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from vgg16.engines.graph.device import one_image_is_slow
from vgg16.engines.graph.frameworks import keras, ops
from vgg16.model import architecture as table
from vgg16.model.architecture import Architecture, Layer
from vgg16.weights import Weights
from vgg16.weights.model import OXFORD_MEAN, Pair

type Tensor = Any

_PIXEL_UNIT = 64  # about the spread of pixel values


class Network:
    """Holds the variables, and applies any stretch of the table to symbolic or real tensors.

    Args:
        architecture: The layer table.
        mean: The BGR value to subtract from every pixel.
        arrays: Kernels and biases by name. Layers missing from it start at random.
        dtype: The Keras precision policy of the convolutions and pools.
        upto: The last layer that needs variables.
        for_training: Brings pixels to about unit size and enlarges the first kernel to match. The function is
            the same, but without it that kernel would learn thousands of times faster than the rest.

    Raises:
        UsageError: `upto` is not a layer.
    """

    def __init__(
        self,
        architecture: Architecture,
        mean: Sequence[float] = OXFORD_MEAN,
        arrays: Mapping[str, Pair] | None = None,
        dtype: str = "float32",
        upto: str | None = None,
        for_training: bool = False,
    ) -> None:
        self.architecture, self.layers = architecture, {}
        self._unit = _PIXEL_UNIT if for_training else 1
        offsets = [-value / self._unit for value in mean]
        self._centre = keras.layers.Rescaling(1 / self._unit, offsets, name="subtract_mean")
        arrays = arrays or {}
        weighted = {
            layer.weights: layer
            for layer in architecture.needed_for([upto or architecture.output_layer])
            if layer.weights
        }
        for name, layer in weighted.items():
            unit = self._unit if layer.is_first else 1
            start = "zeros" if name in arrays else keras.initializers.VarianceScaling(self._start_variance(layer))
            options = {"name": name, "kernel_initializer": start}
            # Layers that share weights differ in whether they end in a ReLU, so `apply` adds theirs.
            options["activation"] = "relu" if layer.relu and layer.name == name else None
            if layer.kind == "conv":
                options |= {"padding": "same", "data_format": "channels_last", "dtype": dtype}
                self.layers[name] = keras.layers.Conv2D(layer.channels, layer.kernel_shape[0], **options)
            else:
                self.layers[name] = keras.layers.Dense(layer.channels, **options)
            free_axes = (None, None, None) if layer.kind == "conv" else (None,)
            self.layers[name].build((*free_axes, layer.kernel_shape[-2]))
            if name in arrays:
                kernel, bias = arrays[name]
                self.layers[name].set_weights([kernel if unit == 1 else kernel * unit, bias])
        self._pools = {
            name: keras.layers.MaxPooling2D(name=name, data_format="channels_last", dtype=dtype)
            for name, layer in architecture.layers.items()
            if layer.kind == "pool"
        }

    @classmethod
    def trained(cls, weights: Weights, dtype: str = "float32") -> Network:
        """Return the network that `weights` describe, with `dtype` as the policy of its convolutions and pools."""
        return cls(weights.architecture, weights.mean, weights, dtype)

    def arrays(self) -> dict[str, Pair]:
        """Return a copy of every kernel and bias by name, scaled for pixels of 0-255 even after training."""
        arrays = {name: (np.array(layer.kernel), np.array(layer.bias)) for name, layer in self.layers.items()}
        first_kernel, _ = next(iter(arrays.values()))
        first_kernel /= self._unit
        return arrays

    def forward(
        self,
        given: Mapping[str, Tensor],
        outputs: Sequence[str],
        after: Callable[[Layer, Tensor], Tensor] = lambda layer, output: output,
    ) -> dict[str, Tensor]:
        """Run the layers that lie between `given` and `outputs`.

        Args:
            given: Known outputs by layer name, such as RGB 0-255 pixels under "input".
            outputs: The names of the layers wanted.
            after: Gets each layer and its output, and returns the tensor to go on with, as dropout does.

        Returns:
            A tensor for each of `outputs`.

        Raises:
            UsageError: One of `outputs` is not a layer.
        """
        values = dict(given)
        for layer in self.architecture.needed_for(outputs, given):
            values[layer.name] = after(layer, self.apply(layer, [values[name] for name in layer.sources]))
        return {name: values[name] for name in outputs}

    def apply(self, layer: Layer, sources: list[Tensor]) -> Tensor:
        """Compute one layer.

        Args:
            layer: A row of the table, other than the input.
            sources: The outputs of `layer.sources`, in that order.

        Returns:
            The layer's output.

        Raises:
            ValueError: The layer is of an unknown kind.
        """
        x = sources[0]
        match layer.kind:
            case "conv":
                if layer.is_first:
                    x = self._centre(ops.flip(x, axis=-1))  # to BGR
                x = convolved(self.layers[layer.weights], x)
                return ops.relu(x) if layer.relu and layer.weights != layer.name else x
            case "dense":
                return self._dense(layer, x)
            case "pool":
                return self._pools[layer.name](x)
            case "add":
                return ops.relu(x + sources[1]) if layer.relu else x + sources[1]
            case "sigmoid":
                return ops.sigmoid(x)
            case "concat":
                return ops.concatenate(sources, axis=-1)
            case "average":
                return ops.mean(ops.cast(x, "float32"), axis=(1, 2))
            case "max":
                return ops.max(ops.cast(x, "float32"), axis=(1, 2))
            case "features":
                roots = [ops.sqrt(source + table.FEATURE_EPSILON) for source in sources]
                return ops.concatenate([root / ops.norm(root, axis=-1, keepdims=True) for root in roots], axis=-1)
            case "moments":
                return _moments(ops.cast(x, "float32"))
            case "lrn":
                return _local_response_normalisation(x, layer.channels)
            case _:
                raise ValueError(f"can't compute {layer.name}: the graph has no layer of kind {layer.kind!r}")

    def _start_variance(self, layer: Layer) -> float:
        """The variance of a random kernel, times its number of inputs."""
        if layer.name == self.architecture.output_layer:
            return 0.01  # a first guess near even odds, so that the first steps are small
        variance = 2.0 if layer.relu else 1.0  # He's scale, which lets a deep stack train from nothing
        if layer.is_first:
            variance *= (self._unit / _PIXEL_UNIT) ** 2
        return variance

    def _dense(self, layer: Layer, x: Tensor) -> Tensor:
        """A fully connected layer. On a map larger than it was trained on, it slides as a convolution."""
        dense, trained_on = self.layers[layer.weights], self.architecture.layers[layer.sources[0]].shape
        if len(trained_on) == 1:
            return dense(x)
        if tuple(x.shape[1:]) == trained_on:
            return dense(ops.reshape(x, (-1, layer.kernel_shape[0])))
        kernel = ops.reshape(dense.kernel, (*trained_on, layer.channels))
        return dense.activation(ops.conv(ops.cast(x, "float32"), kernel, data_format="channels_last") + dense.bias)


def convolved(convolution: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`convolution(x)`, with a blank image added for the while if one alone would be slow."""
    if isinstance(x, keras.KerasTensor) or x.shape[0] not in (1, None) or not one_image_is_slow():
        return convolution(x)
    images = ops.shape(x)[0]
    blanks = ops.maximum(0, 2 - images)
    return convolution(ops.pad(x, [(0, blanks), (0, 0), (0, 0), (0, 0)]))[:images]


def _moments(x: Tensor) -> Tensor:
    """As the layer table describes it. `ratio`, the root squared over the matrix, tends to 1."""
    side = table.moment_channels(x.shape[-1])
    cells = sum(x[..., fold * side : (fold + 1) * side] for fold in range(x.shape[-1] // side))
    trace = ops.expand_dims(ops.sum(ops.square(cells), axis=(1, 2, 3)), (1, 2))
    root = ratio = ops.einsum("nrci,nrcj->nij", cells, cells) / (trace + table.FEATURE_EPSILON)

    def corrected(matrix: Tensor, ratio: Tensor) -> Tensor:
        return 1.5 * matrix - 0.5 * ops.matmul(matrix, ratio)

    for step in range(1, table.ROOT_STEPS + 1):
        root = corrected(root, ratio)
        if step < table.ROOT_STEPS:
            ratio = corrected(corrected(ratio, ratio), ratio)
    upper = ops.take(ops.reshape(root, (-1, side * side)), np.flatnonzero(np.tri(side).T).astype(np.int32), axis=1)
    return upper / ops.sqrt(ops.sum(ops.square(upper), axis=1, keepdims=True) + table.FEATURE_EPSILON)


def _local_response_normalisation(x: Tensor, channels: int) -> Tensor:
    """Scale each value down by the sum of squares of the channels around it."""
    reach = table.LRN_WINDOW // 2
    squares = ops.pad(ops.square(ops.cast(x, "float32")), [(0, 0), (0, 0), (0, 0), (reach, reach)])
    sums = sum(squares[..., shift : shift + channels] for shift in range(table.LRN_WINDOW))
    return x * ops.cast(ops.power(table.LRN_BIAS + table.LRN_ALPHA * sums, -table.LRN_BETA), x.dtype)
