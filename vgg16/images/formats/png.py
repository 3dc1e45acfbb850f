"""PNG, with the colour codes and the 16-bit colour samples that Pillow doesn't pass on."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from math import prod
from typing import IO

import numpy as np
from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.colour_codes import ColourCodes, from_numbers
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.libraries import codec, pillow_header, run_codec
from vgg16.images.formats.pillow import colour_of, open_16_bit_colour, open_header
from vgg16.images.formats.png_rows import inflated_length, unfiltered
from vgg16.images.opened import Decoded, Opened, Request
from vgg16.images.picture import orientation_in
from vgg16.images.sources import open_source

_PLUGIN = "PIL.PngImagePlugin.PngImageFile"
_CHANNELS = {2: 3, 4: 2, 6: 4}  # by colour type; Pillow keeps all 16 bits of plain gray
_MOST_CHUNK_BYTES = 1 << 20
_MOST_PROFILE_BYTES = 16 << 20  # about what a JPEG can hold
_KERNEL_PIXELS = range(1_000_000, 50_000_000)  # fewer don't repay importing imagecodecs, and more need too much memory
# Text after the pixels that may hold an orientation, which only Pillow reads.
_ORIENTATION_TEXT = re.compile(rb"(tEXt|zTXt|iTXt)(Raw profile type exif|exif|XML:com.adobe.xmp)")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_EXIF_KEYWORDS = (b"Raw profile type exif\0", b"exif\0")


def open_png(stream: IO[bytes], request: Request) -> Opened:
    """Pillow refuses a whole file for its notes, if one is damaged or inflates to over a megabyte."""
    try:
        opened = _open_as_it_is(stream, request)
    except SyntaxError, ValueError:
        return _open_without_notes(stream, request)

    def decode() -> Decoded:
        try:
            return opened.decode()
        except ValueError:  # notes may follow the pixels too
            return _open_without_notes(stream, request).decode()

    return opened._replace(decode=decode)


def _open_as_it_is(stream: IO[bytes], request: Request, profile: bytes | None = None) -> Opened:
    image = pillow_header(_PLUGIN, stream)
    if profile:
        image.info["icc_profile"] = profile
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
        opened = open_header(image, request, codes, noted_bits)
        if bits != 8 or not _suits_our_kernel(image):
            return opened

        def decode() -> Decoded:
            with suppress(RuntimeError, ImportError, MemoryError):  # Pillow may manage, or else say what is wrong
                if pixels := _decode_quickly(image, stream):
                    return Decoded(pixels, codes or colour_of(image), _orientation(image, stream))
            return opened.decode()

        return Opened(image.size, 2 * opened.cost, decode)  # the inflated rows are held too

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


def _open_without_notes(stream: IO[bytes], request: Request) -> Opened:
    """Give Pillow a copy with no text but EXIF, and inflate the profile here. A wrong checksum drops either."""
    stream.seek(0)
    data, copy, profile = stream.read(), io.BytesIO(), None
    copy.write(data[:8])
    for kind, length in _walk(stream):
        start = stream.tell()
        end = start + length
        if kind in _TEXT_CHUNKS and not data.startswith(_EXIF_KEYWORDS, start):
            continue
        if kind in (*_TEXT_CHUNKS, b"iCCP") and zlib.crc32(data[start - 4 : end]).to_bytes(4) != data[end : end + 4]:
            continue
        if kind == b"iCCP":
            profile = profile or _inflated_profile(data[start:end])
        else:
            copy.write(data[start - 8 : end + 4])
    return _open_as_it_is(copy, request, profile)


def _inflated_profile(chunk: bytes) -> bytes | None:
    try:  # a name and the number of the method come first
        profile = zlib.decompressobj().decompress(chunk.partition(b"\0")[2][1:], _MOST_PROFILE_BYTES + 1)
    except zlib.error:
        return None
    if len(profile) > _MOST_PROFILE_BYTES:
        raise ImageError(f"its colour profile is past the limit of {_MOST_PROFILE_BYTES >> 20} MiB")
    return profile


def _suits_our_kernel(image: Image.Image) -> bool:
    is_plain = image.mode in ("RGB", "RGBA") and not image.info.keys() & {"interlace", "transparency", "bbox"}
    return is_plain and prod(image.size) in _KERNEL_PIXELS


def _decode_quickly(image: Image.Image, stream: IO[bytes]) -> Image.Image | None:
    """None for a file that is unusual or cut short. Raises RuntimeError if its rows don't inflate."""
    length, deflated, kind = inflated_length(image.mode, image.size), bytearray(), b""
    for kind, size in _walk(stream):
        if kind == b"IDAT" and len(deflated) + size <= length * 5 // 4:
            deflated += stream.read(size)
        elif kind == b"IDAT" or (deflated and _ORIENTATION_TEXT.match(kind + stream.read(min(size, 32)))):
            return None
        elif kind == b"IEND":
            break
    if kind != b"IEND":
        return None
    inflated = np.empty(length + 1, np.uint8)
    filled = len(codec("zlibng_decode")(deflated, out=inflated))
    del deflated
    return unfiltered(inflated, image.mode, image.size) if filled == length else None


def _orientation(image: Image.Image, stream: IO[bytes]) -> object:
    """Asking the image itself would make Pillow decode it, in case the EXIF block comes last."""
    exif = _chunks(stream, (b"eXIf",), until=b"IEND").get(b"eXIf")
    return orientation_in({"exif": exif} if exif else image.info)  # text chunks may hold EXIF or XMP too


def _chunks(stream: IO[bytes], kinds: tuple[bytes, ...], until: bytes) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for kind, length in _walk(stream):
        if kind == until:
            break
        if kind in kinds:
            found.setdefault(kind, stream.read(min(length, _MOST_CHUNK_BYTES)))
    return found


def _walk(stream: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each chunk's kind and length, with the stream at its contents."""
    place = stream.seek(8)
    while len(header := stream.read(8)) == 8:
        length, kind = struct.unpack(">I4s", header)
        yield kind, length
        place = stream.seek(place + length + 12)
