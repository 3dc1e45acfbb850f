"""What both convolution kernels do with a tile: find it, transform its pixels, and store its outputs."""

from collections.abc import Callable
from itertools import accumulate

from vgg16.engines.native import transforms
from vgg16.engines.native.layout import COLOUR_LANES, COLOURS, LINE_FLOATS, Conv, Tile, pixel_stride
from vgg16.kernels.vector import Function, Pointer, Value


class TileKernel:
    """The base of both kernel writers. signatures.py describes the arguments."""

    def __init__(self, conv: Conv) -> None:
        self.conv, self.target, self.positions = conv, conv.target, conv.positions
        self.code = Function(conv.target, conv.signature)
        arrays, integers = self.code.arrays, self.code.integers
        self.weights = arrays["weights"]
        self.first_tile, self.end_tile = integers["first_tile"], integers["end_tile"]
        self.first_output, self.end_output = integers["first_output"], integers["end_output"]
        self.source_row_stride, self.result_row_stride = integers["source_row_stride"], integers["result_row_stride"]
        starts = accumulate(conv.scratch.values(), initial=0)
        self.scratch = {name: arrays["scratch"] + start for name, start in zip(conv.scratch, starts, strict=False)}
        self.transformed = self.scratch["transformed"]

    def finish(self) -> str:
        """The kernel as LLVM IR."""
        if self.conv.streams:
            self.code.fence()
        return self.code.finish()

    def transform_input(self, number: Value) -> None:
        """Transform tile `number` into `transformed`, which is laid out by vector of channels, position and lane."""
        conv, stride = self.conv, pixel_stride(self.conv.inputs)
        height, width = conv.tile
        lanes = COLOUR_LANES if conv.inputs == COLOURS else self.target.lanes
        corner = self._corner("source", number, stride, conv.tile)

        def load(address: Pointer) -> Value:
            if conv.inputs == COLOURS:
                pixel = address.load(COLOURS)
                return pixel.shuffle(pixel.like(0), range(COLOUR_LANES))
            return address.vector()

        with self.code.loop(0, conv.inputs, lanes) as channel:
            read_row = self._down_columns(
                transforms.of_input,
                lambda row, column: load(corner + self.source_row_stride * row + channel + column * stride),
            )
            with self.code.loop(0, height + 2) as row:
                # Each pass prefetches a part of the next tile's row, and together they cover it.
                for offset in range(0, width * lanes, LINE_FLOATS):
                    (
                        corner + self.source_row_stride * row + channel * width + ((width + 2) * stride + offset)
                    ).prefetch()
                into = self.transformed + channel * self.positions + row * ((width + 2) * lanes)
                into.store(*transforms.of_input(read_row(row)))

    def transform_output(
        self, number: Value, first: Value, count: Value | int, product: Callable[[Value, Value], Value]
    ) -> None:
        """Transform `count` outputs of tile `number` back to pixels, starting at output `first`, and store them.

        `product(output, position)` gives one vector of products, where `output` counts from `first`.
        """
        conv, stride, shrink = self.conv, pixel_stride(self.conv.outputs), 2 if self.conv.pool else 1
        size = conv.tile[0] // shrink, conv.tile[1] // shrink
        corner = self._corner("result", number, stride, size) + first
        with self.code.loop(0, count, self.target.lanes) as output:
            read_row = self._down_columns(
                transforms.of_output, lambda row, column: product(output, column + row * (conv.tile[1] + 2))
            )
            bias = (self.code.arrays["bias"] + first + output).vector()
            with self.code.loop(0, size[0]) as row:
                values = transforms.of_output(read_row(row * shrink))
                if conv.pool:
                    below = transforms.of_output(read_row(row * shrink + 1))
                    taller = list(map(Value.at_least, values, below, strict=False))
                    values = list(map(Value.at_least, taller[::2], taller[1::2], strict=False))
                into = corner + output + self.result_row_stride * row
                for column, value in enumerate(values):
                    output_value = (value + bias).at_least(0) if conv.relu else value + bias
                    if conv.streams:
                        (into + column * stride).stream(output_value)
                    else:
                        (into + (size[1] + column) * stride).prefetch()  # the same pixel of the next tile
                        (into + column * stride).store(output_value)

    def _down_columns(
        self, transform: Callable[[list[Value]], list[Value]], load: Callable[[int, Value], Value]
    ) -> Callable[[Value], list[Value]]:
        """Transform each column of a tile into scratch memory, and return a function that reads one row of that.

        Unrolled, the whole tile would spill registers. A loop over the columns keeps the constants in them.
        """
        halfway, (height, width) = self.scratch["halfway"], (side + 2 for side in self.conv.tile)
        with self.code.loop(0, width) as column:
            for row, value in enumerate(transform([load(row, column) for row in range(height)])):
                (halfway + (column + row * width) * self.target.lanes).store(value)
        return lambda row: [
            (halfway + (row * width + column) * self.target.lanes).load(value.lanes) for column in range(width)
        ]

    def _corner(self, array: str, number: Value, stride: int, size: Tile) -> Pointer:
        """The address of a tile's first pixel in the source or the result, where tiles are `size` pixels apart."""
        integers = self.code.integers
        rows_before, column = number // integers["tile_columns"], number % integers["tile_columns"]
        image, row = rows_before // integers["tile_rows"], rows_before % integers["tile_rows"]
        return (
            self.code.arrays[array]
            + image * integers[f"{array}_image_stride"]
            + row * integers[f"{array}_row_stride"] * size[0]
            + column * (stride * size[1])
        )
