"""Pictures that Pillow decodes: the caller's own, and most files."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import IO

import numpy as np
from PIL import Image

from vgg16.images.colour_codes import ColourCodes, from_gamma, from_numbers
from vgg16.images.depth import Samples, from_samples
from vgg16.images.formats.libraries import pillow_header
from vgg16.images.limits import check_deep_bytes
from vgg16.images.opened import Colour, Decoded, Opened, Request
from vgg16.images.picture import orientation_of

BITS_PER_SAMPLE, PHOTOMETRIC, WHITE_IS_ZERO = 258, 262, 0  # in TIFF
_WITH_ALPHA = {"L": "LA", "RGB": "RGBA"}


def open_webp(stream: IO[bytes], request: Request) -> Opened:
    return open_header(pillow_header("PIL.WebPImagePlugin.WebPImageFile", stream), request)


def open_bmp(stream: IO[bytes], request: Request) -> Opened:
    return open_header(pillow_header("PIL.BmpImagePlugin.BmpImageFile", stream), request)


def open_gif(stream: IO[bytes], request: Request) -> Opened:
    return open_header(pillow_header("PIL.GifImagePlugin.GifImageFile", stream), request)


def open_header(image: Image.Image, request: Request, colour: Colour = None, noted_bits: int | None = None) -> Opened:
    """Like `open_image`, for an image that is ours to close."""
    opened = open_image(image, request, colour, noted_bits)

    def decode() -> Decoded:
        decoded = opened.decode()
        if decoded.image is not image:
            image.close()  # frees its pixels before another thread takes their share
        return decoded

    return opened._replace(decode=decode)


def open_image(image: Image.Image, request: Request, colour: Colour = None, noted_bits: int | None = None) -> Opened:
    """`colour` and `noted_bits` are for what the file says and Pillow doesn't pass on."""
    if image.mode in ("F", "I"):
        check_deep_bytes(4 * prod(image.size))

    def decode() -> Decoded:
        image.load()
        meaning, orientation = colour or colour_of(image), orientation_of(image)
        if image.mode == "F" or image.mode.startswith("I"):
            return _from_deep_gray(image, Samples(np.asarray(image), meaning, orientation, None, noted_bits), request)
        return Decoded(_in_a_plain_mode(image), meaning, orientation)

    return Opened(image.size, prod(image.size), decode)


def open_16_bit_colour(
    image: Image.Image, request: Request, deep_bytes: int, decode_deep: Callable[[], Decoded], colour: Colour = None
) -> Opened:
    """Pillow keeps each sample's high byte, which is quick and small. `decode_deep` is for when that won't do."""
    colour = colour or colour_of(image)
    has_own_gamma = isinstance(colour, ColourCodes) and isinstance(colour.curve, float)
    high_bytes = open_image(image, request, colour)  # closing it would close the stream too

    def decode() -> Decoded:
        if request.bit_depth in (None, 16) and not has_own_gamma:
            decoded = high_bytes.decode()
            if request.bit_depth or _is_past_14_bits(decoded.image):
                return decoded
        check_deep_bytes(deep_bytes)
        return decode_deep()

    return Opened(image.size, high_bytes.cost + deep_bytes // 2, decode)


def _is_past_14_bits(high_bytes: Image.Image) -> bool:
    some = high_bytes.resize((256, 256), Image.Resampling.NEAREST)
    return np.asarray(some)[..., :3].max() >= 64


def colour_of(image: Image.Image) -> Colour:
    """What Pillow or pillow-heif has found out about a picture's colour."""
    info = image.info
    if image.mode == "LAB":  # converting it gives sRGB
        return None
    if info.get("icc_profile"):
        return info["icc_profile"]
    if codes := info.get("nclx_profile"):
        return from_numbers(codes["color_primaries"], codes["transfer_characteristics"])
    if "srgb" in info:
        return None
    return from_gamma(info.get("gamma"), info.get("chromaticity"))


def _in_a_plain_mode(image: Image.Image) -> Image.Image:
    """The same picture in a mode that Pillow resamples rightly."""
    if image.mode == "CMYK":
        return image
    base = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    mode = _WITH_ALPHA[base] if image.has_transparency_data else base
    return image if image.mode == mode else image.convert(mode)


def _from_deep_gray(image: Image.Image, samples: Samples, request: Request) -> Decoded:
    tags = getattr(image, "tag_v2", {})
    samples = replace(
        samples,
        bits=tags.get(BITS_PER_SAMPLE, [None])[0],
        is_inverted=tags.get(PHOTOMETRIC) == WHITE_IS_ZERO,  # Pillow inverts only up to 8 bits
    )
    if "transparency" not in image.info:
        return from_samples(samples, request.bit_depth)
    is_clear = samples.array == image.info["transparency"]
    # The clear value may lie far above the measured ones, and must not set the depth.
    decoded = from_samples(replace(samples, array=np.where(is_clear, 0, samples.array)), request.bit_depth)
    decoded.image.paste(255, mask=Image.fromarray(is_clear))
    return decoded
