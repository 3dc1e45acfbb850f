"""The layer table as Keras layers and operations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from vgg16 import architecture as table
from vgg16.architecture import Architecture, Layer
from vgg16.weights import Weights, WeightsSource, as_weights
from vgg16.weights.model import OXFORD_MEAN, Pair

Tensor = Any

_PIXEL_UNIT = 64  # about the spread of pixel values


def build_graph(weights: WeightsSource | Architecture = None) -> keras.Model:
    """A Keras model from RGB 0-255 to probabilities.

    Given an Architecture or a configuration's name instead of weights, the model is untrained.
    """
    if isinstance(weights, str) and weights in table.NAMES:
        weights = Architecture(weights)
    network = Network(weights) if isinstance(weights, Architecture) else Network.trained(as_weights(weights))
    size = network.architecture.size
    pixels = keras.Input((size, size, 3), name="input")
    scores = network.forward({"input": pixels}, ["fc8"])["fc8"]
    return keras.Model(pixels, keras.layers.Softmax(name="softmax")(scores), name=network.architecture.name)


class Network:
    """Holds the variables, and applies any stretch of the table to symbolic or real tensors."""

    def __init__(
        self,
        architecture: Architecture,
        mean: Sequence[float] = OXFORD_MEAN,
        arrays: Mapping[str, Pair] | None = None,
        dtype: str = "float32",
        upto: str = "fc8",
        for_training: bool = False,
    ) -> None:
        """Layers missing from `arrays` start at random. `dtype` is the policy of the convolutions.

        `for_training` brings pixels to about unit size and enlarges the first kernel to match. The function is
        the same, but without it that kernel would learn thousands of times faster than the rest.
        """
        self.architecture, self.layers = architecture, {}
        self._unit = _PIXEL_UNIT if for_training else 1
        offsets = [-value / self._unit for value in mean]
        self._centre = keras.layers.Rescaling(1 / self._unit, offsets, name="subtract_mean")
        arrays = arrays or {}
        weighted = {layer.weights: layer for layer in architecture.needed_for([upto]) if layer.weights}
        for name, layer in weighted.items():
            unit = self._unit if layer.sources == ("input",) else 1
            spread = 2.0 if layer.relu else 1.0  # He's scale, which lets a deep stack train from nothing
            if layer.sources == ("input",):
                spread *= (unit / _PIXEL_UNIT) ** 2
            if name == "fc8":
                spread = 0.01  # a first guess near even odds, so that the first steps are small
            start = "zeros" if name in arrays else keras.initializers.VarianceScaling(spread)
            options = {"name": name, "kernel_initializer": start}
            options["activation"] = "relu" if layer.relu and layer.name == name else None  # shared: see apply
            if layer.kind == "conv":
                options |= {"padding": "same", "data_format": "channels_last", "dtype": dtype}
                self.layers[name] = keras.layers.Conv2D(layer.channels, layer.kernel_shape[0], **options)
            else:
                self.layers[name] = keras.layers.Dense(layer.channels, **options)
            self.layers[name].build((None,) * (len(layer.kernel_shape) - 1) + layer.kernel_shape[-2:-1])
            if name in arrays:
                kernel, bias = arrays[name]
                self.layers[name].set_weights([kernel if unit == 1 else kernel * unit, bias])
        self._pools = {
            name: keras.layers.MaxPooling2D(name=name, data_format="channels_last", dtype=dtype)
            for name, layer in architecture.layers.items()
            if layer.kind == "pool"
        }

    @classmethod
    def trained(cls, weights: Weights, dtype: str = "float32") -> "Network":
        return cls(weights.architecture, weights.mean, weights, dtype)

    def arrays(self) -> dict[str, Pair]:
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
        values = dict(given)
        for layer in self.architecture.needed_for(outputs, given):
            values[layer.name] = after(layer, self.apply(layer, [values[name] for name in layer.sources]))
        return {name: values[name] for name in outputs}

    def apply(self, layer: Layer, sources: list[Tensor]) -> Tensor:
        x = sources[0]
        match layer.kind:
            case "conv":
                if layer.sources == ("input",):
                    x = self._centre(ops.flip(x, axis=-1))  # to BGR
                x = self.layers[layer.weights](x)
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
            case "features":
                roots = [ops.sqrt(source + table.FEATURE_EPSILON) for source in sources]
                return ops.concatenate([root / ops.norm(root, axis=-1, keepdims=True) for root in roots], axis=-1)
            case _:
                reach = table.LRN_WINDOW // 2
                squares = ops.pad(ops.square(ops.cast(x, "float32")), [(0, 0)] * 3 + [(reach, reach)])
                sums = sum(squares[..., shift : shift + layer.channels] for shift in range(table.LRN_WINDOW))
                return x * ops.cast(ops.power(table.LRN_BIAS + table.LRN_ALPHA * sums, -table.LRN_BETA), x.dtype)

    def _dense(self, layer: Layer, x: Tensor) -> Tensor:
        dense, trained_on = self.layers[layer.weights], self.architecture.layers[layer.sources[0]].shape
        if len(trained_on) == 1:
            return dense(x)
        if tuple(x.shape[1:]) == trained_on:
            return dense(ops.reshape(x, (-1, layer.kernel_shape[0])))
        kernel = ops.reshape(dense.kernel, (*trained_on, layer.channels))
        return dense.activation(ops.conv(ops.cast(x, "float32"), kernel, data_format="channels_last") + dense.bias)
