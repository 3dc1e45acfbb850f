"""The numbers and memory layouts that the kernels, the packer and the engine agree on."""

from dataclasses import dataclass

from vgg16.native.targets import Target

POINTS = (5 / 8, 3 / 2)  # with their negatives, 0 and infinity; they amplify rounding less than 1 and 2
TILE = 2 * len(POINTS)  # output pixels along a tile's side
SPAN = TILE + 2  # input pixels along it
POSITIONS = SPAN * SPAN
SCALES = -(-POSITIONS // 16) * 16  # a tile's scales, padded to whole vectors

# Their product is below 2**31 with room for rounding, so by Cauchy-Schwarz no dot product overflows.
TILE_NORM = 32_700
WEIGHT_NORM = 65_000

CHUNK = 32  # input channels in one cache line of int16
GROUP = 64  # output channels that go through the products and the output transform together
DENSE_ROWS = 128  # input features scanned for non-zeros at a time
DENSE_STRIP = 128  # dense outputs are padded to a multiple of this


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def stored_channels(channels: int) -> int:
    """Channels past the real ones hold zeros."""
    return round_up(channels, GROUP)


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
    relu: bool
    pool: bool

    @property
    def block(self) -> int:
        """Tiles that go through all three stages together: enough to repay fetching the weights."""
        return round_up(min(108, max(12, self.inputs * self.outputs // 1024)), self.target.tiles)

    @property
    def scratch(self) -> dict[str, int]:
        """Bytes of each working area, in the order that the kernel takes them."""
        return {
            "transformed": POSITIONS * self.inputs * 4,
            "quantised": POSITIONS * self.block * self.inputs * 2,
            "scales": self.block * SCALES * 4,
            "products": self.block * POSITIONS * GROUP * 4,
        }
