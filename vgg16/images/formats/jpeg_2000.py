"""JPEG 2000, as a .jp2 file or a bare codestream."""

from contextlib import suppress
from math import ceil, prod
from typing import IO

from vgg16.errors import ImageError
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.boxes import box, boxes
from vgg16.images.formats.libraries import pillow_header, run_codec
from vgg16.images.formats.pillow import open_header
from vgg16.images.limits import check_deep_bytes, check_size
from vgg16.images.opened import Decoded, Opened, Request
from vgg16.images.picture import orientation_in
from vgg16.threads import usable_cores

_PLUGIN = "PIL.Jpeg2KImagePlugin.Jpeg2KImageFile"
_CODESTREAM = b"\xff\x4f\xff\x51"
_EXIF_UUID = b"JpgTiffExif->JP2"
_BOX_BYTES = 1 << 16
_MOST_HALVINGS = 5  # what encoders allow for by default
_MOST_THREADS = 8  # for a full-size decode, which takes seconds


def open_jpeg_2000(stream: IO[bytes], request: Request) -> Opened:
    header = pillow_header(_PLUGIN, stream)
    size = header.size
    check_size(*size)
    stream.seek(0)
    start, profile, orientation = stream.read(64), None, None
    if not start.startswith(_CODESTREAM):
        start, profile, orientation = box(stream, b"jp2c", 64), _profile(stream), _orientation(stream)
    if len(start) < 43:
        raise ImageError("file is cut short")
    right, bottom, left, top = (int.from_bytes(start[place : place + 4]) for place in (8, 12, 16, 20))
    channels, bits = int.from_bytes(start[40:42]), (start[42] & 0x7F) + 1
    if (right - left, bottom - top) != size or channels > 4:  # the decoder believes the codestream
        raise ImageError("file is damaged (its two headers disagree)")
    if bits > 8:
        check_deep_bytes(ceil(bits / 16) * 2 * channels * prod(size))
        if header.mode == "CMYK":
            raise ImageError("CMYK JPEG 2000 of more than 8 bits is not supported")
    # Pillow turns the whites of deep colour black, and its smaller sizes overshoot the peak that shows a 16-bit
    # file's true depth.
    is_signed = start[42] >= 0x80
    suits_pillow = bits <= 8 or (channels == 1 and bits < 16 and not is_signed)

    def decode() -> Decoded:
        if suits_pillow:
            decoded = _decode_shrunk(stream, size, request._replace(bit_depth=16))  # it scales deep gray to 16 bits
            return decoded._replace(colour=profile, orientation=orientation)
        array = run_codec("jpeg2k_decode", stream, numthreads=min(usable_cores(), _MOST_THREADS))
        return from_samples(Samples(array, profile, orientation, bits), request.bit_depth)

    return Opened(size, (channels + 1) * prod(size), decode)  # OpenJPEG holds four bytes a sample


def _decode_shrunk(stream: IO[bytes], size: tuple[int, int], request: Request) -> Decoded:
    """The file holds the picture at several sizes, and a smaller one is far quicker to decode."""
    image = pillow_header(_PLUGIN, stream)
    if image.mode not in ("P", "PA") and (halvings := _halvings(size, request.least_side)):
        image.reduce = halvings  # type: ignore[method-assign, assignment]
        with suppress(OSError):  # this file may hold fewer sizes
            image.load()
            image.reduce = 0  # type: ignore[method-assign, assignment]
            return open_header(image, request).decode()._replace(full_size=size, shrunk_by=2**halvings)
        image = pillow_header(_PLUGIN, stream)
    return open_header(image, request).decode()


def _halvings(size: tuple[int, int], least_side: int) -> int:
    for halvings in range(_MOST_HALVINGS, 0, -1):
        factor = 2**halvings
        # OpenJPEG rounds a side up and Pillow rounds it to the nearest, and decoding fails unless they agree.
        sides_agree = all(ceil(side / factor) == (side + factor // 2) // factor for side in size)
        if 0 < least_side <= min(size) // factor and sides_agree:
            return halvings
    return 0


def _profile(stream: IO[bytes]) -> bytes | None:
    colour = box(box(stream, b"jp2h"), b"colr")
    return colour[3:] if colour[:1] in (b"\2", b"\3") else None  # the other methods give a number


def _orientation(stream: IO[bytes]) -> object:
    for kind, contents in boxes(stream, _BOX_BYTES):
        if kind == b"uuid" and contents.startswith(_EXIF_UUID):
            return orientation_in({"exif": contents.removeprefix(_EXIF_UUID)})
    return None
