"""The 3×3 convolution kernel: Winograd's F(4×4, 3×3) with the products in int16."""

from collections.abc import Callable, Sequence

import numpy as np

from vgg16.native.layout import (
    CHUNK,
    GROUP,
    POINTS,
    POSITIONS,
    SCALES,
    SPAN,
    TILE,
    TILE_NORM,
    Conv,
    pixel_stride,
)
from vgg16.native.vector import F32, I16, I32, Function, Pointer, Value, Variable

_ROUNDER = 1.5 * 2**23  # adding it rounds a float and leaves the integer in its low bits
_LINE = 32  # int16 values in a cache line


def convolution(conv: Conv) -> str:
    return _Convolution(conv).write()


class _Convolution:
    """Computes tiles [first_tile, end_tile) for outputs [first_output, end_output).

    Layouts, slowest axis first:
      weights    group, position, panel, input step, output, depth
      quantised  position, register block of tiles, chunk, tile, channel
      products   panel, tile, position, output
    """

    def __init__(self, conv: Conv) -> None:
        self.conv, self.target = conv, conv.target
        self.code = Function(conv.target, "kernel", [F32, F32, I16, F32, F32, F32, I16, F32, I32], 10)
        self.source, self.result, self.weights, self.weight_scales, self.bias = self.code.pointers[:5]
        self.transformed, self.quantised, self.scales, self.products = self.code.pointers[5:]
        self.tile_rows, self.tile_columns = self.code.integers[:2]
        self.source_image, self.source_row, self.result_image, self.result_row = self.code.integers[2:6]
        self.first_tile, self.end_tile, self.first_output, self.end_output = self.code.integers[6:]

    def write(self) -> str:
        code, tiles = self.code, self.target.tiles
        # Equal blocks: a small last one would fetch all the weights for a few tiles.
        total = self.end_tile - self.first_tile
        blocks = (total + (self.conv.block - 1)) // self.conv.block
        block = (total + blocks * tiles - 1) // (blocks * tiles) * tiles
        with code.loop(self.first_tile, self.end_tile, block) as start:
            count = (self.end_tile - start).at_most(block)
            with code.loop(0, count) as tile:
                self.transform_input(start + tile)
                self.quantise(tile)
            with code.loop(self.first_output, self.end_output, GROUP) as group:
                self.multiply(group, count)
                with code.loop(0, count) as tile:
                    self.transform_output(start + tile, tile, group)
        return code.finish()

    def corner(self, number: Value, image_stride: Value, row_stride: Value, stride: int, side: int) -> Value:
        row, column = number // self.tile_columns, number % self.tile_columns
        return (
            row // self.tile_rows * image_stride
            + (row % self.tile_rows * row_stride + column * stride) * side
        )

    def transform_input(self, number: Value) -> None:
        lanes, stride = self.target.lanes, pixel_stride(self.conv.inputs)
        corner = self.source + self.corner(number, self.source_image, self.source_row, stride, TILE)
        rows = [corner + self.source_row * row for row in range(SPAN)]
        with self.code.loop(0, self.conv.inputs, lanes) as channel:
            into = self.transformed + channel * POSITIONS
            _both_ways(
                _input_transform,
                lambda row, column: (rows[row] + channel + column * stride).vector(),
                lambda row, values: _store_all(into + row * SPAN * lanes, values),
            )

    def quantise(self, tile: Value) -> None:
        """Scale each position's channel vector to TILE_NORM, and keep the factor that undoes it."""
        code, lanes, tiles, inputs = self.code, self.target.lanes, self.target.tiles, self.conv.inputs
        scales = self.scales + tile * SCALES
        for first in range(0, POSITIONS, lanes):
            squares = [Variable(code.zeros(F32)) for _ in range(min(lanes, POSITIONS - first))]
            with code.loop(0, inputs, lanes) as channel:
                for offset, total in enumerate(squares):
                    value = (self.transformed + channel * POSITIONS + (first + offset) * lanes).vector()
                    total.value = value.times_plus(value, total.value)
            sums = _lane_sums([total.value for total in squares] + [code.zeros(F32)] * (lanes - len(squares)))
            (scales + first).store((sums + 1e-30).sqrt() * (1 / TILE_NORM))
        into = self.quantised + tile // tiles * (tiles * inputs) + tile % tiles * CHUNK
        with code.loop(0, POSITIONS) as position:
            step = (scales + position).load()
            factor = (step.like(1) / step).splat(lanes)
            for channel in range(0, inputs, 2 * lanes):
                low, high = (
                    (self.transformed + position * lanes + (channel + half) * POSITIONS)
                    .vector()
                    .times_plus(factor, _ROUNDER)
                    .bits_as(I32)
                    for half in (0, lanes)
                )
                # Interleaves two vectors' channels; the packer orders the weights to match.
                offset = channel // CHUNK * (tiles * CHUNK) + channel % CHUNK
                (into + position * (self.conv.block * inputs) + offset).store(low & 0xFFFF | high << 16)

    def multiply(self, group: Value, count: Value) -> None:
        code, conv, panel = self.code, self.conv, self.target.panel
        with code.loop(0, POSITIONS) as position, code.loop(0, GROUP, panel) as output:
            weights = self.weights + (group * POSITIONS + position * GROUP + output) * conv.inputs
            ahead = Variable(code.index(panel * conv.inputs))
            with code.loop(0, count, self.target.tiles) as tile:
                values = self.quantised + (position * conv.block + tile) * conv.inputs
                sums = self.multiply_block(values, weights, ahead)
                into = self.products + (output * conv.block + tile * panel) * POSITIONS + position * panel
                for row, vectors in enumerate(sums):
                    _store_all(into + row * POSITIONS * panel, vectors)

    def multiply_block(self, values: Pointer, weights: Pointer, ahead: Variable) -> list[list[Value]]:
        """One register block's dot products, fetching a share of the next weight panel meanwhile."""
        code, target = self.code, self.target
        sums = [[Variable(code.zeros(I32)) for _ in range(target.vectors)] for _ in range(target.tiles)]
        with code.loop(0, self.conv.inputs, CHUNK) as chunk:
            for _ in range(target.panel // 8):
                (weights + ahead.value).prefetch()
                ahead.value += _LINE
            with code.loop(0, CHUNK, 2) as step:
                for part in range(0, 2, target.depth):
                    panel = weights + (chunk + step + part) * target.panel
                    size = target.lanes * target.depth
                    vectors = [(panel + number * size).load(size) for number in range(target.vectors)]
                    for tile, row in enumerate(sums):
                        value = values + chunk * target.tiles + step + (tile * CHUNK + part)
                        spread = (
                            value.of(I32).broadcast().bits_as(I16) if target.depth == 2 else value.broadcast()
                        )
                        for total, vector in zip(row, vectors, strict=True):
                            total.value = _multiply_add(total.value, spread, vector)
        return [[total.value for total in row] for row in sums]

    def transform_output(self, number: Value, tile: Value, group: Value) -> None:
        conv, lanes, panel = self.conv, self.target.lanes, self.target.panel
        stride, side = pixel_stride(conv.outputs), TILE // 2 if conv.pool else TILE
        corner = self.result + self.corner(number, self.result_image, self.result_row, stride, side) + group
        with self.code.loop(0, GROUP, lanes) as output:
            products = (
                self.products + (output // panel * conv.block + tile) * (POSITIONS * panel) + output % panel
            )
            weight_scales = self.weight_scales + (group + output) * POSITIONS
            rows: list[list[Value]] = []

            def load(row: int, column: int) -> Value:
                position = row * SPAN + column
                scale = (self.scales + tile * SCALES + position).broadcast()
                product = (products + position * panel).vector().to_float()
                return product * (weight_scales + position * lanes).vector() * scale

            def store(row: int, values: list[Value]) -> None:
                rows.append(values)
                if conv.pool:
                    if row % 2 == 0:
                        return
                    taller = [above.at_least(below) for above, below in zip(*rows[-2:], strict=True)]
                    values = [
                        left.at_least(right) for left, right in zip(taller[::2], taller[1::2], strict=True)
                    ]
                into = corner + output + self.result_row * (row // 2 if conv.pool else row)
                bias = (self.bias + group + output).vector()
                for column, value in enumerate(values):
                    (into + column * stride).store((value + bias).at_least(0) if conv.relu else value + bias)

            _both_ways(_output_transform, load, store)


def _multiply_add(total: Value, left: Value, right: Value) -> Value:
    """The one step that differs between targets."""
    code = total.code
    intrinsic = code.target.multiply
    if not intrinsic:
        return total + left.widen() * right.widen()
    if "vpdpwssd" in intrinsic:
        return code.call(intrinsic, total.raw.type, total, left, right)
    return total + code.call(intrinsic, total.raw.type, left, right)


def _both_ways(
    transform: Callable[[list[Value]], list[Value]],
    load: Callable[[int, int], Value],
    store: Callable[[int, list[Value]], None],
) -> None:
    columns = [transform([load(row, column) for row in range(SPAN)]) for column in range(SPAN)]
    for row, values in enumerate(zip(*columns, strict=True)):
        store(row, transform(list(values)))


def _input_transform(values: list[Value]) -> list[Value]:
    """For each point, the coefficients of the polynomial that vanishes at all the others.

    The order is 0, then +p and -p for each p, then infinity. A pair shares its even and odd parts.
    """
    squares = [point**2 for point in POINTS]
    results = [_weighted(np.poly(squares)[::-1], values[0::2])]
    for point in POINTS:
        others = np.poly([square for square in squares if square != point**2])[::-1]
        even, odd = _weighted(others, values[2::2]), _weighted(others, values[1:-1:2])
        results += [odd.times_plus(point, even), odd.times_plus(-point, even)]
    return [*results, _weighted(np.poly(squares)[::-1], values[1::2])]


def _output_transform(values: list[Value]) -> list[Value]:
    """Output i is the sum of each value times its point to the power i."""
    pairs = list(zip(values[1:-1:2], values[2:-1:2], strict=True))
    by_parity = [plus + minus for plus, minus in pairs], [plus - minus for plus, minus in pairs]
    ends = {0: [values[0]], TILE - 1: [values[-1]]}
    return [
        _weighted(
            [point**power for point in POINTS] + [1] * (power in ends),
            by_parity[power % 2] + ends.get(power, []),
        )
        for power in range(TILE)
    ]


def _weighted(factors: Sequence[float] | np.ndarray, values: Sequence[Value]) -> Value:
    """The sum of factor × value, begun from the last, whose factor is often 1."""
    total = values[-1] * factors[-1]
    for factor, value in zip(factors[:-1], values[:-1], strict=True):
        total = total + value if factor == 1 else value.times_plus(factor, total)
    return total


def _lane_sums(vectors: list[Value]) -> Value:
    """Lane i of the result is the sum of vector i."""
    lanes = vectors[0].lanes
    while len(vectors) > 1:
        half = len(vectors) // 2
        # Swapping runs of `half` lanes needs only blends and in-lane or whole-lane moves.
        keep = [lane + lanes * (lane // half % 2) for lane in range(lanes)]
        swap = [lane - half + lanes if lane // half % 2 else lane + half for lane in range(lanes)]
        vectors = [
            a.shuffle(b, keep) + a.shuffle(b, swap)
            for a, b in zip(vectors[:half], vectors[half:], strict=True)
        ]
    return vectors[0]


def _store_all(into: Pointer, vectors: Sequence[Value]) -> None:
    for number, vector in enumerate(vectors):
        (into + number * vector.lanes).store(vector)
