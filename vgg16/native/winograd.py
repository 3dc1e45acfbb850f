"""The 3×3 convolution kernel: Winograd tiles with the products in int16."""

from collections.abc import Sequence

from vgg16.native import products, transforms
from vgg16.native.layout import CHUNK, GROUP, POINTS, TILE_NORM, Conv, pixel_stride
from vgg16.native.vector import F32, I16, I32, Function, Pointer, Value, Variable, fold_lanes

_ROUNDER = 1.5 * 2**23  # adding it rounds a float and leaves the integer in its low bits
_LINE_FLOATS, _LINE_SHORTS = 16, 32  # in a cache line


def convolution(conv: Conv) -> str:
    return _Convolution(conv).write()


class _Convolution:
    """Computes tiles [first_tile, end_tile) for outputs [first_output, end_output).

    Layouts, slowest axis first:
      transformed  vector of channels, position, lane (one tile)
      quantised    position, register block of tiles, chunk, tile, channel
      weights      group, position, panel, input step, output, depth
      products     panel, position, tile, output (one group)
    """

    def __init__(self, conv: Conv) -> None:
        self.conv, self.target, self.positions = conv, conv.target, conv.positions
        self.code = Function(conv.target, [F32, F32, I16, F32, F32, I32, F32, I16, F32, I32, I32, I32], 10)
        pointers, integers = self.code.pointers, self.code.integers
        self.source, self.result, self.weights, self.weight_scales, self.bias, self.weight_offsets = pointers[:6]
        self.transformed, self.quantised, self.scales, self.offsets, self.lane_offsets, self.products = pointers[6:]
        self.tile_rows, self.tile_columns = integers[:2]
        self.source_image, self.source_row, self.result_image, self.result_row = integers[2:6]
        self.first_tile, self.end_tile, self.first_output, self.end_output = integers[6:]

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
                self.measure(tile)
                self.quantise(tile)
            with code.loop(self.first_output, self.end_output, GROUP) as group:
                self.multiply(group, count)
                with code.loop(0, count) as tile:
                    self.transform_output(start + tile, tile, group)
        return code.finish()

    def corner(self, number: Value, image_stride: Value, row_stride: Value, stride: int, side: int) -> Value:
        row, column = number // self.tile_columns, number % self.tile_columns
        return row // self.tile_rows * image_stride + (row % self.tile_rows * row_stride + column * stride) * side

    def transform_input(self, number: Value) -> None:
        conv, lanes, stride = self.conv, self.target.lanes, pixel_stride(self.conv.inputs)
        corner = self.source + self.corner(number, self.source_image, self.source_row, stride, conv.tile)
        rows = [corner + self.source_row * row for row in range(conv.tile + 2)]
        with self.code.loop(0, conv.inputs, lanes) as channel:
            for row in rows:  # this pass's share of the next tile
                for offset in range(0, conv.tile * lanes, _LINE_FLOATS):
                    (row + channel * conv.tile + (len(rows) * stride + offset)).prefetch()
            into = self.transformed + channel * self.positions
            transforms.both_ways(
                transforms.of_input,
                POINTS[conv.tile],
                lambda row, column: (rows[row] + channel + column * stride).vector(),
                lambda row, values: _store_all(into + row * len(values) * lanes, values),
            )

    def measure(self, tile: Value) -> None:
        """The finest step at which each position's channel vector is safe to quantise."""
        code, lanes = self.code, self.target.lanes
        # Bounding the largest lane's norm bounds both the whole norm and the peak.
        limit = min(self.conv.peaks[0], TILE_NORM / lanes**0.5)
        for first in range(0, self.positions, lanes):
            squares = [Variable(code.zeros(F32)) for _ in range(lanes)]
            with code.loop(0, self.conv.inputs, lanes) as channel:
                for position, total in zip(range(first, self.positions), squares, strict=False):
                    value = (self.transformed + channel * self.positions + position * lanes).vector()
                    total.value = value.times_plus(value, total.value)
            largest = fold_lanes([total.value for total in squares], Value.at_least)
            (self.scales + tile * self.conv.padded_positions + first).store((largest + 1e-30).sqrt() * (1 / limit))

    def quantise(self, tile: Value) -> None:
        code, conv, lanes, tiles = self.code, self.conv, self.target.lanes, self.target.tiles
        into = self.quantised + tile // tiles * (tiles * conv.inputs) + tile % tiles * CHUNK
        with code.loop(0, self.positions) as position:
            step = (self.scales + tile * conv.padded_positions + position).load()
            factor, offset = (step.like(1) / step).splat(lanes), code.zeros(I32)
            for chunk in range(0, conv.inputs, CHUNK):
                places = [
                    self.transformed + position * lanes + (chunk + c) * self.positions for c in range(0, CHUNK, lanes)
                ]
                rounded = [place.vector().times_plus(factor, _ROUNDER).bits_as(I32) for place in places]
                # Interleaves each two vectors' channels; the packer orders the weights to match.
                pairs = zip(rounded[::2], rounded[1::2], strict=True)
                shorts = [(low & 0xFFFF | high << 16).bits_as(I16) for low, high in pairs]
                _store_all(into + position * (conv.block * conv.inputs) + chunk * tiles, shorts)
                if self.target.crossed:
                    offset = products.multiply_add(offset, *shorts)
            if self.target.crossed:
                (self.lane_offsets + position * lanes).store(offset)
        if self.target.crossed:
            for first in range(0, self.positions, lanes):
                parts = [(self.lane_offsets + (first + position) * lanes).vector() for position in range(lanes)]
                (self.offsets + tile * conv.padded_positions + first).store(fold_lanes(parts, Value.__add__))

    def multiply(self, group: Value, count: Value) -> None:
        code, conv, target, panel = self.code, self.conv, self.target, self.target.panel
        add_chunk = products.add_crossed_chunk if target.crossed else products.add_chunk
        with code.loop(0, self.positions) as position, code.loop(0, GROUP, panel) as output:
            place = group * self.positions + position * GROUP + output
            weights = self.weights + place * conv.inputs
            ahead = Variable(code.index(panel * conv.inputs))
            with code.loop(0, count, target.tiles) as tile:
                values = self.quantised + (position * conv.block + tile) * conv.inputs
                sums = [self.start_sums(place, tile + row, position) for row in range(target.tiles)]
                with code.loop(0, conv.inputs, CHUNK) as chunk:
                    for _ in range(-(-panel * target.tiles // conv.block)):  # this pass's share of the next panel
                        (weights + ahead.value).prefetch()
                        ahead.value += _LINE_SHORTS
                    add_chunk(sums, values + chunk * target.tiles, weights + chunk * panel)
                into = self.product_at(output, tile) + position * (conv.product_rows * panel)
                _store_all(into, [total.value for totals in sums for total in totals])

    def start_sums(self, place: Value, tile: Value, position: Value) -> list[Variable]:
        lanes = range(0, self.target.panel, self.target.lanes)
        if not self.target.crossed:
            return [Variable(self.code.zeros(I32)) for _ in lanes]
        offset = (self.offsets + tile * self.conv.padded_positions + position).broadcast()
        return [Variable((self.weight_offsets + place + lane).vector() - offset) for lane in lanes]

    def product_at(self, output: Value, tile: Value) -> Pointer:
        """At position 0."""
        panel = self.target.panel
        return (
            self.products
            + (output // panel * (self.positions * self.conv.product_rows) + tile) * panel
            + output % panel
        )

    def transform_output(self, number: Value, tile: Value, group: Value) -> None:
        conv, lanes = self.conv, self.target.lanes
        stride, side = pixel_stride(conv.outputs), conv.tile // 2 if conv.pool else conv.tile
        corner = self.result + self.corner(number, self.result_image, self.result_row, stride, side) + group
        with self.code.loop(0, GROUP, lanes) as output:
            sums, weight_scales = (
                self.product_at(output, tile),
                self.weight_scales + (group + output) * self.positions,
            )
            rows: list[list[Value]] = []

            def load(row: int, column: int) -> Value:
                position = row * (conv.tile + 2) + column
                scale = (self.scales + tile * conv.padded_positions + position).broadcast()
                total = (sums + position * conv.product_rows * self.target.panel).vector().to_float()
                return total * ((weight_scales + position * lanes).vector() * scale)

            def store(row: int, values: list[Value]) -> None:
                rows.append(values)
                if conv.pool:
                    if row % 2 == 0:
                        return
                    taller = [above.at_least(below) for above, below in zip(*rows[-2:], strict=True)]
                    values = [left.at_least(right) for left, right in zip(taller[::2], taller[1::2], strict=True)]
                into = corner + output + self.result_row * (row // 2 if conv.pool else row)
                bias = (self.bias + group + output).vector()
                for column, value in enumerate(values):
                    (into + (side + column) * stride).prefetch()  # the next tile's
                    (into + column * stride).store((value + bias).at_least(0) if conv.relu else value + bias)

            transforms.both_ways(transforms.of_output, POINTS[conv.tile], load, store)


def _store_all(into: Pointer, vectors: Sequence[Value]) -> None:
    for number, vector in enumerate(vectors):
        (into + number * vector.lanes).store(vector)
