"""HEIC and AVIF, which share a container."""

import io
import struct
from math import prod
from typing import IO

from PIL import Image

from vgg16.images.colour_codes import ColourCodes, from_numbers
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.boxes import box, boxes
from vgg16.images.formats.libraries import pillow_header, run_codec
from vgg16.images.formats.pillow import colour_of, open_header
from vgg16.images.opened import Colour, Decoded, Opened, Request
from vgg16.images.picture import orientation_of

Properties = list[tuple[bytes, bytes]]  # each box's kind and contents


def open_heic(stream: IO[bytes], request: Request) -> Opened:
    properties = _main_properties(stream)
    image = pillow_header("pillow_heif.HeifImageFile", stream)
    return open_header(image, request, _colour(image, properties))


def open_avif(stream: IO[bytes], request: Request) -> Opened:
    properties = _main_properties(stream)
    image = pillow_header("PIL.AvifImagePlugin.AvifImageFile", stream)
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


def _main_properties(stream: IO[bytes]) -> Properties:
    """Those of the main picture. Thumbnails, alpha and gain maps have their own."""
    meta = box(stream, b"meta")[4:]
    main_item, section = int.from_bytes(box(meta, b"pitm")[4:]), box(meta, b"iprp")
    properties = list(boxes(box(section, b"ipco")))
    table = io.BytesIO(box(section, b"ipma"))
    version, flags = int.from_bytes(table.read(1)), int.from_bytes(table.read(3))
    item_bytes = 4 if version else 2
    number_bytes, number_mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)
    table.read(4)  # the count of items
    while item := table.read(item_bytes):
        count = int.from_bytes(table.read(1))
        numbers = [int.from_bytes(table.read(number_bytes)) & number_mask for _ in range(count)]
        if int.from_bytes(item) == main_item:
            return [properties[number - 1] for number in numbers if 1 <= number <= len(properties)]
    return []
