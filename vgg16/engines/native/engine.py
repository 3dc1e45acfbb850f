"""Runs the layer table on the kernels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vgg16.engines.native.layout import tile_for
from vgg16.engines.native.moments import moments
from vgg16.engines.native.operations import Map, Operations, Workspace
from vgg16.engines.native.packing import PackedWeights
from vgg16.engines.protocol import Arrays, check_pixels
from vgg16.kernels.host import best_target
from vgg16.kernels.targets import Target
from vgg16.model import architecture as table
from vgg16.model.architecture import Layer
from vgg16.weights import Weights

# Up to the end of this block the activations are large, so images go one at a time. After it the weights are large,
# so a few images share each fetch of them. The dense layers take the whole batch.
_LAST_SINGLE_BLOCK = 3
_IMAGES_TOGETHER = 6

type _Outputs = Iterator[tuple[str, np.ndarray]]  # layers' names and outputs, each valid until the next is asked for


class _Step(NamedTuple):
    layer: Layer
    pool: bool  # whether the layer is a convolution that also does the pool after it
    is_wanted: bool  # whether its output is needed outside this run of steps
    finished: tuple[str, ...]  # the outputs that no later step reads


class NativeEngine:
    """The `Engine` that runs our own compiled kernels on the CPU."""

    name = "native"
    batch_size = 18

    def __init__(self, weights: Weights, target: Target | None = None) -> None:
        self.target = target or best_target()
        self._weights, self._architecture = weights, weights.architecture
        self._mean = np.array(weights.mean[::-1], np.float32)
        self._packed = PackedWeights(weights, self.target)
        self._idle: list[Workspace] = []

    def run(self, pixels: np.ndarray, layers: Sequence[str], threads: int = 1) -> Arrays:
        check_pixels(pixels)
        early, late, dense = _stages(self._architecture.needed_for(layers), layers)
        needed_at_end = {*layers, *(name for step in dense for name in step.layer.sources)}
        with self._operations(threads) as operations:

            def convolutions(group: np.ndarray) -> Arrays:
                given = {"input": group}
                halfway = _in_groups(operations, partial(self._run_steps, operations, early), given, 1)
                rest = _in_groups(operations, partial(self._run_steps, operations, late), given | halfway, len(group))
                return {name: array for name, array in (halfway | rest).items() if name in needed_at_end}

            def replayed(group: Arrays) -> _Outputs:
                yield from operations.replayed(tuple(layers), convolutions, group["input"]).items()

            found = {"input": pixels}
            found |= _in_groups(operations, replayed, found, _IMAGES_TOGETHER)
            found |= _in_groups(operations, partial(self._run_steps, operations, dense), found, len(pixels))
        return {name: found[name].astype(np.float32, copy=False) for name in layers}

    def run_head(self, given: Arrays, layers: Sequence[str]) -> Arrays:
        steps = _steps_for(self._architecture.needed_for(layers, given), layers)
        with self._operations(threads=1) as operations:
            return dict(self._run_steps(operations, steps, given))

    def verify(self) -> None:
        if not self._packed.is_intact():
            self._packed = PackedWeights(self._weights, self.target, thorough=True)
            self._idle = []  # their recordings hold the damaged weights

    def each_layer(self, pixels: np.ndarray, threads: int = 1) -> Iterator[tuple[str, np.ndarray]]:
        check_pixels(pixels)
        names = list(self._architecture.layers)
        steps = _steps_for(self._architecture.needed_for(names), names)
        with self._operations(threads) as operations:
            yield "input", pixels
            yield from self._run_steps(operations, steps, {"input": pixels})

    @contextmanager
    def _operations(self, threads: int) -> Iterator[Operations]:
        """Lend one caller a workspace. After an error it is dropped, since some of its buffers are still out."""
        idle = self._idle
        try:
            workspace = idle.pop()
        except IndexError:
            workspace = Workspace()
        with closing(Operations(self.target, workspace, threads)) as operations:
            yield operations
        idle.append(workspace)

    def _run_steps(self, operations: Operations, steps: list[_Step], given: Arrays) -> _Outputs:
        """Yield each wanted output, and hand back each buffer after its last use."""
        values: dict[str, Map | np.ndarray] = dict(given)
        for step in steps:
            layer = step.layer
            values[layer.name] = self._apply(operations, layer, step.pool, [values[name] for name in layer.sources])
            if step.is_wanted:
                yield layer.name, _array(values[layer.name])
            for name in step.finished:
                value = values.pop(name)
                if isinstance(value, Map):
                    operations.workspace.give_back(value.data)

    def _apply(
        self, operations: Operations, layer: Layer, pool: bool, sources: list[Map | np.ndarray]
    ) -> Map | np.ndarray:
        """Compute one layer from the outputs of its sources."""
        match layer.kind:
            case "conv":
                return self._convolve(operations, layer, pool, sources[0])
            case "pool":
                assert isinstance(sources[0], Map)
                return operations.pool(sources[0])
            case "dense":
                rows = _windows(_array(sources[0]), self._architecture.layers[layer.sources[0]].shape)
                packed = self._packed[layer.weights]
                result = operations.dense(rows.reshape(-1, rows.shape[-1]), packed, layer.channels, layer.relu)
                return result.reshape(*rows.shape[:-1], -1)
            case "add" | "sigmoid" | "concat" | "lrn" if layer.is_map:
                arrays = [_array(source) for source in sources]
                return operations.by_bands(partial(_run_in_numpy, layer), arrays, layer.channels)
            case "average" | "max" | "features" | "moments" | "concat":
                return operations.computed(partial(_run_in_numpy, layer, [_array(source) for source in sources]))
            case _:
                raise ValueError(f"the native engine can't run {layer.name}, a layer of kind {layer.kind!r}")

    def _convolve(self, operations: Operations, layer: Layer, pool: bool, source: Map | np.ndarray) -> Map:
        if isinstance(source, Map):
            bordered = source
        elif layer.is_first:
            bordered = operations.from_pixels(source, self._mean)
        else:
            bordered = operations.to_map(source)
        packed = self._packed[layer.weights]
        result = operations.convolution(bordered, packed, layer.channels, layer.relu, tile_for(layer), pool)
        if bordered is not source:
            operations.workspace.give_back(bordered.data)
        return result


def _stages(plan: list[Layer], wanted: Sequence[str]) -> list[list[_Step]]:
    """The steps that take one image at a time, those that take a few, and the dense layers."""
    dense_start = next((index for index, layer in enumerate(plan) if layer.kind == "dense"), len(plan))
    single_end = sum(1 for layer in plan if layer.block <= _LAST_SINGLE_BLOCK)
    stages = []
    for start, stop in pairwise([0, single_end, dense_start, len(plan)]):
        read_later = [name for layer in plan[stop:] for name in layer.sources]
        stages.append(_steps_for(plan[start:stop], [*wanted, *read_later]))
    return stages


def _steps_for(plan: list[Layer], wanted: Sequence[str]) -> list[_Step]:
    """Merge each pool into the convolution before it, unless that one's own output is wanted."""
    layers: list[Layer] = []
    pooling = set()
    for layer in plan:
        if layer.kind == "pool" and layers and layers[-1].kind == "conv" and layers[-1].name not in wanted:
            layers[-1] = replace(layers[-1], name=layer.name)
            pooling.add(layer.name)
        else:
            layers.append(layer)
    last_use = {name: layer.name for layer in layers for name in (layer.name, *layer.sources)}
    return [
        _Step(
            layer,
            pool=layer.name in pooling,
            is_wanted=layer.name in wanted,
            finished=tuple(name for name, user in last_use.items() if user == layer.name),
        )
        for layer in layers
    ]


def _in_groups(operations: Operations, function: Callable[[Arrays], _Outputs], given: Arrays, size: int) -> Arrays:
    """Apply `function` to `size` images at a time, and join its outputs."""
    found: Arrays = {}
    images = len(given["input"])
    for start in range(0, images, size):
        group = {name: array[start : start + size] for name, array in given.items()}
        for name, array in function(group):
            if name not in found:
                found[name] = np.empty((images, *array.shape[1:]), np.float32)
            operations.run(partial(np.copyto, found[name][start : start + size], array))
    return found


def _array(value: Map | np.ndarray) -> np.ndarray:
    return value.inside if isinstance(value, Map) else value


def _windows(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The inputs of a dense layer that was trained on `shape`: a row an image, or a row a window of a larger map."""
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
            half = x * 0.5  # sigmoid(x) = (tanh(x / 2) + 1) / 2, and tanh is vectorised and can't overflow
            np.tanh(half, out=half)
            half += 1
            return np.multiply(half, 0.5, out=half)
        case "concat":
            return np.concatenate(arrays, axis=-1)
        case "average":
            return x.mean(axis=(1, 2))
        case "max":
            return x.max(axis=(1, 2))
        case "moments":
            return moments(x)
        case "features":
            roots = [np.sqrt(array + table.FEATURE_EPSILON) for array in arrays]
            return np.concatenate([root / np.linalg.norm(root, axis=-1, keepdims=True) for root in roots], axis=-1)
        case "lrn":
            squares = np.pad(x * x, [(0, 0)] * 3 + [(table.LRN_WINDOW // 2,) * 2])
            sums = sum(squares[..., shift : shift + layer.channels] for shift in range(table.LRN_WINDOW))
            return x / (table.LRN_BIAS + table.LRN_ALPHA * sums) ** table.LRN_BETA
        case _:
            raise ValueError(f"NumPy does not run {layer.name}, a layer of kind {layer.kind!r}")
