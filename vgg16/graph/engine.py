"""The Keras graph behind the engine protocol."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import keras
import numpy as np
from keras import ops

from vgg16.engine import Arrays, check_pixels
from vgg16.graph.network import Network, Tensor
from vgg16.weights import Weights

# Two scores that each move this far change a probability by at most half a point.
_HALF_SCORE_ERROR = 0.01
_HALF_RELATIVE_ERROR = 0.005  # for other layers, against their largest value


def has_gpu() -> bool:
    if keras.backend.backend() == "torch":
        return bool(sys.modules["torch"].cuda.is_available())
    return any(device.startswith("gpu") for device in keras.distribution.list_devices())


class GraphEngine:
    def __init__(self, weights: Weights, threads: int | None = None, accelerated: bool | None = None) -> None:
        """`accelerated` means batches of one shape, a compiled graph and half precision. A GPU turns it on."""
        if threads and keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            with suppress(RuntimeError):  # fixed for the process once TensorFlow has run anything
                tf.config.threading.set_intra_op_parallelism_threads(threads)
        self._accelerated = has_gpu() if accelerated is None else accelerated
        self.batch_size = 64 if self._accelerated else 8
        self.half_is_safe: dict[tuple[str, ...], bool] = {}  # by the layers asked for
        self._weights, self._network = weights, Network.trained(weights)
        self._models: dict[tuple, keras.Model] = {}
        self._turn = threading.Lock()  # the device is busy with one batch while other threads decode

    def run(self, pixels: np.ndarray, layers: Sequence[str], threads: int = 1) -> Arrays:
        check_pixels(pixels)
        names, size = tuple(layers), self._network.architecture.size
        with self._turn:
            if pixels.shape[1:3] != (size, size):  # whole pictures: too many shapes to compile each
                found = self._network.forward({"input": ops.cast(pixels, "float32")}, names)
                return {name: _to_numpy(tensor) for name, tensor in found.items()}
            if not self._accelerated:
                return self._predict(self._network, names, pixels)
            return self._run_accelerated(names, pixels)

    def each_layer(self, pixels: np.ndarray, threads: int = 1) -> Iterator[tuple[str, np.ndarray]]:
        check_pixels(pixels)
        values = {"input": ops.cast(pixels, "float32")}
        for name in self._network.architecture.layers:
            values |= self._network.forward(values, [name])
            yield name, _to_numpy(values[name])

    @cached_property
    def _half(self) -> Network:
        return Network.trained(self._weights, "mixed_float16")

    def _run_accelerated(self, names: tuple[str, ...], pixels: np.ndarray) -> Arrays:
        """Half precision must match full on the first batch, and is dropped for good if it ever overflows."""
        if self.half_is_safe.get(names, True):
            half = self._predict(self._half, names, pixels)
            if names not in self.half_is_safe:
                full = self._predict(self._network, names, pixels)
                self.half_is_safe[names] = all(_is_close(name, half[name], full[name]) for name in names)
                return full
            if all(np.isfinite(array).all() for array in half.values()):
                return half
            self.half_is_safe[names] = False
        return self._predict(self._network, names, pixels)

    def _predict(self, network: Network, names: tuple[str, ...], pixels: np.ndarray) -> Arrays:
        if (network, names) not in self._models:
            self._models[network, names] = _Outputs(network, names, compiled=self._accelerated)
        count = len(pixels)
        if self._accelerated:  # each new shape is a new compilation, so use one for single images and one for batches
            size = 1 if count == 1 else -(-count // self.batch_size) * self.batch_size
            pixels = np.pad(pixels, [(0, size - count), (0, 0), (0, 0), (0, 0)]) if size > count else pixels
        return {name: array[:count] for name, array in self._models[network, names].predict_on_batch(pixels).items()}


class _Outputs(keras.Model):
    """Lets Keras compile the graph on whichever back end it runs."""

    def __init__(self, network: Network, names: Sequence[str], compiled: bool) -> None:
        super().__init__(name="outputs")
        self.network, self.names = network, names
        self.parts = list(network.layers.values())  # so that the variables are the model's, not constants
        self.jit_compile = compiled or keras.backend.backend() == "jax"
        self.built = True

    def call(self, pixels: Tensor) -> dict[str, Tensor]:
        found = self.network.forward({"input": ops.cast(pixels, "float32")}, self.names)
        return {name: ops.cast(tensor, "float32") for name, tensor in found.items()}


def _is_close(name: str, half: np.ndarray, full: np.ndarray) -> bool:
    if name != "fc8":
        return bool(np.abs(half - full).max() <= _HALF_RELATIVE_ERROR * np.abs(full).max())
    best = np.argsort(-full, axis=1)[:, :5]  # only likely classes carry any probability
    return bool(np.ptp(np.take_along_axis(half - full, best, 1), axis=1).max() <= 2 * _HALF_SCORE_ERROR)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return ops.convert_to_numpy(ops.cast(tensor, "float32"))
