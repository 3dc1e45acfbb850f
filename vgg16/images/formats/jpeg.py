"""JPEG, shrunk as it is decoded, and read even without its end marker."""

import io
import re
import zlib
from dataclasses import replace
from math import prod
from typing import IO

from PIL.ImageFile import ImageFile

from vgg16.errors import ImageError
from vgg16.images.formats.libraries import pillow_header
from vgg16.images.formats.pillow import open_header
from vgg16.images.opened import Decoded, Opened, Request

_END = b"\xff\xd9"
_START_OF_SCAN, _FIRST_RESTART = 0xDA, 0xD0
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # any but a restart, which belongs to its scan
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_VIDEO = re.compile(rb"\0\0\0.ftyp", re.S)
_NOISE = bytes(number * 151 % 255 for number in range(1, 1024))  # it has no 0xFF, and so no marker


def open_jpeg(stream: IO[bytes], request: Request) -> Opened:
    opened = _open_as_it_is(stream, request)

    def decode() -> Decoded:
        try:
            return opened.decode()
        except OSError as error:
            if error.errno or not (mended := _with_end_marker(stream)):
                raise
        return _open_as_it_is(io.BytesIO(mended), request).decode()

    return replace(opened, decode=decode)


def _header(stream: IO[bytes]) -> ImageFile:
    return pillow_header("PIL.JpegImagePlugin.JpegImageFile", stream)


def _open_as_it_is(stream: IO[bytes], request: Request) -> Opened:
    image = _header(stream)
    size, least = image.size, request.least_side
    drafted = image.draft(None, (least, least)) if least else None
    shrunk_by = round(size[0] / drafted[1][2]) if drafted else 1
    # A progressive JPEG holds all its coefficients, however small it is decoded.
    cost = prod(size if image.info.get("progressive") else image.size)
    opened = open_header(image, request)
    return Opened(size, cost, lambda: replace(opened.decode(), full_size=size, shrunk_by=shrunk_by))


def _with_end_marker(stream: IO[bytes]) -> bytes | None:
    """The file as far as the end of its last scan, and then the marker. None if it lacks a scan."""
    header = _header(stream)
    is_progressive = bool(header.info.get("progressive"))
    stream.seek(0)
    data = stream.read()
    if not (scan := _last_scan(data, len(header.getbands()), is_progressive)):
        return None
    body = data[: scan.stop].rstrip(b"\xff")
    # The decoder makes up what a scan lacks and says nothing. But only if the scan is cut short will it read noise
    # that is put after it, or after the restart marker that would come next.
    restart = bytes([0xFF, _FIRST_RESTART + len(_RESTART.findall(data, scan.start, scan.stop)) % 8])
    if _checksum(body + _END, is_progressive) != _checksum(body + _NOISE + restart + _NOISE + _END, is_progressive):
        raise ImageError("file is cut short")
    return body + _END


def _last_scan(data: bytes, components: int, is_progressive: bool) -> range | None:
    """Where the data lies of the scan that gives the last bit of the last of each component's 64 coefficients."""
    finished: set[tuple[int, int]] = set()
    place = 2
    while marker := _MARKER.search(data, place):
        start = marker.end()
        place = start + int.from_bytes(data[start : start + 2])
        if marker[0] == _END or place > len(data):
            return None
        if marker[0][1] != _START_OF_SCAN:
            continue
        first, last, precision = data[place - 3 : place] if is_progressive else (0, 63, 0)
        if precision & 15 == 0:  # the low half counts the bits that are left for later scans
            names = data[start + 3 : place - 3 : 2]
            finished.update((name, coefficient) for name in names for coefficient in range(first, last + 1))
        if len(finished) >= 64 * components:
            end = following.start() if (following := _MARKER.search(data, place)) else len(data)
            video = _VIDEO.search(data, place, end)  # whose first bytes could otherwise pass for the last rows
            return range(place, video.start() if video else end)
    return None


def _checksum(data: bytes, is_progressive: bool) -> int:
    with _header(io.BytesIO(data)) as image:
        if not is_progressive:  # missing rows show at any size, but missing fine detail doesn't
            image.draft(None, (1, 1))
        return zlib.crc32(image.tobytes())
