"""The numbers and memory layouts that the kernels, the packer and the engine agree on."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from vgg16.engines.native import signatures
from vgg16.kernels.signature import Signature
from vgg16.kernels.targets import Target
from vgg16.model.architecture import Layer

type Tile = tuple[int, int]  # the rows and columns of output pixels that are computed together

# The tile of each block of the network. Larger tiles multiply less but round worse, which matters more in later
# layers. These also leave little waste on maps of 224, 112, 56, 28 and 14 pixels.
TILES = {1: (6, 8), 2: (6, 6), 3: (4, 7), 4: (4, 7), 5: (5, 5)}
_FIRST_TILE = (4, 4)  # conv1_1's weights for this tile just fit the first-level cache
_SIDES = {side for tile in (_FIRST_TILE, *TILES.values()) for side in tile}

# The norms multiply to under 2**31, so no dot product overflows (Cauchy-Schwarz). They leave room for rounding.
TILE_NORM, WEIGHT_NORM = 76_000, 28_100
# The largest elements. A crossed sum adds a tile's element to a weight, and the result must fit int16.
_PLAIN_PEAK, _CROSSED_TILE_PEAK, _CROSSED_WEIGHT_PEAK = 32_700, 24_000, 8_700

COLOURS = 3
COLOUR_LANES = 4  # a transformed pixel has a spare lane, since vectors of three are slow to load and store
LINE_FLOATS = 16  # in a cache line
CHUNK = 32  # input channels in one cache line of int16
CHANNEL_MULTIPLE = 64  # maps are padded to this, which whole chunks and every target's group divide
DENSE_ROWS = 128  # input features scanned for non-zeros at a time
DENSE_STRIP = 128  # dense outputs are padded to a multiple of this
_HUGE_PAGE = 2 << 20


def divide_up(count: int, divisor: int) -> int:
    return (count + divisor - 1) // divisor


def round_up(count: int, multiple: int) -> int:
    return divide_up(count, multiple) * multiple


def aligned_empty(size: int, dtype: np.typing.DTypeLike = np.float32) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two. A large one starts on a huge page."""
    length = size * np.dtype(dtype).itemsize
    unit = _HUGE_PAGE if length >= _HUGE_PAGE // 2 else 4 * LINE_FLOATS
    raw = np.empty(round_up(length, unit) + unit, np.uint8)
    start = round_up(raw.ctypes.data, unit) - raw.ctypes.data
    return raw[start : start + length].view(dtype)


def tile_for(layer: Layer) -> Tile:
    if layer.is_first:
        return _FIRST_TILE
    return TILES[layer.block]


def stored_channels(channels: int) -> int:
    """The channels that a map stores. Those past the real ones hold zeros."""
    return round_up(channels, CHANNEL_MULTIPLE)


@cache
def stored_length(pixels: int) -> int:
    """The rows or columns that a map stores: room for whole tiles of any size, and a border on both sides."""
    return max(round_up(pixels, side) for side in _SIDES) + 2


def pixel_stride(stored: int) -> int:
    """Floats from a pixel to the next. The spare line stops a tile's pixels sharing one cache set."""
    return stored + LINE_FLOATS if stored > 128 else stored


def dense_row_stride(outputs: int) -> int:
    """Weights from one row of a dense layer to the next. The spare line stops the rows sharing one cache set."""
    return outputs + CHUNK


@dataclass(frozen=True)
class Conv:
    """What one compiled 3×3 convolution is specialised for."""

    target: Target
    inputs: int  # stored channels
    outputs: int
    tile: Tile
    relu: bool = True
    pool: bool = False
    writer = "vgg16.engines.native.winograd.convolution"

    @property
    def signature(self) -> Signature:
        return signatures.FIRST_CONVOLUTION if self.inputs == COLOURS else signatures.CONVOLUTION

    @property
    def streams(self) -> bool:
        """Whether outputs are written past the caches, which saves reading each line before it is overwritten.

        That pays in the layers that write more than they read.
        """
        return self.target.streams and self.outputs > self.inputs and not self.pool

    @property
    def crossed_vectors(self) -> int:
        """Crossing lowers the peaks, which costs the most precision where a few channels carry the whole norm."""
        return self.target.crossed_vectors if self.inputs >= self.target.crossed_from else 0

    @property
    def tile_peak(self) -> int:
        """The largest element of a quantised tile."""
        return _CROSSED_TILE_PEAK if self.crossed_vectors else _PLAIN_PEAK

    @property
    def weight_peaks(self) -> np.ndarray:
        """The largest quantised weight of each output."""
        vector_in_panel = np.arange(self.outputs) // self.target.lanes % self.target.vectors
        return np.where(vector_in_panel < self.crossed_vectors, _CROSSED_WEIGHT_PEAK, _PLAIN_PEAK)

    @property
    def positions(self) -> int:
        """The values in a transformed tile of one channel: as many as the pixels that the tile reads."""
        return (self.tile[0] + 2) * (self.tile[1] + 2)

    @property
    def padded_positions(self) -> int:
        """Room for whole vectors of positions on any target."""
        return round_up(self.positions, LINE_FLOATS)

    @property
    def block(self) -> int:
        """Tiles that go through all three stages together: enough to repay fetching the weights."""
        return round_up(52 if self.outputs <= 128 else 112, self.target.tiles)

    @property
    def product_rows(self) -> int:
        """The tiles that the products have room for. An odd count puts a tile's positions in different cache sets."""
        return self.block | 1

    @property
    def scratch(self) -> dict[str, int]:
        """The size in floats of each working area. They lie one after another, each in whole cache lines."""
        transforms = {
            "halfway": self.positions * LINE_FLOATS,
            "transformed": round_up(self.positions * max(self.inputs, COLOUR_LANES), LINE_FLOATS),
        }
        if self.inputs == COLOURS:
            return transforms
        return transforms | {
            "quantised": self.positions * self.block * self.inputs // 2,
            "scales": self.block * self.padded_positions,
            "offsets": self.block * self.padded_positions,
            "inverse scales": self.padded_positions,
            "lane totals": self.padded_positions * LINE_FLOATS,
            "lane peaks": self.padded_positions * LINE_FLOATS,
            "lane offsets": self.padded_positions * LINE_FLOATS,
            "products": self.positions * self.product_rows * self.target.group,
        }


@dataclass(frozen=True)
class Pool:
    """What the compiled 2×2 max pool is specialised for."""

    target: Target
    signature = signatures.POOL
    writer = "vgg16.engines.native.direct.pool"


@dataclass(frozen=True)
class Dense:
    """What the compiled dense layer is specialised for."""

    target: Target
    signature = signatures.DENSE
    writer = "vgg16.engines.native.direct.dense"
