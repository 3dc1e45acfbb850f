"""The numbers and memory layouts that the kernels, the packer and the engine agree on."""

from dataclasses import dataclass

from vgg16.native.targets import Target

# Interpolation points for each tile side, to go with their negatives, 0 and infinity.
POINTS = {4: (5 / 8, 3 / 2), 6: (1 / 2, 1, 2)}

# The norms multiply to under 2**31, so no dot product overflows (Cauchy-Schwarz). They leave room for rounding.
TILE_NORM, WEIGHT_NORM = 50_912, 42_000

CHUNK = 32  # input channels in one cache line of int16
GROUP = 64  # output channels that go through the products and the output transform together
FIRST_PIXELS = 4  # that the first convolution computes together
DENSE_ROWS = 128  # input features scanned for non-zeros at a time
DENSE_STRIP = 128  # dense outputs are padded to a multiple of this


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def stored_channels(channels: int) -> int:
    """Channels past the real ones hold zeros."""
    return round_up(channels, GROUP)


def stored_length(pixels: int) -> int:
    """Rows or columns: whole tiles of either size, and a border."""
    return max(round_up(pixels, tile) for tile in POINTS) + 2


def pixel_stride(channels: int) -> int:
    """Floats from a pixel to the next. The spare line stops a tile's pixels sharing one cache set."""
    stored = stored_channels(channels)
    return stored + 16 if stored > 128 else stored


@dataclass(frozen=True)
class Conv:
    """What one compiled 3×3 convolution is specialised for."""

    target: Target
    inputs: int  # stored channels
    outputs: int
    relu: bool = True
    pool: bool = False

    @property
    def tile(self) -> int:
        """Output pixels along a tile's side. Larger tiles multiply less, but round worse and swell the weights."""
        return 6 if self.outputs <= 256 else 4

    @property
    def peaks(self) -> tuple[int, int]:
        """The largest element of a tile and of a weight. A crossed sum adds one of each in int16."""
        return (18_000, 14_700) if self.target.crossed else (32_700, 32_700)

    @property
    def positions(self) -> int:
        return (self.tile + 2) ** 2

    @property
    def padded_positions(self) -> int:
        return round_up(self.positions, 16)

    @property
    def block(self) -> int:
        """Tiles that go through all three stages together: enough to repay fetching the weights."""
        return round_up(100 if self.tile == 4 else 52, self.target.tiles)

    @property
    def product_rows(self) -> int:
        """Odd, so that a tile's products fall in different cache sets."""
        return self.block | 1

    @property
    def scratch(self) -> dict[str, int]:
        """Bytes of each working area, in the order that the kernel takes them."""
        return {
            "transformed": self.positions * self.inputs * 4,
            "quantised": self.positions * self.block * self.inputs * 2,
            "scales": self.block * self.padded_positions * 4,
            "offsets": self.block * self.padded_positions * 4,
            "lane offsets": self.padded_positions * 64,
            "products": self.positions * self.product_rows * GROUP * 4,
        }
