"""Weights in the order and precision that the kernels read."""

from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vgg16 import cache
from vgg16.engines.native import layout
from vgg16.engines.native.layout import CHUNK, COLOURS, WEIGHT_NORM, Conv, Tile, round_up, stored_channels, tile_for
from vgg16.engines.native.transforms import kernel_matrix, rounding_harm
from vgg16.errors import StorageError
from vgg16.kernels.jit import source_version
from vgg16.kernels.targets import Target
from vgg16.model.architecture import Layer
from vgg16.weights import Weights, as_weights

_INT16_MAX = 32_767
_TINY = 1e-30  # keeps an all-zero vector from dividing by zero


class Packed(NamedTuple):
    """One layer's weights. A kernel that has no use for the scales or the offsets ignores them."""

    bias: np.ndarray
    values: np.ndarray
    scales: np.ndarray = np.ones(1, np.float32)
    offsets: np.ndarray = np.zeros(1, np.int32)  # where a crossed sum starts


class PackedWeights(dict[str, Packed]):
    """Each layer's packed weights by name. They are mapped from the cache when the weights came from there."""

    def __init__(self, weights: Weights, target: Target, thorough: bool = False) -> None:
        """With `thorough`, a cached copy is read through, and built again if it is damaged."""
        self._mapped: cache.MappedArrays | None = None
        if weights.folder is None:
            weights.check()
            if weights.lender and weights.lender.folder:
                self._borrow(weights, weights.lender, target, thorough)
            self.update(_pack_all(weights, target, skipped=set(self)))
            return

        def build(into: Path) -> None:
            layers = _pack_all(weights, target)
            parts = ((f"{name}.{part}", array) for name, packed in layers for part, array in packed._asdict().items())
            cache.save_arrays(into, parts)

        version = source_version(Path(__file__).parent) + weights.fingerprint
        folder = cache.entry(weights.folder / target.name, version, build, thorough)
        self._mapped = cache.MappedArrays(folder)
        for name in weights.architecture.weighted:
            self[name] = Packed(*(self._mapped[f"{name}.{part}"] for part in Packed._fields))

    def is_intact(self) -> bool:
        return self._mapped is None or self._mapped.is_intact()

    def _borrow(self, weights: Weights, lender: Weights, target: Target, thorough: bool) -> None:
        with suppress(StorageError):  # with a read-only cache, we pack our own
            lent = PackedWeights(lender, target, thorough)
            self.update((name, lent[name]) for name in lent if weights.arrays.get(name) is lender[name])
            self._mapped = lent._mapped


def _pack_all(weights: Weights, target: Target, skipped: Container[str] = ()) -> Iterator[tuple[str, Packed]]:
    checked = as_weights(weights)
    for name, layer in checked.architecture.weighted.items():
        if name not in skipped:
            yield name, _pack(layer, *checked[name], target)


def _pack(layer: Layer, kernel: np.ndarray, bias: np.ndarray, target: Target) -> Packed:
    if layer.kind == "dense":
        return pack_dense(kernel, bias)
    if layer.is_first:
        return pack_first(kernel, bias, target, tile_for(layer))
    return pack_convolution(kernel, bias, target, tile_for(layer))


def pack_first(kernel: np.ndarray, bias: np.ndarray, target: Target, tile: Tile) -> Packed:
    """Pack the first convolution in float32. Its colours are reversed, since it expects BGR and our pixels are RGB."""
    outputs = stored_channels(len(bias))
    values = kernel_matrix(tile) @ _padded(kernel[:, :, ::-1], (3, 3, COLOURS, outputs)).reshape(9, -1)
    vectors = values.reshape(-1, outputs // target.lanes, target.lanes).swapaxes(0, 1)
    return Packed(_padded(bias, (outputs,)), _aligned(vectors.astype(np.float32)))


def pack_convolution(kernel: np.ndarray, bias: np.ndarray, target: Target, tile: Tile) -> Packed:
    """Pack any later convolution in int16. winograd.py gives the layouts."""
    inputs, outputs = (stored_channels(count) for count in kernel.shape[2:])
    conv, group = Conv(target, inputs, outputs, tile), target.group
    if len(kernel) == 1:  # a 1×1 convolution runs as a 3×3 one with zeros round it
        kernel = np.pad(kernel, ((1, 1), (1, 1), (0, 0), (0, 0)))
    # The kernel stores a tile's channels with each two vectors interleaved.
    order = np.arange(inputs).reshape(-1, 2, target.lanes).swapaxes(1, 2).ravel()
    values, scales = rounded(_padded(kernel, (3, 3, inputs, outputs))[:, :, order], conv)
    # A crossed sum starts from -v·w, where v and w are the two halves of each chunk (see products.py).
    halves = values.reshape(conv.positions, -1, 2, CHUNK // 2, outputs)
    offsets = -np.einsum("pcio,pcio->po", halves[:, :, 0], halves[:, :, 1], dtype=np.int32)
    panels = values.reshape(conv.positions, -1, target.depth, outputs // group, group // target.panel, target.panel)
    return Packed(
        _padded(bias, (outputs,)),
        _aligned(panels.transpose(3, 0, 4, 1, 5, 2)),
        _aligned(scales.reshape(conv.positions, -1, target.lanes).swapaxes(0, 1)),
        _aligned(offsets.reshape(conv.positions, -1, group).swapaxes(0, 1)),
    )


def rounded(kernel: np.ndarray, conv: Conv) -> tuple[np.ndarray, np.ndarray]:
    """The transformed kernel in int16, and a scale for each position and output.

    The positions' errors overlap in the outputs, so each position is moved to cancel the errors of those rounded
    before it (Babai's nearest plane). On the larger tiles that leaves about a third of the error.
    """
    matrix, harm = kernel_matrix(conv.tile), rounding_harm(conv.tile)
    order = np.argsort(-np.diag(harm) * (matrix**2).sum(axis=1), kind="stable")  # the most harmful first
    lower = np.linalg.cholesky(np.linalg.inv(harm[np.ix_(order, order)]))
    feedback = (lower / np.diag(lower)).astype(np.float32)  # how much of each earlier error a position takes up
    taps = kernel.reshape(9, -1).astype(np.float64)
    values = np.empty((conv.positions, conv.inputs, conv.outputs), np.int16)
    scales = np.empty((conv.positions, conv.outputs), np.float32)
    errors = np.empty((conv.positions, conv.inputs * conv.outputs), np.float32)
    for step, position in enumerate(order):
        wanted = (matrix[position] @ taps + feedback[step, :step] @ errors[:step]).reshape(values.shape[1:])
        norms, peaks = np.linalg.norm(wanted, axis=0), np.abs(wanted).max(axis=0)
        scales[position] = np.maximum(norms / WEIGHT_NORM, peaks / conv.weight_peaks) + _TINY
        values[position] = whole = np.rint(wanted / scales[position])
        errors[step] = (whole * scales[position] - wanted).ravel()
    return values, scales


def pack_dense(kernel: np.ndarray, bias: np.ndarray) -> Packed:
    """Pack a dense layer in int16, with a scale for each row."""
    inputs, outputs = kernel.shape
    padded_outputs = round_up(outputs, layout.DENSE_STRIP)
    values = np.zeros((inputs, layout.dense_row_stride(padded_outputs)), np.int16)
    scales = np.empty(inputs, np.float32)
    for start in range(0, inputs, 256):  # a few rows at a time keeps the temporary arrays small
        rows = slice(start, start + 256)
        scales[rows] = np.abs(kernel[rows]).max(axis=1).astype(np.float32) / _INT16_MAX + _TINY
        values[rows, :outputs] = np.rint(kernel[rows] / scales[rows, None])
    return Packed(_padded(bias, (padded_outputs,)), values, scales)


def _aligned(array: np.ndarray) -> np.ndarray:
    result = layout.aligned_empty(array.size, array.dtype).reshape(array.shape)
    result[...] = array
    return result


def _padded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    result = np.zeros(shape, np.float32)
    result[tuple(slice(length) for length in array.shape)] = array
    return result
