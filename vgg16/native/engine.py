"""Runs the layer table on the kernels."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vgg16 import architecture as table
from vgg16.architecture import Layer
from vgg16.engine import Arrays, check_pixels
from vgg16.native.layout import tile_for
from vgg16.native.operations import Map, Operations, Workspace
from vgg16.native.packing import packed_weights
from vgg16.native.targets import Target, runnable_targets
from vgg16.weights import Weights

# Up to this layer activations are large, so images go one at a time. After it weights are, so a few
# images share each fetch of them; the dense layers take the whole batch.
_LAST_SINGLE_LAYER = "pool3"
_IMAGES_TOGETHER = 6


class NativeEngine:
    batch_size = 18

    def __init__(self, weights: Weights, target: Target | None = None) -> None:
        self.target = target or runnable_targets()[0]
        self._architecture = weights.architecture
        self._mean = np.array(weights.mean[::-1], np.float32)
        self._packed = packed_weights(weights, self.target)
        self._idle: list[Workspace] = []

    def run(self, pixels: np.ndarray, layers: Sequence[str], threads: int = 1) -> Arrays:
        plan = self._architecture.needed_for(layers)
        dense = next((at for at, layer in enumerate(plan) if layer.kind == "dense"), len(plan))
        single = next((at for at, layer in enumerate(plan, 1) if layer.name == _LAST_SINGLE_LAYER), dense)
        stages = (0, single, 1), (single, dense, _IMAGES_TOGETHER), (dense, len(plan), len(pixels))
        found = {"input": pixels}
        with self._operations(pixels, threads) as operations:
            for start, stop, size in stages:
                wanted = [*layers, *(name for later in plan[stop:] for name in later.sources)]
                found |= self._in_groups(operations, plan[start:stop], found, wanted, size)
        return {name: found[name].astype(np.float32, copy=False) for name in layers}

    def each_layer(self, pixels: np.ndarray, threads: int = 1) -> Iterator[tuple[str, np.ndarray]]:
        names = list(self._architecture.layers)
        with self._operations(pixels, threads) as operations:
            yield "input", pixels
            yield from self._steps(operations, self._architecture.needed_for(names), {"input": pixels}, names)

    @contextmanager
    def _operations(self, pixels: np.ndarray, threads: int) -> Iterator[Operations]:
        check_pixels(pixels)
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace()
        with closing(Operations(self.target, workspace, threads)) as operations:
            yield operations
        self._idle.append(workspace)

    def _in_groups(
        self, operations: Operations, plan: list[Layer], given: Arrays, wanted: Sequence[str], size: int
    ) -> Arrays:
        found: Arrays = {}
        images = len(given["input"])
        for start in range(0, images, size):
            group = {name: array[start : start + size] for name, array in given.items()}
            for name, array in self._steps(operations, plan, group, wanted):
                if name not in found:
                    found[name] = np.empty((images, *array.shape[1:]), np.float32)
                found[name][start : start + size] = array
        return found

    def _steps(
        self, operations: Operations, plan: list[Layer], given: Arrays, wanted: Sequence[str]
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Run `plan`, yielding the wanted outputs and handing back each buffer after its last use."""
        steps = _fuse_pools(plan, wanted)
        values: dict[str, Map | np.ndarray] = dict(given)
        for position, (layer, pool) in enumerate(steps, 1):
            values[layer.name] = self._apply(operations, layer, pool, [values[name] for name in layer.sources])
            if layer.name in wanted:
                yield layer.name, _array(values[layer.name])
            for name in set(values).difference(*(later.sources for later, _ in steps[position:])):
                if isinstance(finished := values.pop(name), Map):
                    operations.workspace.give_back(finished.data)

    def _apply(
        self, operations: Operations, layer: Layer, pool: bool, sources: list[Map | np.ndarray]
    ) -> Map | np.ndarray:
        source, arrays = sources[0], [_array(source) for source in sources]
        if layer.kind in ("add", "sigmoid", "concat", "lrn"):
            return operations.by_bands(partial(_run_in_numpy, layer), arrays, layer.channels)
        if layer.kind == "pool":
            assert isinstance(source, Map)
            return operations.pool(source)
        if layer.kind not in ("conv", "dense"):
            return _run_in_numpy(layer, arrays)
        weights = (self._packed[layer.weights], layer.channels, layer.relu)
        if layer.kind == "dense":
            rows = _windows(arrays[0], self._architecture.layers[layer.sources[0]].shape)
            return operations.dense(rows.reshape(-1, rows.shape[-1]), *weights).reshape(*rows.shape[:-1], -1)
        if isinstance(source, Map):
            return operations.convolution(source, *weights, tile_for(layer), pool)
        is_first = layer.sources == ("input",)
        bordered = operations.from_pixels(source, self._mean) if is_first else operations.to_map(source)
        result = operations.convolution(bordered, *weights, tile_for(layer), pool)
        operations.workspace.give_back(bordered.data)
        return result


def _fuse_pools(plan: list[Layer], wanted: Sequence[str]) -> list[tuple[Layer, bool]]:
    """Merge each pool into the convolution before it, unless that one's own output is wanted."""
    steps: list[tuple[Layer, bool]] = []
    for layer in plan:
        before = steps[-1][0] if steps else layer
        if layer.kind == "pool" and before.kind == "conv" and before.name not in wanted:
            steps[-1] = replace(before, name=layer.name), True
        else:
            steps.append((layer, False))
    return steps


def _array(value: Map | np.ndarray) -> np.ndarray:
    return value.inside if isinstance(value, Map) else value


def _windows(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The rows that a dense layer trained on `shape` multiplies: one an image, or a map of them."""
    if len(shape) == 1:
        return array
    if array.shape[1:] == shape:
        return array.reshape(len(array), -1)
    windows = sliding_window_view(array, shape, axis=(1, 2, 3))
    return windows.reshape(*windows.shape[:3], -1)


def _run_in_numpy(layer: Layer, arrays: list[np.ndarray]) -> np.ndarray:
    """The cheap or rare layers, in NumPy."""
    x = arrays[0]
    match layer.kind:
        case "add":
            total = x + arrays[1]
            return np.maximum(total, 0, out=total) if layer.relu else total
        case "sigmoid":
            half = x * 0.5  # tanh is vectorised and can't overflow
            np.tanh(half, out=half)
            half += 1
            return np.multiply(half, 0.5, out=half)
        case "concat":
            return np.concatenate(arrays, axis=-1)
        case "average":
            return x.mean(axis=(1, 2))
        case "features":
            roots = [np.sqrt(array + table.FEATURE_EPSILON) for array in arrays]
            return np.concatenate([root / np.linalg.norm(root, axis=-1, keepdims=True) for root in roots], axis=-1)
        case "lrn":
            squares = np.pad(x * x, [(0, 0)] * 3 + [(table.LRN_WINDOW // 2,) * 2])
            sums = sum(squares[..., shift : shift + layer.channels] for shift in range(table.LRN_WINDOW))
            return x / (table.LRN_BIAS + table.LRN_ALPHA * sums) ** table.LRN_BETA
        case _:
            raise ValueError(f"the native engine can't run {layer.name}, a layer of kind {layer.kind!r}")
