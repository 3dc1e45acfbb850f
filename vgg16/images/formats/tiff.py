"""TIFF: Pillow reads 8 bits, tifffile reads deeper samples and newer compressions, and camera RAW is passed on."""

import io
import re
from collections.abc import Mapping
from math import prod
from typing import IO, Any

import numpy as np

from vgg16.errors import ImageError
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.jpeg_2000 import open_jpeg_2000
from vgg16.images.formats.libraries import pillow_header
from vgg16.images.formats.pillow import BITS_PER_SAMPLE, PHOTOMETRIC, WHITE_IS_ZERO, open_16_bit_colour, open_header
from vgg16.images.formats.raw import open_raw
from vgg16.images.limits import MAX_DEEP_BYTES, check_deep_bytes, check_size, deep_cost
from vgg16.images.opened import Decoded, Opened, Request
from vgg16.images.picture import ORIENTATION_TAG
from vgg16.threads import import_late, no_fork

type Tags = Mapping[int, Any]

_PLUGIN = "PIL.TiffImagePlugin.TiffImageFile"
_SUBFILE_TYPE, _COMPRESSION, _MAX_SAMPLE_VALUE, _SUB_DIRECTORIES, _DNG_VERSION = 254, 259, 281, 330, 50706
_PLANAR_CONFIGURATION, _EXTRA_SAMPLES, _SEPARATE_PLANES = 284, 338, 2
_STRIPS, _TILES = (273, 279), (324, 325)  # the tags of their starts and lengths
_GRAY_OR_RGB = (0, 1, 2)
_UNSPECIFIED, _PREMULTIPLIED = 0, 1  # kinds of extra sample
_SENSOR_PHOTOMETRICS = (32803, 34892)  # a colour filter array, and linear RAW
_CAMERA_COMPRESSIONS = (32767, 32770, 34713, 65535)  # Sony's, Samsung's, Nikon's and Pentax's
_JPEG_2000, _WEBP = 34712, 50001
# First none, LZW, JPEG, Deflate twice, PackBits, LZMA and Zstandard. tifffile would try dozens of other decoders.
_DEEP_COMPRESSIONS = (1, 5, 7, 8, 32946, 32773, 34925, 50000, _JPEG_2000, _WEBP)


def open_tiff(stream: IO[bytes], request: Request) -> Opened:
    tags = _directory(stream)
    others = _sub_directories(stream, tags)
    if _is_camera_raw(tags, others):
        if _DNG_VERSION in tags:  # the makers' own formats don't always give true lengths
            _require_whole(stream, [tags, *others])
        return open_raw(stream, request)
    if _needs_tifffile(tags):
        _require_whole(stream, [tags])
        return _open_deep(stream, request)
    try:
        return open_header(pillow_header(_PLUGIN, stream), request)
    except SyntaxError as error:
        if "unknown pixel mode" not in str(error):
            raise
    return _open_deep(stream, request)


def _directory(stream: IO[bytes], offset: int | None = None) -> Tags:
    """The tags at `offset`, or the first ones. Unlike opening the image, this works where they describe no picture."""
    stream.seek(0)
    header = stream.read(16)
    tags = import_late("PIL.TiffImagePlugin").ImageFileDirectory_v2(header if b"+" in header[2:4] else header[:8])
    stream.seek(offset or tags.next)
    tags.load(stream)
    return tags


def _sub_directories(stream: IO[bytes], first: Tags) -> list[Tags]:
    try:
        return [_directory(stream, offset) for offset in _numbers(first, _SUB_DIRECTORIES)[:8]]
    except Exception:  # an ordinary picture doesn't need them
        return []


def _numbers(tags: Tags, tag: int) -> tuple[int, ...]:
    value = tags.get(tag, ())
    return value if isinstance(value, tuple) else (value,)


def _is_camera_raw(first: Tags, others: list[Tags]) -> bool:
    if others and first.get(_SUBFILE_TYPE) == 1:  # the first picture is only a thumbnail of one of the others
        return True
    return any(
        tags.get(PHOTOMETRIC) in _SENSOR_PHOTOMETRICS or tags.get(_COMPRESSION) in _CAMERA_COMPRESSIONS
        for tags in (first, *others)
    )


def _needs_tifffile(tags: Tags) -> bool:
    """Pillow shortens deep samples, and fails on a plane that is not alpha, such as an aerial photo's infrared."""
    compression = tags.get(_COMPRESSION, 1)
    if compression == _WEBP or compression not in import_late("PIL.TiffImagePlugin").COMPRESSION_INFO:
        return True  # it knows WebP's number, but is built without that decoder
    is_deep = max(_numbers(tags, BITS_PER_SAMPLE), default=1) > 8
    is_planar = tags.get(_PLANAR_CONFIGURATION) == _SEPARATE_PLANES
    has_spare_plane = is_planar and _numbers(tags, _EXTRA_SAMPLES) == (_UNSPECIFIED,)
    return (is_deep or has_spare_plane) and tags.get(PHOTOMETRIC) in _GRAY_OR_RGB


def _require_whole(stream: IO[bytes], directories: list[Tags]) -> None:
    """Not every decoder notices that its last strips or tiles are missing."""
    file_size = stream.seek(0, io.SEEK_END)
    for tags in directories:
        for starts, lengths in _STRIPS, _TILES:
            pieces = zip(_numbers(tags, starts), _numbers(tags, lengths), strict=False)
            if any(start + length > file_size for start, length in pieces):
                raise ImageError("file is cut short")


def _open_deep(stream: IO[bytes], request: Request) -> Opened:
    stream.seek(0)
    tiff = import_late("tifffile").TiffFile(stream)  # it holds nothing to close but the caller's stream
    page = tiff.pages.first
    size = page.imagewidth, page.imagelength
    check_size(*size)
    if page.photometric not in _GRAY_OR_RGB or page.samplesperpixel > 4 or page.imagedepth > 1:
        raise ImageError("TIFF holds neither gray nor RGB samples")
    if page.compression not in _DEEP_COMPRESSIONS:
        raise ImageError(f"TIFF compression {getattr(page.compression, 'name', page.compression)} is not supported")
    if page.is_tiled:  # a tile may be larger than its picture
        check_deep_bytes(prod(page.chunks) * page.dtype.itemsize)

    def decode() -> Decoded:
        if page.compression in (_JPEG_2000, _WEBP):
            _check_pieces(page, stream, request)
        return from_samples(_samples(page), request.bit_depth)

    if page.nbytes > MAX_DEEP_BYTES and page.dtype == np.uint16 and page.samplesperpixel >= 3:
        return open_16_bit_colour(pillow_header(_PLUGIN, stream), request, page.nbytes, decode)
    piece = prod(page.chunks) if page.compression == _JPEG_2000 else 0  # OpenJPEG holds four bytes a sample
    return Opened(size, deep_cost(page.nbytes) + piece, decode)


def _check_pieces(page: Any, stream: IO[bytes], request: Request) -> None:
    """Each strip or tile is a whole picture file, and its decoder believes that file's own size."""
    for start, length in zip(page.dataoffsets, page.databytecounts, strict=True):
        if not (start and length):  # a sparse file leaves out its empty tiles
            continue
        stream.seek(start)
        piece = io.BytesIO(stream.read(length))
        is_webp = page.compression == _WEBP
        opened = (
            pillow_header("PIL.WebPImagePlugin.WebPImageFile", piece) if is_webp else open_jpeg_2000(piece, request)
        )
        if prod(opened.size) > prod(page.chunks):
            raise ImageError("file is damaged (a strip or tile is larger than its header says)")


def _samples(page: Any) -> Samples:
    with no_fork:
        _ = page.decode  # imports the page's codecs
    array = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        array = np.moveaxis(array, 0, -1)
    if page.samplesperpixel in (2, 4) and page.extrasamples[-1:] == (_UNSPECIFIED,):  # such as infrared: not alpha
        array = array[..., :-1]
    return Samples(
        array,
        page.iccprofile,
        page.tags.valueof(ORIENTATION_TAG),
        bits=page.bitspersample,
        noted_bits=_noted_bits(page),
        is_inverted=page.photometric == WHITE_IS_ZERO,
        is_premultiplied=page.extrasamples[-1:] == (_PREMULTIPLIED,),
    )


def _noted_bits(page: Any) -> int | None:
    # Microscopes write OME's SignificantBits. Converters fill it with 16 when they don't know.
    if noted := re.search(r'\bSignificantBits="([89]|1[0-5])"', page.description):
        return int(noted[1])
    # Some programs put the brightest sample in MaxSampleValue, so only a depth's own limit counts.
    most = np.max(page.tags.valueof(_MAX_SAMPLE_VALUE, 0))
    return next((bits for bits in range(8, 17) if most == 2**bits - 1), None)
