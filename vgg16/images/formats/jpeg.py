"""JPEG, shrunk as it is decoded, and read even without its end marker."""

import io
import re
import zlib
from collections.abc import Iterator
from math import prod
from typing import IO

from PIL.ImageFile import ImageFile

from vgg16.errors import ImageError
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.libraries import pillow_header, run_codec
from vgg16.images.formats.pillow import colour_of, open_header
from vgg16.images.limits import deep_cost
from vgg16.images.opened import Decoded, Opened, Request
from vgg16.images.picture import orientation_of

_END = b"\xff\xd9"
_START_OF_IMAGE, _END_OF_IMAGE, _START_OF_SCAN, _FIRST_RESTART = 0xD8, 0xD9, 0xDA, 0xD0
_FIRST_SEGMENT = 0xC0  # no picture uses the markers below this
_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # one for each way of coding
_MOST_FINAL_ZEROS = 8  # that can be a scan's own. More are the space that a broken download or copy never filled
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # any but a restart, which belongs to its scan
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_VIDEO = re.compile(rb"\0\0\0.ftyp", re.S)
_NOISE = bytes(number * 151 % 255 for number in range(1, 1024))  # it has no 0xFF, and so no marker


def open_jpeg(stream: IO[bytes], request: Request) -> Opened:
    try:
        opened = _open_as_it_is(stream, request)
    except SyntaxError as error:
        if not re.search(r"handle (9|1[0-6])-bit", str(error)):
            raise
        return _open_deep(stream, request)

    def decode() -> Decoded:
        failure: Exception = ImageError("file is cut short")
        if _has_end_marker(stream):
            try:
                return opened.decode()
            except OSError as error:  # the marker may be that of a second picture
                if error.errno:
                    raise
                failure = error
        if not (mended := _with_end_marker(stream)):
            raise failure
        return _open_as_it_is(io.BytesIO(mended), request).decode()

    return opened._replace(decode=decode)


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
    return Opened(size, cost, lambda: opened.decode()._replace(full_size=size, shrunk_by=shrunk_by))


def _open_deep(stream: IO[bytes], request: Request) -> Opened:
    """Medical and scientific cameras write 12 bits, or up to 16 without loss, and Pillow decodes only 8."""
    stream.seek(0)
    data = stream.read()
    segments = list(_segments(data))
    if all(marker != _END_OF_IMAGE for marker, _, _ in segments):
        raise ImageError("file is cut short")
    if len(frames := [start for marker, start, _ in segments if marker in _START_OF_FRAME]) != 1:
        raise ImageError("file is damaged (it has several frame headers)")
    place = frames[0] + 2
    bits, header = data[place], _header(io.BytesIO(data[:place] + b"\x08" + data[place + 1 :]))  # so Pillow reads it
    if header.mode == "CMYK":
        raise ImageError("CMYK JPEG of more than 8 bits is not supported")
    size, colour, orientation = header.size, colour_of(header), orientation_of(header)

    def decode() -> Decoded:
        return from_samples(Samples(run_codec("jpeg_decode", stream), colour, orientation, bits), request.bit_depth)

    return Opened(size, deep_cost(2 * len(header.getbands()) * prod(size)), decode)


def _has_end_marker(stream: IO[bytes]) -> bool:
    """Without one, the decoder would take whatever follows a cut for the rest of the picture."""
    stream.seek(-len(_END), io.SEEK_END)
    if stream.read() == _END:
        return True
    stream.seek(0)  # phones put a video or notes after the marker
    return any(marker == _END_OF_IMAGE for marker, _, _ in _segments(stream.read()))


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker with the start and end of its fields, as far as the end marker, a cut or foreign bytes."""
    end = 2
    while found := _MARKER.search(data, end):
        marker, start = found[0][1], found.end()
        if marker == _END_OF_IMAGE:
            yield marker, start, start
            return
        end = start + int.from_bytes(data[start : start + 2])
        if marker < _FIRST_SEGMENT or marker == _START_OF_IMAGE or end > len(data):
            return
        yield marker, start, end


def _with_end_marker(stream: IO[bytes]) -> bytes | None:
    """The file as far as the end of its last scan, and then the marker. None if it lacks a scan."""
    header = _header(stream)
    is_progressive = bool(header.info.get("progressive"))
    stream.seek(0)
    data = stream.read()
    if not (scan := _last_scan(data, len(header.getbands()), is_progressive)):
        return None
    written = len(data[: scan.stop].rstrip(b"\0"))
    body = data[: min(scan.stop, written + _MOST_FINAL_ZEROS)].rstrip(b"\xff")
    # The decoder makes up what a scan lacks and says nothing. But only if the scan is cut short will it read noise
    # that is put after it, or after the restart marker that would come next.
    restart = bytes([0xFF, _FIRST_RESTART + len(_RESTART.findall(data, scan.start, scan.stop)) % 8])
    if _checksum(body + _END, is_progressive) != _checksum(body + _NOISE + restart + _NOISE + _END, is_progressive):
        raise ImageError("file is cut short")
    return body + _END


def _last_scan(data: bytes, components: int, is_progressive: bool) -> range | None:
    """The data of the scan that completes the picture: after it, each component has all 64 coefficients in full."""
    finished: set[tuple[int, int]] = set()
    for marker, start, end in _segments(data):
        if marker != _START_OF_SCAN:
            continue
        first, last, precision = data[end - 3 : end] if is_progressive else (0, 63, 0)
        if precision & 15 == 0:  # the low half counts the bits that are left for later scans
            names = data[start + 3 : end - 3 : 2]
            finished.update((name, coefficient) for name in names for coefficient in range(first, last + 1))
        if len(finished) >= 64 * components:
            stop = following.start() if (following := _MARKER.search(data, end)) else len(data)
            video = _VIDEO.search(data, end, stop)  # whose first bytes could otherwise pass for the last rows
            return range(end, video.start() if video else stop)
    return None


def _checksum(data: bytes, is_progressive: bool) -> int:
    with _header(io.BytesIO(data)) as image:
        if not is_progressive:  # missing rows show at any size, but missing fine detail doesn't
            image.draft(None, (1, 1))
        return zlib.crc32(image.tobytes())
