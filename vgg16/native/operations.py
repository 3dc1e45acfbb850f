"""The Python side of each kernel: buffers, argument checks and the split over threads.

Generated code has no bounds checks, so every address that it gets is made here.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np

from vgg16.native import jit
from vgg16.native.layout import (
    DENSE_ROWS,
    DENSE_STRIP,
    GROUP,
    Conv,
    pixel_stride,
    round_up,
    stored_channels,
    stored_length,
)
from vgg16.native.packing import Packed
from vgg16.native.targets import Target

_BAND_ROWS = 8


@dataclass(frozen=True)
class Map:
    """Activations as (image, row, column, channel), inside a border of zeros that fills whole tiles."""

    data: np.ndarray
    rows: int
    columns: int
    channels: int

    @property
    def inside(self) -> np.ndarray:
        return self.data[:, 1 : self.rows + 1, 1 : self.columns + 1, : self.channels]

    @property
    def steps(self) -> tuple[int, int]:
        """Floats from an image to the next, and from a row to the next."""
        return prod(self.data.shape[1:]), prod(self.data.shape[2:])

    def clear_border(self) -> "Map":
        raw = self.data.view(np.uint8)  # NumPy fills bytes with memset, and floats one by one
        raw[:, 0] = raw[:, self.rows + 1 :] = 0
        raw[:, :, 0] = raw[:, :, self.columns + 1 :] = 0
        return self


class Workspace:
    """Buffers for one caller at a time. Reuse matters: fresh pages cost a tenth of the arithmetic."""

    def __init__(self) -> None:
        self._free: list[np.ndarray] = []
        self._lent: dict[int, np.ndarray] = {}

    def take(self, shape: tuple[int, ...]) -> np.ndarray:
        size = prod(shape)
        self._free.sort(key=len)
        fitting = next((place for place, buffer in enumerate(self._free) if len(buffer) >= size), None)
        if fitting is None:
            del self._free[-1:]  # so that growing inputs don't pile up buffers
        buffer = self._allocate(size) if fitting is None else self._free.pop(fitting)
        array = buffer[:size].reshape(shape)
        self._lent[id(array)] = buffer
        return array

    def give_back(self, array: np.ndarray) -> None:
        self._free.append(self._lent.pop(id(array)))

    def _allocate(self, size: int) -> np.ndarray:
        buffer = np.empty(size + 16, np.float32)
        return buffer[-buffer.ctypes.data % 64 // 4 :][:size]


class Operations:
    """Runs kernels for one caller, on `threads` threads."""

    def __init__(self, target: Target, workspace: Workspace, threads: int = 1) -> None:
        self.target, self.workspace, self.threads = target, workspace, threads
        # Made for each call and never kept, since a pool would not survive a fork.
        self._helpers = ThreadPoolExecutor(max(1, threads - 1))

    def close(self) -> None:
        self._helpers.shutdown()

    def new_map(self, images: int, rows: int, columns: int, channels: int, stride: int = 0) -> Map:
        shape = (images, stored_length(rows), stored_length(columns), stride or pixel_stride(channels))
        return Map(self.workspace.take(shape), rows, columns, channels)

    def to_map(self, array: np.ndarray) -> Map:
        return self.by_bands(lambda bands: bands[0], [array], array.shape[-1])

    def by_bands(
        self, function: Callable[[list[np.ndarray]], np.ndarray], arrays: list[np.ndarray], channels: int
    ) -> Map:
        """Apply a NumPy function of single pixels a few rows at a time, so that its temporaries stay in cache."""
        images, rows, columns, _ = arrays[0].shape
        result = self.new_map(images, rows, columns, channels)
        result.data[..., channels:] = 0
        for start in range(0, rows, _BAND_ROWS):
            band = slice(start, start + _BAND_ROWS)
            result.inside[:, band] = function([array[:, band] for array in arrays])
        return result.clear_border()

    def first_convolution(self, pixels: np.ndarray, mean: np.ndarray, packed: Packed, channels: int, relu: bool) -> Map:
        images, rows, columns, _ = pixels.shape
        conv = Conv(self.target, 3, stored_channels(channels), relu, pool=False)
        _require(packed.values, np.float32, 27 * conv.outputs)
        source, result = self.new_map(images, rows, columns, 3, stride=3), self.new_map(images, rows, columns, channels)
        # Whole rows at a time: NumPy is slow over an axis of three.
        lines = source.data.reshape(images, source.data.shape[1], -1)[:, 1 : rows + 1, 3 : 3 * columns + 3]
        np.subtract(pixels.reshape(images, rows, columns * 3), np.tile(mean, columns), out=lines)
        source.clear_border()
        kernel = jit.kernel("first_convolution", conv)

        def run(_: int, first: int, end: int) -> None:
            for image in range(images):
                arrays = (source.data[image, first:], result.data[image, first + 1 :, 1:], packed.values, packed.bias)
                kernel(*arrays, end - first, columns, source.steps[1], result.steps[1])

        self._share(run, rows, 1)
        self.workspace.give_back(source.data)
        return result.clear_border()

    def convolution(self, source: Map, packed: Packed, channels: int, relu: bool, pool: bool) -> Map:
        conv = Conv(self.target, stored_channels(source.channels), stored_channels(channels), relu, pool)
        _require(packed.values, np.int16, conv.positions * conv.inputs * conv.outputs)
        images, shrink = len(source.data), 2 if pool else 1
        result = self.new_map(images, source.rows // shrink, source.columns // shrink, channels)
        # Pooling drops an odd last row or column, which may be all that a tile holds.
        grid = [-(-length * shrink // conv.tile) for length in (result.rows, result.columns)]
        tiles = images * prod(grid)
        kernel = jit.kernel("convolution", conv)
        starts = np.cumsum([0, *conv.scratch.values()]) // 4
        scratch = self.workspace.take((self.threads, int(starts[-1])))
        # With few tiles the time goes in fetching weights, so each thread takes some of the outputs.
        by_outputs = tiles <= conv.block

        def run(thread: int, first: int, end: int) -> None:
            areas = (scratch[thread, start:] for start in starts[:-1])
            part = (0, tiles, first, end) if by_outputs else (first, end, 0, conv.outputs)
            kernel(source.data, result.data[:, 1:, 1:], *packed, *areas, *grid, *source.steps, *result.steps, *part)

        self._share(run, *((conv.outputs, GROUP) if by_outputs else (tiles, self.target.tiles)))
        self.workspace.give_back(scratch)
        return result.clear_border()

    def dense(self, source: np.ndarray, packed: Packed, channels: int, relu: bool) -> np.ndarray:
        source = np.ascontiguousarray(source, np.float32)
        (images, inputs), outputs = source.shape, round_up(channels, DENSE_STRIP)
        _require(packed.values, np.int16, inputs * outputs)
        result = np.tile(packed.bias, (images, 1))
        kernel = jit.kernel("dense", self.target)

        def run(_: int, first: int, end: int) -> None:
            live = np.empty(DENSE_ROWS, np.int64), np.empty(DENSE_ROWS, np.float32)
            kernel(source, result, packed.values, packed.scales, *live, images, inputs, outputs, first, end)

        self._share(run, outputs, DENSE_STRIP)
        return np.maximum(result[:, :channels], 0) if relu else result[:, :channels]

    def _share(self, run: Callable[[int, int, int], None], total: int, unit: int) -> None:
        """Call run(thread, first, end) over equal parts of `total` that start at multiples of `unit`."""
        units = -(-total // unit)
        parts = min(self.threads, units)
        edges = [min(total, units * part // parts * unit) for part in range(parts + 1)]
        own, *others = [(thread, *span) for thread, span in enumerate(pairwise(edges))]
        waiting = [self._helpers.submit(run, *part) for part in others]
        run(*own)
        for future in waiting:
            future.result()


def _require(array: np.ndarray, dtype: type, size: int) -> None:
    if array.dtype != dtype or array.size != size or not array.flags.c_contiguous:
        raise ValueError(f"expected {size} contiguous {dtype.__name__} values, not {array.size} of {array.dtype}")
