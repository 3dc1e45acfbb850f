"""What differs between Keras's back ends and devices: finding a GPU, float32 arithmetic, and running out of memory."""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from vgg16.engines.graph.frameworks import keras
from vgg16.kernels.host import runnable_targets

# In lower case. The last is what TensorFlow says when it has no room for a copy to the GPU.
_OUT_OF_MEMORY_TEXTS = ("resource_exhausted", "out of memory", "dst tensor is not initialized")


def has_gpu() -> bool:
    """Return whether the Keras back end in use can see a GPU."""
    if keras.backend.backend() == "torch":
        return bool(sys.modules["torch"].cuda.is_available())
    return any(device.startswith("gpu") for device in keras.distribution.list_devices())


@functools.cache
def one_image_is_slow() -> bool:
    """Return whether convolving a batch of one would take hundreds of times as long as a batch of two.

    In TensorFlow 2.22, oneDNN does that with its reference code on x86 CPUs without AVX-512.
    """
    if keras.backend.backend() != "tensorflow" or has_gpu():
        return False
    from tensorflow.python.util import _pywrap_util_port

    has_avx512 = any("avx512f" in target.features for target in runnable_targets())
    is_held_back = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper().startswith(("SSE", "AVX2"))
    return _pywrap_util_port.IsMklEnabled() and (is_held_back or not has_avx512)


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` is a back end's way of saying that the device's memory is full."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if isinstance(error, tf.errors.ResourceExhaustedError):
            return True
    # JAX has one class for all its run-time errors, and XLA's tuning of convolutions wraps this one in others.
    return any(text in str(error).lower() for text in _OUT_OF_MEMORY_TEXTS)


@contextmanager
def true_float32() -> Iterator[None]:
    """Within the block, float32 products keep all 23 bits of their fractions.

    On Ampere and later GPUs every back end defaults to TF32, which keeps 10, as half precision does.
    A compiled graph keeps the setting that it was compiled with, so compile inside the block too.

    JAX's setting belongs to the thread. TensorFlow's and PyTorch's belong to the process, and get their
    earlier values back when the last thread leaves the block.
    """
    if keras.backend.backend() == "jax":
        import jax

        with jax.default_matmul_precision("float32"):
            yield
    else:
        with _PROCESS_WITHOUT_TF32:
            yield


class _ProcessWithoutTf32:
    """Keeps TF32 off while any thread is inside."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads_inside = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._threads_inside == 0:
                if keras.backend.backend() == "tensorflow":
                    _turn_off_tf32_in_tensorflow(self._undo)
                elif keras.backend.backend() == "torch":
                    _turn_off_tf32_in_torch(self._undo)
            self._threads_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._threads_inside -= 1
            if self._threads_inside == 0:
                self._undo.close()


_PROCESS_WITHOUT_TF32 = _ProcessWithoutTf32()


def _turn_off_tf32_in_tensorflow(undo: ExitStack) -> None:
    import tensorflow as tf

    config = tf.config.experimental
    undo.callback(config.enable_tensor_float_32_execution, config.tensor_float_32_execution_enabled())
    config.enable_tensor_float_32_execution(False)


def _turn_off_tf32_in_torch(undo: ExitStack) -> None:
    backends = sys.modules["torch"].backends
    if hasattr(backends.cudnn, "conv"):  # from PyTorch 2.9, whose older switches must not be mixed with these
        for operation in backends.cudnn.conv, backends.cuda.matmul:
            undo.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
            operation.fp32_precision = "ieee"
    else:
        for operation in backends.cudnn, backends.cuda.matmul:
            undo.callback(setattr, operation, "allow_tf32", operation.allow_tf32)
            operation.allow_tf32 = False
