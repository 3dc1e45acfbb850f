"""Any pixel format to 8-bit sRGB over white."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from vgg16.errors import ImageError
from vgg16.threads import import_late

_BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0
_BAND_SAMPLES = 1 << 18
_WITH_ALPHA = {"L": "LA", "RGB": "RGBA"}


def match_colour_key(image: Image.Image) -> None:
    """Pillow takes a 16-bit colour PNG's samples to 8 bits but not its transparent colour. Call before loading."""
    key = image.info.get("transparency")
    if key and image.format == "PNG" and image.tile[0].args == "RGB;16B":  # type: ignore[attr-defined]
        image.info["transparency"] = tuple(value >> 8 for value in key)


def to_8_bit(image: Image.Image) -> Image.Image:
    """The same picture in a mode that Pillow resamples rightly: L, LA, RGB, RGBA or CMYK."""
    if image.mode == "F" or image.mode.startswith("I"):
        return _from_deep_gray(image)
    if image.mode == "CMYK":
        return image
    base = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    mode = _WITH_ALPHA[base] if image.has_transparency_data else base
    return image if image.mode == mode else image.convert(mode)


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Take a result of to_8_bit through its profile, and lay it over white."""
    alpha = image.getchannel("A") if image.mode in _WITH_ALPHA.values() else None
    if alpha:
        image = image.convert(image.mode[:-1])
    if isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha) if alpha else image


def scale_to_8_bit(samples: np.ndarray, white: float | None = None) -> np.ndarray:
    """Scale samples of any depth. Where the type doesn't fix the value of white, the range does."""
    if white is None and samples.dtype.kind == "u" and samples.itemsize <= 2:
        white = np.iinfo(samples.dtype).max
    if white is None:
        white = _white_for(float(samples.min()), float(samples.max()), samples.dtype.kind == "f")
    levels, rows = np.empty(samples.shape, np.uint8), max(1, _BAND_SAMPLES // samples[0].size)
    for top in range(0, len(samples), rows):  # in bands, so that a large picture has no float copy
        scaled = np.multiply(samples[top : top + rows], 255 / white, dtype=np.float32)
        levels[top : top + rows] = np.rint(scaled.clip(0, 255, out=scaled), out=scaled)
    return levels


def _white_for(low: float, high: float, floats: bool) -> int:
    # Filters push floats a little past black and white. A peak from 1.5 to 32 is HDR light or a dark 0-255.
    ranges = ((1, 0, 1.5), (255, 32, 384), (65535, 384, 65536)) if floats else ((255, 0, 255), (65535, 0, 65535))
    for white, least, most in ranges:
        if least <= high <= most and low >= (-0.25 * high if floats else 0):
            return white
    raise ImageError(f"samples run from {low:g} to {high:g}; save them as 0-1, 0-255 or 0-65535")


def _from_deep_gray(image: Image.Image) -> Image.Image:
    samples, tags = np.asarray(image), getattr(image, "tag_v2", {})
    white = 4095 if tags.get(_BITS_PER_SAMPLE) == (12,) else None
    if image.format == "PPM" and image.mode == "I":
        white = 65535
    levels = scale_to_8_bit(samples, white)
    if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:  # Pillow inverts only up to 8 bits
        levels = 255 - levels
    if "transparency" in image.info:
        levels[samples == image.info["transparency"]] = 255
    return Image.fromarray(levels)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> Any:
    """None for a profile that changes nothing, is damaged, or is for another kind of picture."""
    ImageCms = import_late("PIL.ImageCms")

    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # the one-pixel cache is not safe across threads
        )
    except (ImageCms.PyCMSError, OSError):
        return None
    # A profile's name proves nothing, so see what it does to a spread of colours.
    grid = np.stack(np.meshgrid(*[np.arange(0, 256, 15, dtype=np.uint8)] * 3), axis=-1).reshape(1, -1, 3)
    probe = Image.fromarray(grid).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None
