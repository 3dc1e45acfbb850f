"""The Keras graph behind the engine protocol."""

import gc
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from vgg16.engines.graph.device import has_gpu, is_out_of_memory, true_float32
from vgg16.engines.graph.frameworks import keras, ops
from vgg16.engines.graph.network import Network, Tensor
from vgg16.engines.protocol import Arrays, check_pixels
from vgg16.errors import DeviceMemoryError, require_positive
from vgg16.weights import Weights

_FULL, _HALF = "float32", "mixed_float16"  # Keras's names for the two precisions
_GPU_BATCH, _CPU_BATCH = 64, 8
# Two scores that each move this far change a probability by at most half a point.
_HALF_SCORE_ERROR = 0.01
_HALF_RELATIVE_ERROR = 0.005  # for other layers, against their largest value


class GraphEngine:
    """Runs the network with Keras, on a GPU if there is one. It may be called from several threads.

    Args:
        weights: The network to run.
        threads: How many threads TensorFlow may give one operation on a CPU. None leaves its default.
        accelerated: Whether to pad batches to one shape, compile the graph and try half precision.
            None means yes on a GPU.
        batch_size: The most images to send to the device at once. None means 64 if accelerated, or else 8.

    Attributes:
        batch_size: As above. It is halved whenever a batch doesn't fit in the device's memory.
        half_is_safe: For each set of layers asked for so far, whether half precision is in use.

    Raises:
        DeviceMemoryError: The weights don't fit on the device.
        UsageError: `batch_size` is below 1.
    """

    name = "tensorflow"

    def __init__(
        self,
        weights: Weights,
        threads: int | None = None,
        accelerated: bool | None = None,
        batch_size: int | None = None,
    ) -> None:
        require_positive("batch_size", batch_size)
        if threads and keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            with suppress(RuntimeError):  # fixed for the process once TensorFlow has run anything
                tf.config.threading.set_intra_op_parallelism_threads(threads)
        self._accelerated = has_gpu() if accelerated is None else accelerated
        self.batch_size = batch_size or (_GPU_BATCH if self._accelerated else _CPU_BATCH)
        self.half_is_safe: dict[tuple[str, ...], bool] = {}
        self._weights = weights
        self._networks: dict[str, Network] = {}  # by precision
        self._models: dict[tuple[str, tuple[str, ...]], keras.Model] = {}  # by precision and layers
        self._picture_limits: dict[tuple[int, ...], int] = {}  # smaller batches, for shapes that have needed them
        self._turn = threading.Lock()  # the device is busy with one batch while other threads decode
        self._network(_FULL)

    def run(self, pixels: np.ndarray, layers: Sequence[str], threads: int = 1) -> Arrays:
        """Compute some layers' outputs, in batches that fit on the device.

        Args:
            pixels: (image, row, column, 3), RGB 0-255.
            layers: The names of the layers wanted.
            threads: Not used: Keras's threads are set once, by the constructor.

        Returns:
            A float32 array for each of `layers`, with a row for each image.

        Raises:
            DeviceMemoryError: Even one image doesn't fit on the device.
            UsageError: `pixels` has the wrong shape, or a layer is unknown.
        """
        check_pixels(pixels)
        names = tuple(layers)
        outputs, done = [], 0
        with self._turn, true_float32():
            while done < len(pixels):
                limit = self._picture_limits.get(pixels.shape[1:], self.batch_size)
                batch = pixels[done : done + limit]
                try:
                    with _naming_memory_errors("one image"):
                        outputs.append(self._run_batch(names, batch))
                except DeviceMemoryError:
                    if not self._ask_for_less(names, batch):
                        self._unload()
                        raise
                else:
                    done += len(batch)
                    continue
                self._unload()  # only here has the error, whose traceback holds tensors, been let go
        if len(outputs) == 1:
            return outputs[0]
        return {name: np.concatenate([output[name] for output in outputs]) for name in names}

    def run_head(self, given: Arrays, layers: Sequence[str]) -> Arrays:
        """The outputs of layers in the head, from those of earlier ones, in float32."""
        with self._turn, true_float32(), _naming_memory_errors("the head"):
            tensors = {name: ops.convert_to_tensor(array) for name, array in given.items()}
            return {name: _to_numpy(tensor) for name, tensor in self._network(_FULL).forward(tensors, layers).items()}

    def verify(self) -> None:
        """There is nothing to check: the weights were copied to the device when the engine was made."""

    def each_layer(self, pixels: np.ndarray, threads: int = 1) -> Iterator[tuple[str, np.ndarray]]:
        """Compute one layer a step, in float32.

        Args:
            pixels: (image, row, column, 3), RGB 0-255.
            threads: Not used, as in `run`.

        Yields:
            Each layer's name and output, starting with the input.

        Raises:
            DeviceMemoryError: The outputs don't fit on the device.
            UsageError: `pixels` has the wrong shape.
        """
        check_pixels(pixels)
        with _naming_memory_errors("every layer's output"):
            values = {"input": ops.cast(pixels, "float32")}
            for name in self._weights.architecture.layers:
                with self._turn, true_float32():
                    values |= self._network(_FULL).forward(values, [name])
                    output = _to_numpy(values[name])
                yield name, output

    def _network(self, precision: str) -> Network:
        if precision not in self._networks:
            with _naming_memory_errors("the weights"):
                self._networks[precision] = Network.trained(self._weights, precision)
        return self._networks[precision]

    def _is_usual_size(self, pixels: np.ndarray) -> bool:
        return pixels.shape[1:3] == self._weights.architecture.input_shape

    def _ask_for_less(self, names: tuple[str, ...], batch: np.ndarray) -> bool:
        """After `batch` did not fit, lower the next try's needs. Returns False if they can't be lowered."""
        if len(batch) > 1:
            if not self._is_usual_size(batch):
                self._picture_limits[batch.shape[1:]] = len(batch) // 2
            elif self._accelerated:  # the device was given the padded batch
                self.batch_size //= 2
            else:
                self.batch_size = len(batch) // 2
            return True
        if self._accelerated and self._is_usual_size(batch) and self.half_is_safe.get(names, True):
            self.half_is_safe[names] = False  # half precision needs a second copy of the weights
            return True
        return False

    def _unload(self) -> None:
        """Free the device. A failed call can't just be repeated: on JAX it may have consumed the variables."""
        self._models.clear()
        self._networks.clear()
        gc.collect()

    def _run_batch(self, names: tuple[str, ...], pixels: np.ndarray) -> Arrays:
        if not self._is_usual_size(pixels):  # whole pictures: too many shapes to compile each
            found = self._network(_FULL).forward({"input": ops.cast(pixels, "float32")}, names)
            return {name: _to_numpy(tensor) for name, tensor in found.items()}
        if self._accelerated and self.half_is_safe.get(names, True):
            return self._try_half(names, pixels)
        return self._predict(_FULL, names, pixels)

    def _try_half(self, names: tuple[str, ...], pixels: np.ndarray) -> Arrays:
        """Half precision must match full on the first batch, and is dropped for good if it ever overflows."""
        half = self._predict(_HALF, names, pixels)
        if names not in self.half_is_safe:
            full, architecture = self._predict(_FULL, names, pixels), self._weights.architecture
            scores = (
                architecture.output_layer if architecture.classes and architecture.activation == "softmax" else None
            )
            self.half_is_safe[names] = all(
                _is_close(half[name], full[name], are_scores=name == scores) for name in names
            )
            return full
        if all(np.isfinite(array).all() for array in half.values()):
            return half
        self.half_is_safe[names] = False
        return self._predict(_FULL, names, pixels)

    def _predict(self, precision: str, names: tuple[str, ...], pixels: np.ndarray) -> Arrays:
        if (precision, names) not in self._models:
            self._models[precision, names] = _Outputs(self._network(precision), names, compiled=self._accelerated)
        count = len(pixels)
        # Each new shape is a new compilation, so there is one for single images and one for batches.
        if self._accelerated and 1 < count < self.batch_size:
            pixels = np.pad(pixels, [(0, self.batch_size - count), (0, 0), (0, 0), (0, 0)])
        outputs = self._models[precision, names].predict_on_batch(pixels)
        return {name: array[:count] for name, array in outputs.items()}


@contextmanager
def _naming_memory_errors(what: str) -> Iterator[None]:
    """Turn a back end's out-of-memory error into a DeviceMemoryError that says `what` did not fit."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise DeviceMemoryError(
                f"the GPU has too little free memory for {what}; free some, or use the native engine"
            ) from error
        raise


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


def _is_close(half: np.ndarray, full: np.ndarray, are_scores: bool) -> bool:
    """Whether the layer's output in half precision is near enough to its output in float32."""
    if not are_scores:
        return bool(np.abs(half - full).max() <= _HALF_RELATIVE_ERROR * np.abs(full).max())
    best = np.argsort(-full, axis=1)[:, :5]  # only likely classes carry any probability
    return bool(np.ptp(np.take_along_axis(half - full, best, 1), axis=1).max() <= 2 * _HALF_SCORE_ERROR)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return ops.convert_to_numpy(ops.cast(tensor, "float32"))
