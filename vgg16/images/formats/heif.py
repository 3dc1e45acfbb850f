"""HEIC and AVIF, which share a container."""

import struct
from math import prod
from typing import IO, TYPE_CHECKING

from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.colour_codes import ColourCodes, from_numbers
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.libraries import pillow_header, run_codec
from vgg16.images.formats.pillow import colour_of, open_header
from vgg16.images.opened import Colour, Decoded, Opened, Request
from vgg16.images.picture import orientation_of
from vgg16.threads import no_fork

if TYPE_CHECKING:
    from vgg16.images.formats.heif_items import Items, Properties

_BLANK_SECTOR = bytes(512)  # HEVC never writes even three zeros in a row, but an encoder might pad with a few


def open_heic(stream: IO[bytes], request: Request) -> Opened:
    image = pillow_header("pillow_heif.HeifImageFile", stream)
    items = _items(stream)
    colour = _colour(image, items.properties.get(items.main, []))
    in_full = open_header(image, request, colour)

    def decode() -> Decoded:
        _check_tiles(items)
        return _shrunk(image, items, colour, request) or in_full.decode()

    return in_full._replace(decode=decode)


def _check_tiles(items: Items) -> None:
    """An interrupted copy ends early, or has zeros for what it lacks. libheif would paint over both in silence."""
    for tile in items.coded_tiles():
        if not tile:
            raise ImageError("file is cut short")
        if not any(tile[:4]) or _BLANK_SECTOR in tile:  # a tile starts with a length
            raise ImageError("file is damaged or cut short (part of the picture is only zeros)")


def _shrunk(image: Image.Image, items: Items, colour: Colour, request: Request) -> Decoded | None:
    """A large, ordinary photo by the quick way. None leaves it to libheif."""
    most_shrinking = min(image.size) // request.least_side if request.least_side else 1
    # The two decoders round differently, which a steep curve such as HDR's would magnify.
    has_own_curve = isinstance(colour, ColourCodes) and colour.curve != "srgb"
    if most_shrinking < 2 or image.mode != "RGB" or has_own_curve:
        return None
    try:
        with no_fork:
            from vgg16.images.formats.hevc import shrunk_picture
    except ImportError:  # PyAV has no wheel for an old macOS
        return None
    if not (shrunk := shrunk_picture(items, image.size, most_shrinking)):
        return None
    return Decoded(shrunk, colour, orientation_of(image), image.size, image.width // shrunk.width)


def open_avif(stream: IO[bytes], request: Request) -> Opened:
    image = pillow_header("PIL.AvifImagePlugin.AvifImageFile", stream)
    items = _items(stream)
    properties = items.properties.get(items.main, [])
    colour, pixels = _colour(image, properties), prod(image.size)
    # Pillow stops at half of its limit, which is a setting of the whole process and so not ours to raise.
    is_large = Image.MAX_IMAGE_PIXELS is not None and pixels > Image.MAX_IMAGE_PIXELS // 2
    is_hdr = isinstance(colour, ColourCodes) and colour.is_hdr  # whose steep curve magnifies Pillow's rounding
    if not (is_large or is_hdr):
        return open_header(image, request, colour)

    def decode() -> Decoded:
        array = run_codec("avif_decode", stream, index=0)
        bits = 8 if array.itemsize == 1 else _deep_bits(dict(properties))
        return from_samples(Samples(array, colour, orientation_of(image), bits))

    return Opened(image.size, 3 * pixels, decode)


def _items(stream: IO[bytes]) -> Items:
    with no_fork:  # imported late, since this module is loaded whatever the file
        from vgg16.images.formats.heif_items import Items
    return Items(stream)


def _colour(image: Image.Image, properties: Properties) -> Colour:
    """A profile outranks codes, except that it can't describe HDR."""
    for kind, contents in properties:
        if kind == b"colr" and contents.startswith(b"nclx") and len(contents) >= 8:
            codes = from_numbers(*struct.unpack_from(">HH", contents, 4))
            if codes.is_hdr or not image.info.get("icc_profile"):
                return codes
    return colour_of(image)


def _deep_bits(properties: dict[bytes, bytes]) -> int:
    if b"av1C" in properties:
        return 12 if properties[b"av1C"][2] & 0x20 else 10
    return properties[b"pixi"][5] if b"pixi" in properties else 10  # a grid of tiles has no av1C of its own
