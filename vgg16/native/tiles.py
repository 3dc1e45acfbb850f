"""What both convolution kernels do with a tile: find it, transform its pixels, and store its outputs."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

from vgg16.native import transforms
from vgg16.native.layout import LINE_FLOATS, Conv, Tile, pixel_stride
from vgg16.native.vector import F32, I32, Function, Value


class TileKernel:
    """Computes tiles [first_tile, end_tile), counted by image, row and column, for outputs [first_output, end_output).

    Its pointers are the source, the result, the scratch memory and the arrays of a `Packed`.
    """

    def __init__(self, conv: Conv, weight: Any) -> None:
        self.conv, self.target, self.positions = conv, conv.target, conv.positions
        self.code = Function(conv.target, [F32, F32, F32, F32, weight, F32, I32], 10)
        self.source, self.result, scratch, self.bias = self.code.pointers[:4]
        self.weights, self.weight_scales, self.weight_offsets = self.code.pointers[4:]
        starts = accumulate(conv.scratch.values(), initial=0)
        self.scratch = {name: scratch + start for name, start in zip(conv.scratch, starts, strict=False)}
        self.transformed = self.scratch["transformed"]
        self.tile_rows, self.tile_columns, *steps = self.code.integers[:6]
        self.source_image, self.source_row, self.result_image, self.result_row = steps
        self.first_tile, self.end_tile, self.first_output, self.end_output = self.code.integers[6:]

    def transform_input(self, number: Value) -> None:
        """Into `transformed`, by vector of channels, then position, then lane."""
        conv, stride = self.conv, pixel_stride(self.conv.inputs)
        lanes, (height, width) = min(self.target.lanes, conv.inputs), conv.tile
        corner = self.source + self._corner(number, self.source_image, self.source_row, stride, conv.tile)
        with self.code.loop(0, conv.inputs, lanes) as channel:
            read_row = self._down_columns(
                transforms.of_input,
                lambda row, column: (corner + self.source_row * row + channel + column * stride).load(lanes),
            )
            with self.code.loop(0, height + 2) as row:
                for offset in range(0, width * lanes, LINE_FLOATS):  # this pass's share of the next tile
                    (corner + self.source_row * row + channel * width + ((width + 2) * stride + offset)).prefetch()
                into = self.transformed + channel * self.positions + row * ((width + 2) * lanes)
                into.store(*transforms.of_input(read_row(row)))

    def transform_output(
        self, number: Value, first: Value, count: Value | int, product: Callable[[Value, Value], Value]
    ) -> None:
        """Finish `count` outputs from `first`. `product` gives a vector of them, from its offset and a position."""
        conv, stride, shrink = self.conv, pixel_stride(self.conv.outputs), 2 if self.conv.pool else 1
        size = conv.tile[0] // shrink, conv.tile[1] // shrink
        corner = self.result + self._corner(number, self.result_image, self.result_row, stride, size) + first
        with self.code.loop(0, count, self.target.lanes) as output:
            read_row = self._down_columns(
                transforms.of_output, lambda row, column: product(output, column + row * (conv.tile[1] + 2))
            )
            bias = (self.bias + first + output).vector()
            with self.code.loop(0, size[0]) as row:
                values = transforms.of_output(read_row(row * shrink))
                if conv.pool:
                    below = transforms.of_output(read_row(row * shrink + 1))
                    taller = list(map(Value.at_least, values, below))
                    values = list(map(Value.at_least, taller[::2], taller[1::2]))
                into = corner + output + self.result_row * row
                for column, value in enumerate(values):
                    (into + (size[1] + column) * stride).prefetch()  # the next tile's
                    (into + column * stride).store((value + bias).at_least(0) if conv.relu else value + bias)

    def _down_columns(
        self, transform: Callable[[list[Value]], list[Value]], load: Callable[[int, Value], Value]
    ) -> Callable[[Value], list[Value]]:
        """Transform each column, and return a reader of the rows. A loop keeps the constants in registers."""
        halfway, (height, width) = self.scratch["halfway"], (side + 2 for side in self.conv.tile)
        with self.code.loop(0, width) as column:
            for row, value in enumerate(transform([load(row, column) for row in range(height)])):
                (halfway + (column + row * width) * self.target.lanes).store(value)
        return lambda row: [
            (halfway + (row * width + column) * self.target.lanes).load(value.lanes) for column in range(width)
        ]

    def _corner(self, number: Value, image_stride: Value, row_stride: Value, stride: int, size: Tile) -> Value:
        row, column = number // self.tile_columns, number % self.tile_columns
        image, row = row // self.tile_rows, row % self.tile_rows
        return image * image_stride + row * row_stride * size[0] + column * (stride * size[1])
