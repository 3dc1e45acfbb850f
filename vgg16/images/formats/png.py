"""PNG, with the colour codes and the 16-bit colour samples that Pillow doesn't pass on."""

import struct
from contextlib import ExitStack
from math import prod
from typing import IO

from PIL import Image

from vgg16.images.colour_codes import ColourCodes, from_numbers
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.libraries import pillow_header, run_codec
from vgg16.images.formats.pillow import colour_of, open_16_bit_colour, open_header
from vgg16.images.opened import Decoded, Opened, Request
from vgg16.images.picture import orientation_in
from vgg16.images.sources import open_source

_PLUGIN = "PIL.PngImagePlugin.PngImageFile"
_CHANNELS = {2: 3, 4: 2, 6: 4}  # by colour type; Pillow keeps all 16 bits of plain gray
_MOST_CHUNK_BYTES = 1 << 20


def open_png(stream: IO[bytes], request: Request) -> Opened:
    image = pillow_header(_PLUGIN, stream)
    chunks = _chunks(stream, (b"IHDR", b"cICP", b"sBIT"), until=b"IDAT")
    bits, colour_type = chunks[b"IHDR"][8:10]
    codes = None
    if len(chunks.get(b"cICP", b"")) == 4:  # it outranks every other colour chunk
        primaries, transfer, _, full_range = chunks[b"cICP"]
        codes = from_numbers(primaries, transfer, bool(full_range))
    noted_bits = max(chunks.get(b"sBIT", b"")[: 3 if colour_type in (2, 6) else 1], default=0)
    if not 0 < noted_bits <= 16:
        noted_bits = 0
    if bits < 16 or colour_type not in _CHANNELS:
        return open_header(image, request, codes, noted_bits)

    if key := image.info.get("transparency"):  # Pillow shortens the samples but not the transparent colour
        image.info["transparency"] = tuple(value >> 8 for value in key)

    def decode_deep() -> Decoded:
        array = run_codec("png_decode", stream)
        samples = Samples(array, codes or colour_of(image), _orientation(image, stream), noted_bits=noted_bits)
        return from_samples(samples, request.bit_depth)

    return open_16_bit_colour(image, request, 2 * _CHANNELS[colour_type] * prod(image.size), decode_deep, codes)


def is_plain_png(path: str) -> bool:
    """Whether a file is a PNG of at most 8 bits that gives its colour by neither codes nor an unusual gamma."""
    try:
        with ExitStack() as stack:
            stream = open_source(path, stack)
            colour = colour_of(pillow_header(_PLUGIN, stream))
            chunks = _chunks(stream, (b"IHDR", b"cICP"), until=b"IDAT")
    except Exception:  # it is out of reach, damaged or no PNG
        return False
    return chunks[b"IHDR"][8] <= 8 and b"cICP" not in chunks and not isinstance(colour, ColourCodes)


def _orientation(image: Image.Image, stream: IO[bytes]) -> object:
    """Asking the image itself would make Pillow decode it, in case the EXIF block comes last."""
    exif = _chunks(stream, (b"eXIf",), until=b"IEND").get(b"eXIf")
    return orientation_in({"exif": exif} if exif else image.info)  # text chunks may hold EXIF or XMP too


def _chunks(stream: IO[bytes], kinds: tuple[bytes, ...], until: bytes) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    place = stream.seek(8)
    while len(header := stream.read(8)) == 8 and header[4:] != until:
        length, kind = struct.unpack(">I4s", header)
        if kind in kinds:
            found.setdefault(kind, stream.read(min(length, _MOST_CHUNK_BYTES)))
        place = stream.seek(place + length + 12)
    return found
