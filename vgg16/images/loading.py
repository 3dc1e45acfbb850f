"""Files, bytes, PIL images and arrays to upright sRGB pictures."""

import re
from contextlib import ExitStack

import numpy as np
from PIL import Image

from vgg16.errors import ImageError, MissingPackageError
from vgg16.images.colour import to_srgb
from vgg16.images.decoders import open_file
from vgg16.images.formats.arrays import open_array
from vgg16.images.formats.pillow import open_image
from vgg16.images.limits import check_size, pixel_budget
from vgg16.images.opened import Opened, Request
from vgg16.images.picture import Picture, upright
from vgg16.images.sources import Source, open_source

# Quick, coarse shrinking stops at this multiple of the final size. 12 megapixels still decode at a quarter.
_OVERSAMPLING = 2.8


def load_picture(source: Source, short_side: int | None = None, bit_depth: int | None = None) -> Picture:
    """Decode `source`. A large one is shrunk as far as still suits a final short side of `short_side`.

    `bit_depth` says how many bits of 16-bit samples are in use. Without it, each file is judged alone.
    """
    if isinstance(source, Picture):
        return source
    request = Request(short_side or 0, round(_OVERSAMPLING * (short_side or 0)), bit_depth)
    try:
        with ExitStack() as stack:
            if isinstance(source, np.ndarray):
                opened = open_array(source, request)
            elif isinstance(source, Image.Image):
                opened = open_image(source, request)
            else:
                opened = open_file(open_source(source, stack), request)
            return _decode(opened, request, source)
    except ImageError:
        raise
    except ModuleNotFoundError as error:
        raise ImageError(str(MissingPackageError.from_failure(error))) from error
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


def _decode(opened: Opened, request: Request, source: Source) -> Picture:
    check_size(*opened.size)
    with pixel_budget.reserve(opened.cost):
        decoded = opened.decode()
        pixels, size = decoded.image, decoded.full_size or decoded.image.size
        width, height = (length / decoded.shrunk_by for length in size)
        if request.least_side and (factor := min(pixels.size) // request.least_side) > 1:
            pixels, width, height = pixels.reduce(factor), width / factor, height / factor
        pixels = to_srgb(pixels, decoded.colour)
        if pixels is source:
            pixels = pixels.copy()  # the caller may draw on it or close it
        elif decoded.image is not pixels and decoded.image is not source:
            decoded.image.close()  # frees the full-size pixels before another thread takes their share
    return upright(Picture(pixels, size, (0, 0, width, height)), decoded.orientation)
