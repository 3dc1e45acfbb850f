"""Files, bytes, PIL images and arrays to upright sRGB pictures."""

import io
import os
import re
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod
from typing import IO

import numpy as np
from PIL import Image

from vgg16.errors import ImageError, UsageError
from vgg16.images.colour import match_colour_key, scale_to_8_bit, to_8_bit, to_srgb
from vgg16.threads import import_late


@dataclass(frozen=True)
class NamedSource:
    """An image whose path is not a local file's: `fetch` gives its bytes or a local path, or raises OSError."""

    path: str
    fetch: Callable[[], bytes | str]


Box = tuple[float, float, float, float]

MAX_PIXELS = 260_000_000
MAX_DEEP_BYTES = 2 * MAX_PIXELS  # of samples deeper than 8 bits, which are held beside their 8-bit copy
MAX_STREAM_BYTES = 1 << 30
# Quick, coarse shrinking stops at this multiple of the final size. 12 megapixels still decode at a quarter.
_OVERSAMPLING = 2.8

# The only decoders that ever see a file: its first bytes, the module and the class.
_DECODERS = (
    (rb"\xff\xd8\xff", "PIL.JpegImagePlugin", "JpegImageFile"),
    (rb"\x89PNG\r\n\x1a\n", "PIL.PngImagePlugin", "PngImageFile"),
    (rb"RIFF....WEBP", "PIL.WebPImagePlugin", "WebPImageFile"),
    (rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])", "PIL.AvifImagePlugin", "AvifImageFile"),
    (rb"....ftyp(he[iv][cxms]|m[is]f1)", "pillow_heif", "HeifImageFile"),
    (rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin", "TiffImageFile"),
    (rb"BM.{12}[\x0c-\x7c]\0\0\0", "PIL.BmpImagePlugin", "BmpImageFile"),
    (rb"GIF8[79]a", "PIL.GifImagePlugin", "GifImageFile"),
    (rb"P[1-6f]\s+[\d#]", "PIL.PpmImagePlugin", "PpmImageFile"),
)
HEAD_BYTES = 48

# EXIF orientation: (mirror left-right, mirror top-bottom, then swap the axes).
_ORIENTATION_TAG = 0x0112
_UPRIGHT = {
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}


@dataclass(frozen=True)
class Picture:
    """An upright sRGB picture, perhaps held at less than its full size."""

    image: Image.Image
    size: tuple[int, int]  # the full width and height
    box: Box  # the part of `image` that the picture covers; shrinking leaves part pixels at two edges

    def resample(self, size: tuple[int, int], part: Box = (0, 0, 1, 1)) -> Image.Image:
        """A part of the picture, given in fractions of its sides, at `size`."""
        left, top, right, bottom = self.box
        xs = (min(left + (right - left) * x, right) for x in part[::2])
        ys = (min(top + (bottom - top) * y, bottom) for y in part[1::2])
        box = (next(xs), next(ys), next(xs), next(ys))
        return self.image.resize(size, Image.Resampling.BILINEAR, box)

    def fitted(self, side: int) -> Image.Image:
        """The whole picture with its long side at `side`."""
        width, height = (max(1, round(length * side / max(self.size))) for length in self.size)
        return self.resample((width, height))


Source = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray | NamedSource | Picture


def decoder_for(head: bytes) -> tuple[str, str] | None:
    return next(((module, name) for magic, module, name in _DECODERS if re.match(magic, head, re.S)), None)


def path_of(source: object) -> str | None:
    if isinstance(source, NamedSource):
        return source.path
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else None


def file_of(source: object) -> str | None:
    """The local file that a path, an open file or a PIL image stands for, if any."""
    name = (
        source if isinstance(source, str | os.PathLike) else getattr(source, "filename", getattr(source, "name", None))
    )
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else None


def require_several(sources: object) -> None:
    """A path or bytes can be iterated too, and would give an error for each character."""
    if isinstance(sources, str | bytes | os.PathLike):
        raise UsageError("expected a list or other iterable of images, not a single one")


def load_picture(source: Source, short_side: int | None = None) -> Picture:
    """Decode `source`. A large one is shrunk as far as still suits a final short side of `short_side`."""
    if isinstance(source, Picture):
        return source
    try:
        with ExitStack() as stack:
            if isinstance(source, np.ndarray):
                image = _from_array(source)
            elif isinstance(source, Image.Image):
                image = source
            else:
                image = _open(_stream(source, stack))
            return _decode(image, short_side, ours=image is not source)
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError("more pixels than the limit in PIL.Image.MAX_IMAGE_PIXELS") from error
    except Exception as error:  # decoders raise nearly anything on damaged data
        if isinstance(error, MemoryError) or re.search("out of memory|memory alloc|bad_alloc", str(error), re.I):
            raise ImageError("there is not enough memory to decode it") from error
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(error.strerror.lower()) from error
        if re.search("truncat|end of file|not enough|unexpected eof", str(error), re.I):
            raise ImageError("file is cut short") from error
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise ImageError(f"file is damaged or cut short ({cause})") from error


def read_stream(stream: IO[bytes]) -> bytes:
    data = io.BytesIO()
    try:
        while data.tell() <= MAX_STREAM_BYTES and (chunk := stream.read(1 << 20)):
            data.write(chunk)
    except (OSError, ValueError, TypeError) as error:
        raise ImageError(f"can't read bytes from the file object ({error})") from error
    if data.tell() > MAX_STREAM_BYTES:
        raise ImageError(f"stream is longer than the limit of {MAX_STREAM_BYTES >> 30} GiB")
    return data.getvalue()


def _stream(source: object, stack: ExitStack) -> IO[bytes]:
    if isinstance(source, NamedSource):
        try:
            source = source.fetch()
        except OSError as error:
            raise ImageError(
                "no such file or directory" if isinstance(error, FileNotFoundError) else f"can't fetch it ({error})"
            ) from error
    if isinstance(source, str | os.PathLike):
        mode = os.stat(source).st_mode
        if stat.S_ISDIR(mode):
            os.scandir(os.fspath(source)).close()  # a folder that can't be listed says why
        if not stat.S_ISREG(mode):  # opening a named pipe would wait for ever
            raise ImageError("is a folder" if stat.S_ISDIR(mode) else "not a regular file")
        return stack.enter_context(open(source, "rb"))
    if hasattr(source, "read"):
        source = read_stream(source)  # type: ignore[arg-type]
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    raise ImageError(f"expected a path, bytes, a file object, a PIL image or an array, not {type(source).__name__}")


def _open(stream: IO[bytes]) -> Image.Image:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if not (decoder := decoder_for(head)):
        raise ImageError("not an image in a supported format" if head else "file is empty")
    module, name = decoder
    # Not Image.open: it would try every registered plugin, and its pixel limit is a process-wide setting.
    try:
        image = getattr(import_late(module), name)(stream)
    except SyntaxError as error:
        if "unknown pixel mode" not in str(error):
            raise
        return _from_deep_tiff(stream)
    match_colour_key(image)
    return image


def _from_deep_tiff(stream: IO[bytes]) -> Image.Image:
    """Float colour and float64 TIFF files, which Pillow has no mode for."""
    tifffile = import_late("tifffile")

    stream.seek(0)
    with tifffile.TiffFile(stream) as tiff:
        page = tiff.pages.first
        _check_size(page.imagewidth, page.imagelength)
        if page.photometric not in (1, 2) or page.samplesperpixel > 4 or page.imagedepth > 1:
            raise ImageError("TIFF holds neither gray nor RGB samples")
        _check_deep_bytes(page.nbytes)
        with _memory.reserve(page.nbytes // 2):
            samples = page.asarray()
            if page.axes.startswith("S"):
                samples = np.moveaxis(samples, 0, -1)
            image = Image.fromarray(scale_to_8_bit(samples))
        image.info["icc_profile"] = page.iccprofile
        image.getexif()[_ORIENTATION_TAG] = page.tags.valueof(_ORIENTATION_TAG, 1)
    return image


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise ImageError(f"an array must be height × width, with 1, 3 or 4 channels last, not {array.shape}")
    _check_size(*array.shape[1::-1])
    if array.dtype.kind == "f":
        if not 0 <= array.min() <= array.max() <= 1:
            raise ImageError(f"a float array must be within 0-1, not {array.min():g} to {array.max():g}")
        array = scale_to_8_bit(array, 1)
    elif array.dtype != np.uint8:
        raise ImageError(f"an array must be uint8 0-255 or float 0-1, not {array.dtype}")
    return Image.fromarray(array)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ImageError(f"{width:,} × {height:,} pixels is outside the limit of {MAX_PIXELS // 10**6} megapixels")


def _check_deep_bytes(size: int) -> None:
    if size > MAX_DEEP_BYTES:
        raise ImageError(
            f"its {size / 10**6:,.0f} MB of deep samples are past the limit of {MAX_DEEP_BYTES // 10**6} MB"
        )


def _decode(image: Image.Image, short_side: int | None, ours: bool) -> Picture:
    _check_size(*image.size)
    size = image.size
    if image.mode in ("F", "I"):
        _check_deep_bytes(4 * prod(size))
    drafted, least = None, round(_OVERSAMPLING * (short_side or 0))
    if ours and least and image.format == "JPEG":  # HEIF would hand over its embedded thumbnail
        drafted = image.draft(None, (least, least))
    # A progressive JPEG holds all its coefficients, however small it is decoded.
    with _memory.reserve(prod(size if image.info.get("progressive") else image.size)):
        image.load()
        if not drafted:
            size = image.size  # TIFF turns itself upright as it loads
        width, height = drafted[1][2:] if drafted else size
        orientation = _orientation(image)
        pixels = to_8_bit(image)
        if least and (factor := min(pixels.size) // least) > 1:
            pixels, width, height = pixels.reduce(factor), width / factor, height / factor
        pixels = to_srgb(pixels, None if image.mode == "LAB" else image.info.get("icc_profile"))
        if not ours and pixels is image:
            pixels = image.copy()  # the caller may draw on it or close it
        elif ours and pixels is not image:
            image.close()  # frees the full-size pixels before another thread takes their share
    return _upright(Picture(pixels, size, (0, 0, width, height)), orientation)


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(_ORIENTATION_TAG)
    except Exception:  # a damaged EXIF block is no reason to lose the photo
        return None


def _upright(picture: Picture, orientation: object) -> Picture:
    if not isinstance(orientation, int) or orientation not in _UPRIGHT:
        return picture
    mirror, flip, swap = _UPRIGHT[orientation]
    image, size, (left, top, right, bottom) = picture.image, picture.size, picture.box
    if mirror:
        image, left, right = (image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), image.width - right, image.width)
    if flip:
        image, top, bottom = (image.transpose(Image.Transpose.FLIP_TOP_BOTTOM), image.height - bottom, image.height)
    if swap:
        return Picture(image.transpose(Image.Transpose.TRANSPOSE), size[::-1], (top, left, bottom, right))
    return Picture(image, size, (left, top, right, bottom))


class _PixelBudget:
    """Lets threads decode together only while their pixels add up to little. A larger picture runs alone."""

    LIMIT = 100_000_000

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed, self._used = threading.Condition(), 0

    @contextmanager
    def reserve(self, pixels: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._used or self._used + pixels <= self.LIMIT)
            self._used += pixels
        try:
            yield
        finally:
            with self._changed:
                self._used -= pixels
                self._changed.notify_all()


_memory = _PixelBudget()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_memory.reset)  # the threads that held shares don't follow a fork
