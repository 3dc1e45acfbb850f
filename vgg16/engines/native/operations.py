"""The Python side of each kernel: buffers, argument checks and the split over threads.

Generated code has no bounds checks, so every address that it gets is made here.
"""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from vgg16.engines.native.layout import (
    COLOURS,
    DENSE_ROWS,
    DENSE_STRIP,
    LINE_FLOATS,
    Conv,
    Dense,
    Pool,
    Tile,
    aligned_empty,
    dense_row_stride,
    divide_up,
    pixel_stride,
    round_up,
    stored_channels,
    stored_length,
)
from vgg16.engines.native.packing import Packed
from vgg16.engines.protocol import Arrays
from vgg16.kernels import jit
from vgg16.kernels.targets import Target

_BAND_ROWS = 8
_LEAST_FLOATS = 12 << 20  # enough for VGG-16 at its usual size; pages that are never touched cost nothing

type _Call = Callable[[], object]


class Map(NamedTuple):
    """Activations as (image, row, column, channel), inside a border that has room for whole tiles."""

    data: np.ndarray
    rows: int
    columns: int
    channels: int
    stored: int  # channels, with their padding of zeros

    @property
    def inside(self) -> np.ndarray:
        """A view of the real pixels and channels."""
        return self.data[:, 1 : self.rows + 1, 1 : self.columns + 1, : self.channels]

    @property
    def image_stride(self) -> int:
        return prod(self.data.shape[1:])

    @property
    def row_stride(self) -> int:
        return prod(self.data.shape[2:])

    def border(self, rows: int, columns: int) -> list[np.ndarray]:
        """The bytes of the border, as far out as a convolution reads when it computes this many rows and columns."""
        raw = self.data.view(np.uint8)[:, : rows + 2, : columns + 2]  # NumPy fills bytes with memset
        return [raw[:, 0], raw[:, self.rows + 1 :], raw[:, :, 0], raw[:, :, self.columns + 1 :]]


class _Recording(NamedTuple):
    """The calls that took `pixels` to `outputs`. They hold their buffers' addresses, so they can be made again."""

    key: Hashable
    pixels: np.ndarray
    steps: list[tuple[_Call, ...]]  # the calls of a step run at the same time
    outputs: Arrays


class Workspace:
    """Buffers for one caller at a time. Reuse matters: fresh pages cost a tenth of the arithmetic."""

    recording: _Recording | None = None  # the latest

    def __init__(self) -> None:
        self._memory = np.empty(0, np.float32)
        self._lent: dict[int, tuple[int, int]] = {}  # where each array starts and stops in the memory

    def take(self, shape: tuple[int, ...]) -> np.ndarray:
        """Lend an uninitialised float32 array that starts on a cache line, from the first gap that it fits."""
        size, start = prod(shape), 0
        for taken, stop in sorted(self._lent.values()):
            if start + size <= taken:
                break
            start = round_up(stop, LINE_FLOATS)
        if start + size > len(self._memory):  # the arrays that are out keep the old memory alive
            self._memory, self._lent = aligned_empty(max(_LEAST_FLOATS, (start + size) * 3 // 2)), {}
            start = 0
        array = self._memory[start : start + size].reshape(shape)
        self._lent[id(array)] = start, start + size
        return array

    def give_back(self, array: np.ndarray) -> None:
        self._lent.pop(id(array), None)


class Operations:
    """Runs kernels for one caller, on `threads` threads."""

    def __init__(self, target: Target, workspace: Workspace, threads: int = 1) -> None:
        self.target, self.workspace, self.threads = target, workspace, threads
        # Each caller gets a new thread pool, since one that was kept would not survive a fork.
        self._helpers = ThreadPoolExecutor(max(1, threads - 1))
        self._recorded: list[tuple[_Call, ...]] | None = None

    def close(self) -> None:
        self._helpers.shutdown()

    def replayed(self, key: Hashable, function: Callable[[np.ndarray], Arrays], pixels: np.ndarray) -> Arrays:
        """`function(pixels)`, valid until the next call. With the last call's key and shape, its calls are replayed.

        The kernels push Python out of the caches, so planning their calls afresh would take a tenth of the time.
        `function` must do all its writing through `run`, and hand back every buffer that it takes.
        """
        key, recording = (key, pixels.shape, pixels.dtype, self.threads), self.workspace.recording
        if recording and recording.key == key:
            recording.pixels[...] = pixels
            for calls in recording.steps:
                self.run(*calls)
            return recording.outputs
        self.workspace.recording, self._recorded, pixels = None, [], pixels.copy()
        outputs = function(pixels)
        self.workspace.recording, self._recorded = _Recording(key, pixels, self._recorded, outputs), None
        return outputs

    def run(self, *calls: _Call) -> None:
        """Make the calls at the same time, and wait for them all."""
        if self._recorded is not None:
            self._recorded.append(calls)
        waiting = [self._helpers.submit(call) for call in calls[1:]]
        calls[0]()
        for future in waiting:
            future.result()

    def computed(self, function: Callable[[], np.ndarray]) -> np.ndarray:
        """What a NumPy function returns, in an array that a replay fills again."""
        result = function()
        if self._recorded is not None:
            self._recorded.append((lambda: np.copyto(result, function()),))
        return result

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

        def fill() -> None:
            result.data[..., channels : result.stored] = 0
            for start in range(0, rows, _BAND_ROWS):
                band = slice(start, start + _BAND_ROWS)
                result.inside[:, band] = function([array[:, band] for array in arrays])

        self.run(fill)
        return result

    def from_pixels(self, pixels: np.ndarray, mean: np.ndarray) -> Map:
        """The first convolution's source: the pixels less their mean."""
        images, rows, columns, _ = pixels.shape
        result = self.new_map(images, rows, columns, COLOURS, stored=COLOURS)
        # Whole rows at a time: NumPy is slow over an axis of three.
        lines = result.data.reshape(*result.data.shape[:2], -1)[:, 1 : rows + 1, COLOURS : COLOURS * (columns + 1)]
        means = np.tile(mean, columns)
        self.run(lambda: np.subtract(pixels.reshape(images, rows, -1), means, out=lines))
        return result

    def convolution(self, source: Map, packed: Packed, channels: int, relu: bool, tile: Tile, pool: bool) -> Map:
        """A 3×3 convolution to `channels` outputs, and then a 2×2 max pool if `pool`."""
        if pool and (tile[0] % 2 == 1 or tile[1] % 2 == 1):  # a pool's windows would straddle tiles
            whole = self.convolution(source, packed, channels, relu, tile, pool=False)
            result = self.pool(whole)
            self.workspace.give_back(whole.data)
            return result
        conv = Conv(self.target, source.stored, stored_channels(channels), tile, relu, pool)
        _require_size(packed.values, conv.positions * conv.inputs * conv.outputs)
        images, shrink = len(source.data), 2 if pool else 1
        result = self.new_map(images, source.rows // shrink, source.columns // shrink, channels)
        # Count from the result: pooling drops an odd last row or column, which may be all that a tile holds.
        tile_rows, tile_columns = divide_up(result.rows * shrink, tile[0]), divide_up(result.columns * shrink, tile[1])
        for side in source.border(tile_rows * tile[0], tile_columns * tile[1]):
            self.run(partial(side.fill, 0))
        tiles = images * tile_rows * tile_columns
        scratch = self.workspace.take((self.threads, sum(conv.scratch.values())))
        kernel = partial(
            jit.kernel(conv).bind,
            source=source.data,
            result=result.inside,
            bias=packed.bias,
            weights=packed.values,
            weight_scales=packed.scales,
            weight_offsets=packed.offsets,
            tile_rows=tile_rows,
            tile_columns=tile_columns,
            source_image_stride=source.image_stride,
            source_row_stride=source.row_stride,
            result_image_stride=result.image_stride,
            result_row_stride=result.row_stride,
        )

        def some_outputs(thread: int, first: int, end: int) -> _Call:
            return kernel(scratch=scratch[thread], first_tile=0, end_tile=tiles, first_output=first, end_output=end)

        def some_tiles(thread: int, first: int, end: int) -> _Call:
            return kernel(
                scratch=scratch[thread], first_tile=first, end_tile=end, first_output=0, end_output=conv.outputs
            )

        # With few tiles the time goes in fetching weights, so each thread takes some of the outputs.
        if tiles <= conv.block:
            self._share(some_outputs, conv.outputs, self.target.group)
        else:
            self._share(some_tiles, tiles, self.target.tiles)
        self.workspace.give_back(scratch)
        return result

    def pool(self, source: Map) -> Map:
        result = self.new_map(len(source.data), source.rows // 2, source.columns // 2, source.channels)
        kernel = jit.kernel(Pool(self.target))
        for image, pooled in zip(source.inside, result.inside, strict=True):
            call = kernel.bind(
                source=image,
                result=pooled,
                rows=result.rows,
                columns=result.columns,
                channels=source.stored,
                pixel_stride=pixel_stride(source.stored),
                source_row_stride=source.row_stride,
                result_row_stride=result.row_stride,
            )
            self.run(call)
        return result

    def dense(self, source: np.ndarray, packed: Packed, channels: int, relu: bool) -> np.ndarray:
        """It writes fresh arrays, and so can't be replayed."""
        source = np.ascontiguousarray(source, np.float32)
        (images, inputs), outputs = source.shape, round_up(channels, DENSE_STRIP)
        _require_size(packed.values, inputs * dense_row_stride(outputs))
        result = np.tile(packed.bias, (images, 1))
        kernel = jit.kernel(Dense(self.target))

        def some_outputs(thread: int, first: int, end: int) -> _Call:
            return kernel.bind(
                source=source,
                result=result,
                weights=packed.values,
                weight_scales=packed.scales,
                live_rows=np.empty(images * DENSE_ROWS, np.int64),
                live_values=np.empty(images * DENSE_ROWS, np.float32),
                live_starts=np.empty(images + 1, np.int64),
                images=images,
                inputs=inputs,
                outputs=outputs,
                weight_row_stride=dense_row_stride(outputs),
                first_output=first,
                end_output=end,
            )

        self._share(some_outputs, outputs, DENSE_STRIP)
        return np.maximum(result[:, :channels], 0) if relu else result[:, :channels]

    def _share(self, bind: Callable[[int, int, int], _Call], total: int, unit: int) -> None:
        """Run what bind(thread, first, end) gives for equal parts of `total` that start at multiples of `unit`."""
        units = divide_up(total, unit)
        parts = min(self.threads, units)
        edges = [min(total, units * part // parts * unit) for part in range(parts + 1)]
        self.run(*(bind(thread, *span) for thread, span in enumerate(pairwise(edges))))


def _require_size(weights: np.ndarray, size: int) -> None:
    if weights.size != size or not weights.flags.c_contiguous:
        raise ValueError(f"expected {size} contiguous weights, not an array of shape {weights.shape}")
