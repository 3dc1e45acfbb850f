"""Files, bytes, PIL images and arrays to upright sRGB pictures."""

import re
from contextlib import ExitStack
from math import prod

import numpy as np
from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.colour import scale_to_8_bit, to_8_bit, to_srgb
from vgg16.images.decoders import open_image
from vgg16.images.limits import check_deep_bytes, check_size, pixel_budget
from vgg16.images.picture import Picture, orientation_of, upright
from vgg16.images.sources import Source, open_source

# Quick, coarse shrinking stops at this multiple of the final size. 12 megapixels still decode at a quarter.
_OVERSAMPLING = 2.8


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
                image = open_image(open_source(source, stack))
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


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise ImageError(f"an array must be height × width, with 1, 3 or 4 channels last, not {array.shape}")
    check_size(*array.shape[1::-1])
    if array.dtype.kind == "f":
        if not 0 <= array.min() <= array.max() <= 1:
            raise ImageError(f"a float array must be within 0-1, not {array.min():g} to {array.max():g}")
        array = scale_to_8_bit(array, 1)
    elif array.dtype != np.uint8:
        raise ImageError(f"an array must be uint8 0-255 or float 0-1, not {array.dtype}")
    return Image.fromarray(array)


def _decode(image: Image.Image, short_side: int | None, ours: bool) -> Picture:
    check_size(*image.size)
    size = image.size
    if image.mode in ("F", "I"):
        check_deep_bytes(4 * prod(size))
    drafted, least = None, round(_OVERSAMPLING * (short_side or 0))
    if ours and least and image.format == "JPEG":  # HEIF would hand over its embedded thumbnail
        drafted = image.draft(None, (least, least))
    # A progressive JPEG holds all its coefficients, however small it is decoded.
    with pixel_budget.reserve(prod(size if image.info.get("progressive") else image.size)):
        image.load()
        if not drafted:
            size = image.size  # TIFF turns itself upright as it loads
        width, height = drafted[1][2:] if drafted else size
        orientation = orientation_of(image)
        pixels = to_8_bit(image)
        if least and (factor := min(pixels.size) // least) > 1:
            pixels, width, height = pixels.reduce(factor), width / factor, height / factor
        pixels = to_srgb(pixels, None if image.mode == "LAB" else image.info.get("icc_profile"))
        if not ours and pixels is image:
            pixels = image.copy()  # the caller may draw on it or close it
        elif ours and pixels is not image:
            image.close()  # frees the full-size pixels before another thread takes their share
    return upright(Picture(pixels, size, (0, 0, width, height)), orientation)
