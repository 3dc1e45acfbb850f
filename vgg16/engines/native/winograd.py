"""The 3×3 convolution kernels: Winograd tiles, with the products in int16 after the first layer."""

from collections.abc import Callable
from functools import partial, reduce

from vgg16.engines.native import products
from vgg16.engines.native.layout import CHANNEL_MULTIPLE, CHUNK, COLOUR_LANES, COLOURS, TILE_NORM, Conv, divide_up
from vgg16.engines.native.tiles import TileKernel
from vgg16.kernels.vector import I16, I32, Pointer, Value, Variable, fold_lanes

_ROUNDER = 1.5 * 2**23  # adding it rounds a float and leaves the integer in its low bits
_SMALLEST_SQUARED_STEP = 1e-37  # keeps an all-zero vector from dividing by zero
_FEWEST_TILES = 48  # a block with fewer tiles than this prefetches only a part of each panel


def convolution(conv: Conv) -> str:
    """The kernel as LLVM IR."""
    writer = _FirstConvolution(conv) if conv.inputs == COLOURS else _Convolution(conv)
    return writer.write()


class _FirstConvolution(TileKernel):
    """The convolution of the colours, all in float32: three channels are too few to repay quantising.

    Its weights are laid out by vector of outputs, position, colour and lane.
    """

    def write(self) -> str:
        count = self.end_output - self.first_output
        with self.code.loop(self.first_tile, self.end_tile) as tile:
            self.transform_input(tile)
            self.transform_output(tile, self.first_output, count, self.product)
        return self.finish()

    def product(self, output: Value, position: Value) -> Value:
        """One vector of outputs at one position, summed over the colours."""
        lanes = self.target.lanes
        pixel = self.transformed + position * COLOUR_LANES
        weights = (
            self.weights + (self.first_output + output) * (self.positions * COLOURS) + position * (COLOURS * lanes)
        )
        total = pixel.broadcast() * weights.vector()
        for colour in range(1, COLOURS):
            total = (pixel + colour).broadcast().times_plus((weights + colour * lanes).vector(), total)
        return total


class _Convolution(TileKernel):
    """Every later convolution, with its products in int16. These are its layouts, slowest axis first:

    quantised    position, register block of tiles, chunk, tile, channel
    weights      group, position, panel, input step, output, depth
    products     panel, position, tile, output (one group)
    """

    def __init__(self, conv: Conv) -> None:
        super().__init__(conv)
        self.weight_scales, self.weight_offsets = self.code.arrays["weight_scales"], self.code.arrays["weight_offsets"]
        self.quantised, self.scales = self.scratch["quantised"].of(I16), self.scratch["scales"]
        self.offsets = self.scratch["offsets"].of(I32)
        self.products = self.scratch["products"].of(I32)

    def write(self) -> str:
        code, tiles = self.code, self.target.tiles
        # The blocks are made equal, since a small last one would fetch all the weights for a few tiles.
        total = self.end_tile - self.first_tile
        blocks = (total + (self.conv.block - 1)) // self.conv.block
        block = (total + blocks * tiles - 1) // (blocks * tiles) * tiles
        with code.loop(self.first_tile, self.end_tile, block) as start:
            count = (self.end_tile - start).at_most(block)
            with code.loop(0, count) as tile:
                self.transform_input(start + tile)
                self.measure(tile)
                self.quantise(tile)
            with code.loop(self.first_output, self.end_output, self.target.group) as group:
                self.multiply(group, count)
                with code.loop(0, count) as tile:
                    self.transform_output(start + tile, group, self.target.group, partial(self.product, tile, group))
        return self.finish()

    def measure(self, tile: Value) -> None:
        """Find the finest step at which each position's channel vector is safe to quantise."""
        code, conv, lanes = self.code, self.conv, self.target.lanes
        lane_totals, lane_peaks = self.scratch["lane totals"], self.scratch["lane peaks"]
        with code.loop(0, self.positions) as position:
            totals, peaks = [], []
            # Short runs of channels make short chains of dependent instructions, which the CPU overlaps.
            for start in range(0, conv.inputs, CHANNEL_MULTIPLE):
                values = [self.transformed_at(position, start + offset) for offset in range(0, CHANNEL_MULTIPLE, lanes)]
                squares = [value * value for value in values]
                totals.append(reduce(Value.__add__, squares))
                peaks.append(reduce(Value.at_least, squares))
            (lane_totals + position * lanes).store(reduce(Value.__add__, totals))
            (lane_peaks + position * lanes).store(reduce(Value.at_least, peaks))
        with code.loop(0, self.positions, lanes) as first:
            by_norm = self.fold_positions(lane_totals, first, Value.__add__) * TILE_NORM**-2
            by_peak = self.fold_positions(lane_peaks, first, Value.at_least) * conv.tile_peak**-2
            step = (by_norm.at_least(by_peak) + _SMALLEST_SQUARED_STEP).sqrt()
            (self.scales + tile * conv.padded_positions + first).store(step)
            (self.scratch["inverse scales"] + first).store(step.like(1) / step)

    def quantise(self, tile: Value) -> None:
        """Round the transformed tile to int16, and find its offsets for crossed sums."""
        code, conv, lanes, tiles = self.code, self.conv, self.target.lanes, self.target.tiles
        into = self.quantised + tile // tiles * (tiles * conv.inputs) + tile % tiles * CHUNK
        lane_offsets = self.scratch["lane offsets"].of(I32)
        with code.loop(0, self.positions) as position:
            factor, offset = (self.scratch["inverse scales"] + position).broadcast(), code.zeros(I32)
            for chunk in range(0, conv.inputs, CHUNK):
                values = [self.transformed_at(position, channel) for channel in range(chunk, chunk + CHUNK, lanes)]
                rounded = [value.times_plus(factor, _ROUNDER).bits_as(I32) for value in values]
                # This interleaves each two vectors' channels, and the packer orders the weights to match.
                pairs = zip(rounded[::2], rounded[1::2], strict=True)
                shorts = [(low & 0xFFFF | high << 16).bits_as(I16) for low, high in pairs]
                (into + position * (conv.block * conv.inputs) + chunk * tiles).store(*shorts)
                if self.conv.crossed_vectors:
                    offset = products.add_offset(offset, shorts)
            if self.conv.crossed_vectors:
                (lane_offsets + position * lanes).store(offset)
        if self.conv.crossed_vectors:
            with code.loop(0, self.positions, lanes) as first:
                offsets = self.fold_positions(lane_offsets, first, Value.__add__)
                (self.offsets + tile * conv.padded_positions + first).store(offsets)

    def transformed_at(self, position: Value, channel: int) -> Value:
        """The vector of the transformed tile that starts at `channel`."""
        return (self.transformed + position * self.target.lanes + channel * self.positions).vector()

    def fold_positions(self, vectors: Pointer, first: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """From a vector for each position to a lane for each, starting at position `first`.

        Lanes past the last position come from memory that was never written, and nothing uses them.
        """
        lanes = self.target.lanes
        return fold_lanes([(vectors + (first + lane) * lanes).vector() for lane in range(lanes)], combine)

    def multiply(self, group: Value, count: Value) -> None:
        """Compute the products of the block's first `count` tiles, for the outputs that start at `group`."""
        code, conv, target, panel = self.code, self.conv, self.target, self.target.panel
        unrolled = conv.inputs if conv.inputs == 2 * CHUNK else CHUNK  # two chunks are too few to repay a loop
        # The next panel is prefetched in even steps over this one's products.
        prefetches = divide_up(panel * target.tiles, _FEWEST_TILES)
        prefetch_step = (code.index(panel * CHUNK * target.tiles // prefetches) // count + 1).at_most(CHUNK)
        with code.loop(0, self.positions) as position, code.loop(0, target.group, panel) as output:
            place = group * self.positions + position * target.group + output
            weights = self.weights + place * conv.inputs
            next_weights = Variable(code.index(panel * conv.inputs))
            with code.loop(0, count, target.tiles) as tile:
                values = self.quantised + (position * conv.block + tile) * conv.inputs
                sums = [self.start_sums(place, tile + row, position) for row in range(target.tiles)]
                with code.loop(0, conv.inputs, unrolled) as first:
                    for chunk in (first + offset for offset in range(0, unrolled, CHUNK)):
                        for _ in range(prefetches):
                            (weights + next_weights.value).prefetch()
                            next_weights.value += prefetch_step
                        products.add_chunk(
                            sums, values + chunk * target.tiles, weights + chunk * panel, conv.crossed_vectors
                        )
                into = self.product_at(output, tile) + position * (conv.product_rows * panel)
                into.store(*(total.value for totals in sums for total in totals))

    def start_sums(self, place: Value, tile: Value, position: Value) -> list[Variable]:
        """One tile's sums: zero for plain vectors, and the two correcting terms for crossed ones."""
        sums = []
        for vector in range(self.target.vectors):
            if vector < self.conv.crossed_vectors:
                tile_offset = (self.offsets + tile * self.conv.padded_positions + position).broadcast()
                sums.append(Variable((self.weight_offsets + place + vector * self.target.lanes).vector() - tile_offset))
            else:
                sums.append(Variable(self.code.zeros(I32)))
        return sums

    def product_at(self, output: Value, tile: Value) -> Pointer:
        """The address of a tile's products for one output, at the first position."""
        panel = self.target.panel
        return (
            self.products
            + (output // panel * (self.positions * self.conv.product_rows) + tile) * panel
            + output % panel
        )

    def product(self, tile: Value, group: Value, output: Value, position: Value) -> Value:
        """One vector of products in float32, with the scales of the tile and of the weights undone."""
        total = self.product_at(output, tile) + position * self.conv.product_rows * self.target.panel
        (total + self.target.panel).prefetch()  # the same products of the next tile
        weight_scale = self.weight_scales + (group + output) * self.positions + position * self.target.lanes
        scale = (self.scales + tile * self.conv.padded_positions + position).broadcast()
        return total.vector().to_float() * (weight_scale.vector() * scale)
