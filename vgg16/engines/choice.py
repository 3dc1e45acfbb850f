"""Choosing an engine for a job."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from vgg16.engines.protocol import Arrays, Engine
from vgg16.errors import DeviceMemoryError, MissingPackageError
from vgg16.threads import import_late, usable_cores
from vgg16.weights import Weights, as_weights

ENGINES = ("auto", "native", "tensorflow")

# Half a minute of the native engine, which is our guess at TensorFlow's time to start and compile.
_GPU_WORTHY_IMAGES_A_THREAD = 500
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg")  # Linux and WSL


def make_engine(name: str, weights: Weights, threads: int | None, batch_size: int | None, images: int) -> Engine:
    """The engine called `name`. "auto" imports TensorFlow only if there is a GPU driver and `images` are many."""
    if name == "tensorflow":
        return _graph_engine(weights, threads, batch_size)
    if name == "auto" and _gpu_would_pay(images, threads or usable_cores()):
        try:
            return _GpuWhileItFits(_graph_engine(weights, threads, batch_size), weights)
        except DeviceMemoryError:
            pass
    return _native_engine(weights)


def _gpu_would_pay(images: int, threads: int) -> bool:
    if images < _GPU_WORTHY_IMAGES_A_THREAD * threads or not any(map(os.path.exists, _GPU_DEVICES)):
        return False
    try:
        from vgg16.engines.graph.device import has_gpu
    except MissingPackageError:
        return False
    return has_gpu()


def _graph_engine(weights: Weights, threads: int | None, batch_size: int | None) -> Engine:
    from vgg16.engines.graph.engine import GraphEngine

    return GraphEngine(as_weights(weights), threads, batch_size=batch_size)


def _native_engine(weights: Weights) -> Engine:
    return import_late("vgg16.engines.native.engine").NativeEngine(weights)


class _GpuWhileItFits:
    """Nobody asked for the GPU, so running out of its memory must not end the job."""

    def __init__(self, graph: Engine, weights: Weights) -> None:
        self._engine, self._weights = graph, weights
        self.name, self.batch_size = graph.name, graph.batch_size

    def run(self, pixels: np.ndarray, layers: Sequence[str], threads: int) -> Arrays:
        try:
            return self._engine.run(pixels, layers, threads)
        except DeviceMemoryError:
            if self.name != "native":
                self._engine = _native_engine(self._weights)
                self._engine.verify()
                self.name = self._engine.name
            return self._engine.run(pixels, layers, threads)

    def run_head(self, given: Arrays, layers: Sequence[str]) -> Arrays:
        return self._engine.run_head(given, layers)

    def each_layer(self, pixels: np.ndarray, threads: int) -> Iterator[tuple[str, np.ndarray]]:
        return self._engine.each_layer(pixels, threads)

    def verify(self) -> None:
        self._engine.verify()
