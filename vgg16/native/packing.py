"""Weights in the order and precision that the kernels read."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from vgg16 import cache
from vgg16.architecture import Layer
from vgg16.native import layout
from vgg16.native.jit import source_version
from vgg16.native.layout import CHUNK, GROUP, POINTS, WEIGHT_NORM, Conv, round_up, stored_channels
from vgg16.native.targets import Target
from vgg16.native.transforms import kernel_matrix
from vgg16.weights import Weights

_INT16_MAX = 32_767
_TINY = 1e-30  # keeps an all-zero vector from dividing by zero


class Packed(NamedTuple):
    values: np.ndarray
    scales: np.ndarray
    bias: np.ndarray
    offsets: np.ndarray = np.zeros(1, np.int32)  # where a crossed sum starts


def packed_weights(weights: Weights, target: Target) -> dict[str, Packed]:
    """Mapped from the cache when the weights came from a file."""
    layers = weights.architecture.weighted
    if weights.folder is None:
        weights.check()
        return {name: _pack(layer, *weights[name], target) for name, layer in layers.items()}

    def build(into: Path) -> None:
        for name, layer in layers.items():
            for part, array in _pack(layer, *weights[name], target)._asdict().items():
                np.save(into / f"{name}.{part}.npy", array)

    folder = cache.entry(weights.folder / target.name, source_version() + weights.fingerprint, build)
    return {name: Packed(*(cache.mapped(folder, f"{name}.{part}") for part in Packed._fields)) for name in layers}


def _pack(layer: Layer, kernel: np.ndarray, bias: np.ndarray, target: Target) -> Packed:
    if layer.kind == "dense":
        return pack_dense(kernel, bias)
    return pack_first(kernel, bias) if layer.sources == ("input",) else pack_convolution(kernel, bias, target)


def pack_first(kernel: np.ndarray, bias: np.ndarray) -> Packed:
    """The engine keeps pixels in RGB order, so the kernel is turned instead."""
    outputs = stored_channels(len(bias))
    return Packed(_padded(kernel[:, :, ::-1], (3, 3, 3, outputs)), np.ones(1), _padded(bias, (outputs,)))


def pack_convolution(kernel: np.ndarray, bias: np.ndarray, target: Target) -> Packed:
    inputs, outputs = (stored_channels(count) for count in kernel.shape[2:])
    conv = Conv(target, inputs, outputs)
    if len(kernel) == 1:
        kernel = np.pad(kernel, ((1, 1), (1, 1), (0, 0), (0, 0)))
    # The kernel stores a tile's channels with each two vectors interleaved.
    order = np.arange(inputs).reshape(-1, 2, target.lanes).swapaxes(1, 2).ravel()
    taps = _padded(kernel, (3, 3, inputs, outputs))[:, :, order].reshape(9, -1).astype(np.float64)
    matrix = kernel_matrix(POINTS[conv.tile])
    values = np.empty((conv.positions, inputs, outputs), np.int16)
    scales, offsets = (np.empty((conv.positions, outputs), np.float32), np.empty((conv.positions, outputs), np.int32))
    for position, factors in enumerate(np.kron(matrix, matrix)):
        exact = (factors @ taps).reshape(inputs, outputs)
        norms, peaks = np.linalg.norm(exact, axis=0), np.abs(exact).max(axis=0)
        scales[position] = np.maximum(norms / WEIGHT_NORM, peaks / conv.peaks[1]) + _TINY
        values[position] = np.rint(exact / scales[position])
        halves = values[position].reshape(-1, 2, CHUNK // 2, outputs).astype(np.int32)
        offsets[position] = -(halves[:, 0] * halves[:, 1]).sum(axis=(0, 1))
    panels = values.reshape(conv.positions, -1, target.depth, outputs // GROUP, GROUP // target.panel, target.panel)
    return Packed(
        np.ascontiguousarray(panels.transpose(3, 0, 4, 1, 5, 2)),
        np.ascontiguousarray(scales.reshape(conv.positions, -1, target.lanes).swapaxes(0, 1)),
        _padded(bias, (outputs,)),
        np.ascontiguousarray(offsets.reshape(conv.positions, -1, GROUP).swapaxes(0, 1)),
    )


def pack_dense(kernel: np.ndarray, bias: np.ndarray) -> Packed:
    inputs, outputs = kernel.shape
    values = np.zeros((inputs, round_up(outputs, layout.DENSE_STRIP)), np.int16)
    scales = np.empty(inputs, np.float32)
    for start in range(0, inputs, 256):  # in pieces, to stay in cache and out of memory trouble
        rows = slice(start, start + 256)
        scales[rows] = np.abs(kernel[rows]).max(axis=1).astype(np.float32) / _INT16_MAX + _TINY
        values[rows, :outputs] = np.rint(kernel[rows] / scales[rows, None])
    return Packed(values, scales, _padded(bias, values.shape[1:]))


def _padded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    result = np.zeros(shape, np.float32)
    result[tuple(slice(length) for length in array.shape)] = array
    return result
