"""Whatever a foreign model has after pool5, brought to dense layers with ReLUs between them."""

from math import ceil, isqrt, prod
from typing import NamedTuple

import numpy as np

from vgg16.errors import UsageError, WeightsError
from vgg16.model.architecture import STRIDE
from vgg16.weights.chain import Chain
from vgg16.weights.model import Pair, check_unpacked_size, stand_in
from vgg16.weights.steps import NO_POOL, Step, Window, unsupported

_HEAD_FOR = {"flatten": "fc", "flatten_channels_first": "fc", "average": "average", "max": "max"}


class _Dense(NamedTuple):
    name: str
    scalings: list[Step]  # of its input
    kernel: np.ndarray
    bias: np.ndarray
    has_relu: bool


class Head:
    """Takes the rest of a chain. Making one raises WeightsError, naming the layer, for anything that we can't run."""

    def __init__(self, chain: Chain, channels: int) -> None:
        self._chain, self._channels = chain, channels
        on_map = chain.take_all("scale")
        pool = chain.take("adaptive_pool", "average_pool")
        self.is_adaptive = pool is not None and pool.kind == "adaptive_pool"
        self.windows = pool.windows if pool else NO_POOL
        self.is_windowed = self.windows != NO_POOL
        on_map += chain.take_all("scale") if self.is_windowed else []  # which does the same before an average as after
        reduction = chain.take(*_HEAD_FOR)
        if self.is_windowed and reduction and _HEAD_FOR[reduction.kind] != "fc":
            raise unsupported(reduction.name, "a global pool after an average pool")
        chain.take_all("flatten", "flatten_channels_first")  # of what is flat already
        self._is_channels_first = reduction is not None and reduction.kind == "flatten_channels_first"
        self._dense: list[_Dense] = []
        scalings = chain.take_all("scale")
        while reduction and (step := chain.take("dense")):
            kernel, bias = chain.weighted(step, 2, len(self._dense[-1].bias) if self._dense else None)
            self._dense.append(_Dense(step.name, scalings, kernel, bias, bool(chain.take_all("relu"))))
            scalings = chain.take_all("scale")
        self._last = chain.take("sigmoid", "softmax") if self._dense else None
        if not chain.is_empty():
            raise chain.refuse_next("a dense layer with a ReLU" if reduction else "a flatten or a global pool")
        if self._dense and self._dense[-1].has_relu:
            raise unsupported(self._dense[-1].name, "a last layer with a ReLU")
        if stray := scalings or ([] if self._dense else on_map):
            raise unsupported(stray[0].name, "a normalisation that no dense layer follows")
        self.kind = _HEAD_FOR[reduction.kind] if reduction and self._dense else "none"
        self._on_map = on_map
        if self.kind == "max" and any((step.per_channel(channels)[0] < 0).any() for step in on_map):
            raise unsupported(on_map[0].name, "a normalisation that turns signs before a max pool")
        self.cells = self._count_cells() if self._dense else 0  # that the first dense layer reads
        if self.is_adaptive and self.cells == 1:
            self.kind = "average"

    def activation(self, given: str | None) -> str:
        """What turns the scores into probabilities. One sigmoid unit is a softmax of two classes."""
        if self._last and given not in (None, self._last.kind):
            raise UsageError(f"layer {self._last.name} ends in a {self._last.kind}; leave out `activation`")
        if not self._dense or len(self._dense[-1].bias) == 1:
            return "softmax"
        return self._last.kind if self._last else given or "softmax"

    def cells_at(self, size: tuple[int, int]) -> int:
        """How many cells an input of this size leaves for a flatten."""
        return prod(len(window.starts(side // STRIDE)) for window, side in zip(self.windows, size, strict=True))

    def layers(self, size: tuple[int, int]) -> list[Pair]:
        """Dense layers with a ReLU after each but the last, whose first reads pool5 by row, column and channel."""
        pairs: list[Pair] = []
        follows_relu = True
        for dense in self._dense:
            pair = dense.kernel, dense.bias
            for step in reversed(dense.scalings):
                pair = self._after_scaling(pair, *step.per_channel(len(pair[0])))
            if not pairs:
                pair = self._reading_pool5(pair, size)
            if not follows_relu:  # two dense layers with nothing between them are one
                pair = self._product(pairs.pop(), pair)
            pairs.append(pair)
            follows_relu = dense.has_relu
        if pairs and len(pairs[-1][1]) == 1:
            if self._last and self._last.kind == "softmax":
                raise unsupported(self._last.name, "a softmax over one unit, whose answer is always 100%")
            kernel, bias = pairs[-1]
            pairs[-1] = np.pad(kernel, ((0, 0), (1, 0))), np.pad(bias, (1, 0))  # sigmoid(z) = softmax(0, z)[1]
        return pairs

    def _count_cells(self) -> int:
        name, kernel = self._dense[0].name, self._dense[0].kernel
        cells, left_over = divmod(len(kernel), self._channels)
        if left_over or (self.kind != "fc" and cells != 1) or (self.is_adaptive and isqrt(cells) ** 2 != cells):
            raise WeightsError(f"layer {name[:60]} reads {len(kernel):,} values, which pool5 doesn't give")
        return cells

    def _reading_pool5(self, pair: Pair, size: tuple[int, int]) -> Pair:
        kernel, bias = pair
        rows, columns = (size[0] // STRIDE, size[1] // STRIDE) if self.kind == "fc" else (1, 1)
        if self._chain.shapes_only:
            return stand_in((rows * columns * self._channels, len(bias))), bias
        if self._is_channels_first:
            kernel = kernel.reshape(self._channels, self.cells, -1).swapaxes(0, 1)
        averaging = np.kron(self._pool_matrix(rows, self.windows[0]), self._pool_matrix(columns, self.windows[1]))
        if not np.array_equal(averaging, np.eye(rows * columns)):
            check_unpacked_size(4 * rows * columns * self._channels * len(bias))
            kernel = averaging.T @ kernel.reshape(self.cells, -1)
        pair = kernel.reshape(-1, len(bias)), bias
        for step in reversed(self._on_map):
            factor, shift = step.per_channel(self._channels)
            pair = self._after_scaling(pair, np.tile(factor, rows * columns), np.tile(shift, rows * columns))
        return pair

    def _pool_matrix(self, inputs: int, window: Window) -> np.ndarray:
        """The average pool along one side. Being linear, it folds into the next dense layer."""
        if self.is_adaptive:
            outputs = isqrt(self.cells)
            spans = [(n * inputs // outputs, ceil((n + 1) * inputs / outputs)) for n in range(outputs)]
        else:
            spans = [(start, start + window.length) for start in window.starts(inputs)]
        matrix = np.zeros((len(spans), inputs), np.float32)
        for row, (start, stop) in zip(matrix, spans, strict=True):
            row[start:stop] = 1 / (stop - start)
        return matrix

    def _after_scaling(self, pair: Pair, factor: np.ndarray, shift: np.ndarray) -> Pair:
        kernel, bias = pair
        return pair if self._chain.shapes_only else (kernel * factor[:, None], bias + shift @ kernel)

    def _product(self, first: Pair, second: Pair) -> Pair:
        check_unpacked_size(4 * len(first[0]) * len(second[1]))
        if self._chain.shapes_only:
            return stand_in((len(first[0]), len(second[1]))), second[1]
        later = second[0].astype(np.float32)
        return first[0] @ later, first[1] @ later + second[1]
