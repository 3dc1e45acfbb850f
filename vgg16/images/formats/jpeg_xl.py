"""JPEG XL, as a container or a bare codestream."""

import io
from contextlib import suppress
from math import prod
from typing import IO

from vgg16.errors import ImageError
from vgg16.images.colour_codes import ColourCodes
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.boxes import boxes
from vgg16.images.formats.jpeg import open_jpeg
from vgg16.images.formats.jpeg_xl_header import Header, read_header
from vgg16.images.formats.libraries import run_codec
from vgg16.images.limits import check_deep_bytes, check_size
from vgg16.images.opened import Colour, Decoded, Opened, Request

_HEADER_BYTES = 1 << 14
_SRGB, _LINEAR = 1, 8  # the numbers of those primaries and that curve


def open_jpeg_xl(stream: IO[bytes], request: Request) -> Opened:
    start, was_jpeg = stream.read(_HEADER_BYTES), False
    if not start.startswith(b"\xff\x0a"):
        start = b""
        for kind, contents in boxes(stream, _HEADER_BYTES):
            was_jpeg = was_jpeg or kind == b"jbrd"
            if kind in (b"jxlc", b"jxlp") and len(start) < _HEADER_BYTES:
                start += contents[4:] if kind == b"jxlp" else contents  # a part begins with its number
    header = read_header(start)
    check_size(*header.size)
    if header.is_cmyk:
        raise ImageError("CMYK JPEG XL is not supported")
    samples = header.channels * prod(header.size)
    if header.bits > 8 or header.channels > 4:
        check_deep_bytes((4 if header.bits > 16 else 2) * samples)

    def decode() -> Decoded:
        if was_jpeg and header.has_profile:  # the original JPEG has the profile, and can be shrunk as it decodes
            with suppress(RuntimeError, ValueError):  # editing the metadata can make it impossible to rebuild
                jpeg = open_jpeg(io.BytesIO(run_codec("jpegxl_decode_jpeg", stream)), request)
                return jpeg.decode()._replace(orientation=header.orientation)
        return from_samples(_samples(stream, header), request.bit_depth)

    return Opened(header.size, samples + prod(header.size), decode)  # libjxl may hold four bytes a sample


def _samples(stream: IO[bytes], header: Header) -> Samples:
    array = run_codec("jpegxl_decode", stream, index=0, keeporientation=True)
    if header.extra_channels:  # such as depth, which must not be taken for colour or alpha
        colours = header.channels - header.extra_channels
        alpha = [] if header.alpha_place is None else [colours + header.alpha_place]
        array = array[..., [*range(colours), *alpha]]
    return Samples(
        array,
        _colour(stream, header),
        header.orientation,
        bits=header.bits,
        white=1 if array.dtype.kind == "f" else None,
        is_premultiplied=header.is_premultiplied,
    )


def _colour(stream: IO[bytes], header: Header) -> Colour:
    if not header.has_profile:
        return header.codes or ColourCodes()
    decoded = run_codec("jpegxl_info", stream)  # a lossy file's samples need not come in its own profile
    if decoded["transfer"] == _LINEAR and decoded["primaries"] in (_SRGB, None):
        return ColourCodes(curve=1.0)  # as a profile, it would be applied at 8 bits, and lose the shadows
    return decoded["iccprofile"] or ColourCodes()
