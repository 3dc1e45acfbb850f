"""Samples of any depth to 8 bits, which means finding the values of black and white."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.colour_codes import ColourCodes, srgb_levels, to_light
from vgg16.images.opened import Colour, Decoded

MIN_BIT_DEPTH, MAX_BIT_DEPTH = 8, 16
_USUAL_DEPTHS = (8, 10, 12, 14, 16)
_BAND_SAMPLES = 1 << 18


@dataclass(frozen=True)
class Samples:
    """A decoder's array, and what its file says about it."""

    array: np.ndarray  # rows × columns, then perhaps channels: gray or RGB, and then alpha
    colour: Colour = None
    orientation: object = None
    bits: int | None = None  # what the format stores. 16 or more may be only a container for fewer
    noted_bits: int | None = None  # what a tag says was measured
    white: float | None = None  # where the format fixes it
    is_inverted: bool = False
    is_premultiplied: bool = False


def from_samples(samples: Samples, bit_depth: int | None = None) -> Decoded:
    """`bit_depth` is the user's word on how many of 16 or more bits are in use."""
    array = np.atleast_3d(samples.array)
    has_alpha = array.shape[2] in (2, 4)
    colours, colour = array[..., :-1] if has_alpha else array, samples.colour
    black, white = _black_and_white(colours, samples, bit_depth)
    if isinstance(colour, ColourCodes) and isinstance(colour.curve, float) and not samples.is_premultiplied:
        # 8 bits of linear light would lose the shadows, so change to sRGB's curve while the samples are deep.
        levels = _with_srgb_curve(colours, black, white, colour)
        colour = ColourCodes(colour.primaries)
    else:
        levels = _scaled(colours, black, white)
    if samples.is_inverted:
        levels = 255 - levels
    if has_alpha:
        levels = np.dstack([levels, _alpha_levels(array[..., -1:], black, white)])
    mode = ("L", "LA", "RGB", "RGBA")[array.shape[2] - 1]
    stored_mode = mode.replace("A", "a") if samples.is_premultiplied else mode
    image = Image.frombytes(stored_mode, levels.shape[1::-1], np.ascontiguousarray(levels).data)
    return Decoded(image if stored_mode == mode else image.convert(mode), colour, samples.orientation)


def _black_and_white(colours: np.ndarray, samples: Samples, bit_depth: int | None) -> tuple[float, float]:
    kind, bits = colours.dtype.kind, samples.bits or 8 * colours.itemsize
    if samples.white:
        return 0, samples.white
    if kind == "u" and bits < 16:
        return 0, 2**bits - 1
    low, high = float(colours.min()), float(colours.max())
    # Filters and dark-frame subtraction push samples a little past black.
    starts_at_zero = low >= -0.25 * high
    if kind == "i" and bits <= 16 and not starts_at_zero:
        half = 2 ** ((bits if bits < 16 else _depth_of(max(-2 * low - 1, 2 * high), samples, bit_depth)) - 1)
        return -half, half - 1
    if kind == "f" and starts_at_zero and high <= 1.5:
        return 0, 1
    # A float peak from 1.5 to 32 could be HDR light or a dark 0-255.
    if not (starts_at_zero and high <= 65536) or (kind == "f" and high < 32 and not bit_depth):
        raise ImageError(f"samples run from {low:g} to {high:g}; save them as 0-1, 0-255 or 0-65535")
    if kind == "f":
        high /= 1.5 if high <= 384 else 1.01  # filters push floats past white too
    if kind == "u" and bits == 16 and not bit_depth and _was_widened(colours):
        return 0, 65535
    depth = _depth_of(high, samples, bit_depth)
    return 0, 2 ** min(depth, bits - 1 if kind == "i" else bits) - 1


def _depth_of(peak: float, samples: Samples, bit_depth: int | None) -> int:
    """Ask the user, then the file, then the samples."""
    if bit_depth:
        if peak >= 2**bit_depth:
            raise ImageError(f"its samples need {int(peak).bit_length()} bits, but the stated bit depth is {bit_depth}")
        return bit_depth
    if samples.noted_bits:
        # Samples past the noted depth have been scaled up to fill their 16 bits, as the PNG standard asks.
        return samples.noted_bits if peak < 2**samples.noted_bits else 16
    if samples.colour and samples.array.dtype.kind == "u" and samples.array.itemsize == 2:
        return 16  # a program that describes its colour uses the whole range, so this is a dark photo
    return next((depth for depth in _USUAL_DEPTHS if peak < 2**depth), 16)


def _was_widened(colours: np.ndarray) -> bool:
    """Whether 16-bit samples were made from fewer bits, by a shift or by repeating a byte. Then they fill the range."""
    some = colours[:: max(1, len(colours) // 64)]
    if np.count_nonzero(np.bincount(some.ravel())) < 16:  # a few flat shades could fit either pattern by chance
        return False
    return not (some & 3).any() or bool((some >> 8 == some & 255).all())


def _alpha_levels(alpha: np.ndarray, black: float, white: float) -> np.ndarray:
    """Alpha may fill its own range beside colours that don't."""
    if alpha.dtype.kind == "f" and alpha.max() <= 1:
        return _scaled(alpha, 0, 1)
    if alpha.dtype.kind != "f" and alpha.max() > white:
        return _scaled(alpha, 0, min(np.iinfo(alpha.dtype).max, 65535))
    return _scaled(alpha, black, white)


def _scaled(array: np.ndarray, black: float, white: float) -> np.ndarray:
    if array.dtype == np.uint8 and white == 255:
        return array
    if array.dtype.kind == "u" and white == 65535 and array.shape[2] == 3:
        return _in_bands(array, lambda band: band >> 8)  # as Pillow reads 16-bit colour

    def scale(band: np.ndarray) -> np.ndarray:
        scaled = np.multiply(band, 255 / (white - black), dtype=np.float32)
        if black:
            scaled -= 255 * black / (white - black)
        return np.rint(scaled.clip(0, 255, out=scaled), out=scaled)

    return _in_bands(array, scale)


def _with_srgb_curve(array: np.ndarray, black: float, white: float, codes: ColourCodes) -> np.ndarray:
    def convert(band: np.ndarray) -> np.ndarray:
        signal = (band.astype(np.float32) - black) / (white - black)
        return srgb_levels(to_light(signal.clip(0, 1), codes))

    return _in_bands(array, convert)


def _in_bands(array: np.ndarray, to_levels: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A few rows at a time, so that a large picture has no float copy."""
    levels, rows = np.empty(array.shape, np.uint8), max(1, _BAND_SAMPLES // array[0].size)
    for top in range(0, len(array), rows):
        levels[top : top + rows] = to_levels(array[top : top + rows])
    return levels
