"""The 3×3 convolution kernels: Winograd tiles, with the products in int16 after the first layer."""

from functools import partial

from vgg16.native import products
from vgg16.native.layout import CHUNK, COLOURS, GROUP, TILE_NORM, Conv
from vgg16.native.tiles import TileKernel
from vgg16.native.vector import F32, I16, I32, Pointer, Value, Variable, fold_lanes

_ROUNDER = 1.5 * 2**23  # adding it rounds a float and leaves the integer in its low bits


def convolution(conv: Conv) -> str:
    return (_FirstConvolution(conv) if conv.inputs == COLOURS else _Convolution(conv)).write()


class _FirstConvolution(TileKernel):
    """Three channels are too few to repay quantising. Weights are by vector of outputs, position, colour, lane."""

    def write(self) -> str:
        count = self.end_output - self.first_output
        with self.code.loop(self.first_tile, self.end_tile) as tile:
            self.transform_input(tile)
            self.transform_output(tile, self.first_output, count, self.product)
        return self.code.finish()

    def product(self, output: Value, position: Value) -> Value:
        weights = self.weights + (self.first_output + output) * (self.positions * COLOURS)
        (value, weight), *rest = (
            ((self.transformed + place).broadcast(), (weights + place * self.target.lanes).vector())
            for place in (position * COLOURS + colour for colour in range(COLOURS))
        )
        total = value * weight
        for value, weight in rest:
            total = value.times_plus(weight, total)
        return total


class _Convolution(TileKernel):
    """Layouts, slowest axis first:

    quantised    position, register block of tiles, chunk, tile, channel
    weights      group, position, panel, input step, output, depth
    products     panel, position, tile, output (one group)
    """

    def __init__(self, conv: Conv) -> None:
        super().__init__(conv)
        self.weight_scales, self.weight_offsets = self.code.arrays["weight_scales"], self.code.arrays["weight_offsets"]
        self.quantised, self.scales = self.scratch["quantised"].of(I16), self.scratch["scales"]
        self.offsets, self.lane_offsets = self.scratch["offsets"].of(I32), self.scratch["lane offsets"].of(I32)
        self.products = self.scratch["products"].of(I32)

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
                    self.transform_output(start + tile, group, GROUP, partial(self.product, tile, group))
        return code.finish()

    def measure(self, tile: Value) -> None:
        """The finest step at which each position's channel vector is safe to quantise."""
        code, lanes = self.code, self.target.lanes
        for first in range(0, self.positions, lanes):
            totals, peaks = ([Variable(code.zeros(F32)) for _ in range(lanes)] for _ in range(2))
            with code.loop(0, self.conv.inputs, lanes) as channel:
                for position, total, peak in zip(range(first, self.positions), totals, peaks, strict=False):
                    value = (self.transformed + channel * self.positions + position * lanes).vector()
                    square = value * value
                    total.value, peak.value = total.value + square, peak.value.at_least(square)
            by_norm = fold_lanes([total.value for total in totals], Value.__add__) * TILE_NORM**-2
            by_peak = fold_lanes([peak.value for peak in peaks], Value.at_least) * self.conv.tile_peak**-2
            step = (by_norm.at_least(by_peak) + 1e-37).sqrt()
            (self.scales + tile * self.conv.padded_positions + first).store(step)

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
                (into + position * (conv.block * conv.inputs) + chunk * tiles).store(*shorts)
                if self.target.crossed_vectors:
                    offset = products.add_offset(offset, shorts)
            if self.target.crossed_vectors:
                (self.lane_offsets + position * lanes).store(offset)
        if self.target.crossed_vectors:
            for first in range(0, self.positions, lanes):
                parts = [(self.lane_offsets + (first + position) * lanes).vector() for position in range(lanes)]
                (self.offsets + tile * conv.padded_positions + first).store(fold_lanes(parts, Value.__add__))

    def multiply(self, group: Value, count: Value) -> None:
        code, conv, target, panel = self.code, self.conv, self.target, self.target.panel
        unrolled = conv.inputs if conv.inputs == 2 * CHUNK else CHUNK  # two passes don't repay a loop
        with code.loop(0, self.positions) as position, code.loop(0, GROUP, panel) as output:
            place = group * self.positions + position * GROUP + output
            weights = self.weights + place * conv.inputs
            ahead = Variable(code.index(panel * conv.inputs))
            with code.loop(0, count, target.tiles) as tile:
                values = self.quantised + (position * conv.block + tile) * conv.inputs
                sums = [self.start_sums(place, tile + row, position) for row in range(target.tiles)]
                with code.loop(0, conv.inputs, unrolled) as first:
                    for chunk in (first + offset for offset in range(0, unrolled, CHUNK)):
                        for _ in range(-(-panel * target.tiles // conv.block)):  # this pass's share of the next panel
                            (weights + ahead.value).prefetch()
                            ahead.value += CHUNK
                        products.add_chunk(sums, values + chunk * target.tiles, weights + chunk * panel)
                into = self.product_at(output, tile) + position * (conv.product_rows * panel)
                into.store(*(total.value for totals in sums for total in totals))

    def start_sums(self, place: Value, tile: Value, position: Value) -> list[Variable]:
        """One tile's sums: zero for plain vectors, and the two correcting terms for crossed ones."""
        sums = []
        for vector in range(self.target.vectors):
            if vector < self.target.crossed_vectors:
                tile_offset = (self.offsets + tile * self.conv.padded_positions + position).broadcast()
                sums.append(Variable((self.weight_offsets + place + vector * self.target.lanes).vector() - tile_offset))
            else:
                sums.append(Variable(self.code.zeros(I32)))
        return sums

    def product_at(self, output: Value, tile: Value) -> Pointer:
        """At position 0."""
        panel = self.target.panel
        return (
            self.products
            + (output // panel * (self.positions * self.conv.product_rows) + tile) * panel
            + output % panel
        )

    def product(self, tile: Value, group: Value, output: Value, position: Value) -> Value:
        """With both scales undone."""
        total = self.product_at(output, tile) + position * self.conv.product_rows * self.target.panel
        (total + self.target.panel).prefetch()  # the next tile's
        weight_scale = self.weight_scales + (group + output) * self.positions + position * self.target.lanes
        scale = (self.scales + tile * self.conv.padded_positions + position).broadcast()
        return total.vector().to_float() * (weight_scale.vector() * scale)
