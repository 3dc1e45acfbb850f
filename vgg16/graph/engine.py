"""The Keras graph behind the engine protocol."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

import keras
import numpy as np
from keras import ops

from vgg16.engine import check_pixels
from vgg16.graph.network import Network, Tensor
from vgg16.weights import Weights


class GraphEngine:
    def __init__(self, weights: Weights, threads: int | None = None) -> None:
        if threads and keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            with suppress(RuntimeError):  # fixed for the process once TensorFlow has run anything
                tf.config.threading.set_intra_op_parallelism_threads(threads)
        self.batch_size = 8
        self._network = Network.trained(weights)
        self._models: dict[tuple, keras.Model] = {}
        self._turn = threading.Lock()  # the device is busy with one batch while other threads decode

    def run(self, pixels: np.ndarray, layers: Sequence[str], threads: int = 1) -> dict[str, np.ndarray]:
        check_pixels(pixels)
        size = self._network.architecture.size
        with self._turn:
            if pixels.shape[1:3] != (size, size):  # whole pictures: too many shapes to compile each
                found = self._network.forward({"input": ops.cast(pixels, "float32")}, layers)
                return {name: _to_numpy(tensor) for name, tensor in found.items()}
            if (key := tuple(layers)) not in self._models:
                self._models[key] = _Outputs(self._network, key)
            return self._models[key].predict_on_batch(pixels)

    def each_layer(self, pixels: np.ndarray, threads: int = 1) -> Iterator[tuple[str, np.ndarray]]:
        check_pixels(pixels)
        values = {"input": ops.cast(pixels, "float32")}
        for name in self._network.architecture.layers:
            values |= self._network.forward(values, [name])
            yield name, _to_numpy(values[name])


class _Outputs(keras.Model):
    """Lets Keras compile the graph on whichever back end it runs."""

    def __init__(self, network: Network, names: Sequence[str]) -> None:
        super().__init__(name="outputs")
        self.network, self.names = network, names
        self.parts = list(network.layers.values())  # so that the variables are the model's, not constants
        self.built = True

    def call(self, pixels: Tensor) -> dict[str, Tensor]:
        found = self.network.forward({"input": ops.cast(pixels, "float32")}, self.names)
        return {name: ops.cast(tensor, "float32") for name, tensor in found.items()}


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return ops.convert_to_numpy(ops.cast(tensor, "float32"))
