"""Recognising a file by its first bytes, and opening it with that one decoder."""

import re
from typing import IO

import numpy as np
from PIL import Image

from vgg16.errors import ImageError
from vgg16.images.colour import match_colour_key, scale_to_8_bit
from vgg16.images.limits import check_deep_bytes, check_size, pixel_budget
from vgg16.images.picture import ORIENTATION_TAG
from vgg16.threads import import_late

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


def decoder_for(head: bytes) -> tuple[str, str] | None:
    return next(((module, name) for magic, module, name in _DECODERS if re.match(magic, head, re.S)), None)


def open_image(stream: IO[bytes]) -> Image.Image:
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
        check_size(page.imagewidth, page.imagelength)
        if page.photometric not in (1, 2) or page.samplesperpixel > 4 or page.imagedepth > 1:
            raise ImageError("TIFF holds neither gray nor RGB samples")
        check_deep_bytes(page.nbytes)
        with pixel_budget.reserve(page.nbytes // 2):
            samples = page.asarray()
            if page.axes.startswith("S"):
                samples = np.moveaxis(samples, 0, -1)
            image = Image.fromarray(scale_to_8_bit(samples))
        image.info["icc_profile"] = page.iccprofile
        image.getexif()[ORIENTATION_TAG] = page.tags.valueof(ORIENTATION_TAG, 1)
    return image
