"""What passes between the loader and a format: a request, the opened file, and its decoded pixels."""

from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from vgg16.images.colour_codes import ColourCodes

type Colour = bytes | ColourCodes | None  # an ICC profile, codes, or nothing, which means sRGB


class Request(NamedTuple):
    """What the caller wants of a file."""

    short_side: int = 0  # the final one; 0 asks for the full size
    least_side: int = 0  # how far quick, coarse shrinking may take the short side; 0 forbids it
    bit_depth: int | None = None


class Decoded(NamedTuple):
    """Pixels as the file holds them: not yet upright, and not yet sRGB."""

    image: Image.Image  # in mode L, LA, RGB, RGBX, RGBA or CMYK
    colour: Colour = None
    orientation: object = None  # as in EXIF
    full_size: tuple[int, int] | None = None  # given when the decoder has shrunk the picture
    shrunk_by: int = 1


class Opened(NamedTuple):
    """A file of which only the header has been read, so that it can be refused, or wait for its turn."""

    size: tuple[int, int]
    cost: int  # its share of the pixel budget, in which a pixel stands for four bytes
    decode: Callable[[], Decoded]
