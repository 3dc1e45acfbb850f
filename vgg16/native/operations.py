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
    COLOURS,
    DENSE_ROWS,
    DENSE_STRIP,
    GROUP,
    Conv,
    Tile,
    aligned_empty,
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
    """Activations as (image, row, column, channel), inside a border that has room for whole tiles."""

    data: np.ndarray
    rows: int
    columns: int
    channels: int
    stored: int  # channels, with their padding of zeros

    @property
    def inside(self) -> np.ndarray:
        return self.data[:, 1 : self.rows + 1, 1 : self.columns + 1, : self.channels]

    @property
    def steps(self) -> tuple[int, int]:
        """Floats from an image to the next, and from a row to the next."""
        return prod(self.data.shape[1:]), prod(self.data.shape[2:])

    def clear_border(self, rows: int, columns: int) -> None:
        """As far as a convolution reads when it computes this many outputs."""
        raw = self.data.view(np.uint8)[:, : rows + 2, : columns + 2]  # NumPy fills bytes with memset
        raw[:, 0] = raw[:, self.rows + 1 :] = 0
        raw[:, :, 0] = raw[:, :, self.columns + 1 :] = 0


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
        buffer = aligned_empty(size) if fitting is None else self._free.pop(fitting)
        array = buffer[:size].reshape(shape)
        self._lent[id(array)] = buffer
        return array

    def give_back(self, array: np.ndarray) -> None:
        self._free.append(self._lent.pop(id(array)))


class Operations:
    """Runs kernels for one caller, on `threads` threads."""

    def __init__(self, target: Target, workspace: Workspace, threads: int = 1) -> None:
        self.target, self.workspace, self.threads = target, workspace, threads
        # Made for each call and never kept, since a pool would not survive a fork.
        self._helpers = ThreadPoolExecutor(max(1, threads - 1))

    def close(self) -> None:
        self._helpers.shutdown()

    def new_map(self, images: int, rows: int, columns: int, channels: int, stored: int = 0) -> Map:
        stored = stored or stored_channels(channels)
        shape = (images, stored_length(rows), stored_length(columns), pixel_stride(stored))
        return Map(self.workspace.take(shape), rows, columns, channels, stored)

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
        return result

    def from_pixels(self, pixels: np.ndarray, mean: np.ndarray) -> Map:
        images, rows, columns, _ = pixels.shape
        result = self.new_map(images, rows, columns, COLOURS, stored=COLOURS)
        # Whole rows at a time: NumPy is slow over an axis of three.
        lines = result.data.reshape(*result.data.shape[:2], -1)[:, 1 : rows + 1, COLOURS : COLOURS * (columns + 1)]
        np.subtract(pixels.reshape(images, rows, -1), np.tile(mean, columns), out=lines)
        return result

    def convolution(self, source: Map, packed: Packed, channels: int, relu: bool, tile: Tile, pool: bool) -> Map:
        if pool and (tile[0] % 2 or tile[1] % 2):  # a pool's windows would straddle tiles
            whole = self.convolution(source, packed, channels, relu, tile, pool=False)
            result = self.pool(whole)
            self.workspace.give_back(whole.data)
            return result
        conv = Conv(self.target, source.stored, stored_channels(channels), tile, relu, pool)
        dtype = np.float32 if conv.inputs == COLOURS else np.int16
        _require(packed.values, dtype, conv.positions * conv.inputs * conv.outputs)
        images, shrink = len(source.data), 2 if pool else 1
        result = self.new_map(images, source.rows // shrink, source.columns // shrink, channels)
        # Pooling drops an odd last row or column, which may be all that a tile holds.
        grid = -(-result.rows * shrink // tile[0]), -(-result.columns * shrink // tile[1])
        source.clear_border(grid[0] * tile[0], grid[1] * tile[1])
        tiles = images * prod(grid)
        kernel = jit.kernel("convolution", conv)
        scratch = self.workspace.take((self.threads, sum(conv.scratch.values())))
        arguments = *packed, *grid, *source.steps, *result.steps
        # With few tiles the time goes in fetching weights, so each thread takes some of the outputs.
        by_outputs = tiles <= conv.block

        def run(thread: int, first: int, end: int) -> None:
            part = (0, tiles, first, end) if by_outputs else (first, end, 0, conv.outputs)
            kernel(source.data, result.data[:, 1:, 1:], scratch[thread], *arguments, *part)

        self._share(run, *((conv.outputs, GROUP) if by_outputs else (tiles, self.target.tiles)))
        self.workspace.give_back(scratch)
        return result

    def pool(self, source: Map) -> Map:
        result = self.new_map(len(source.data), source.rows // 2, source.columns // 2, source.channels)
        kernel, sizes = jit.kernel("pool", self.target), (source.stored, source.data.shape[-1])
        for image, pooled in zip(source.data[:, 1:, 1:], result.data[:, 1:, 1:], strict=True):
            kernel(image, pooled, result.rows, result.columns, *sizes, source.steps[1], result.steps[1])
        return result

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
