"""An 8-bit picture, through its ICC profile or colour codes, to sRGB over white."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from vgg16.images.colour_codes import ColourCodes, codes_to_srgb
from vgg16.images.opened import Colour
from vgg16.threads import import_late


def to_srgb(image: Image.Image, colour: Colour) -> Image.Image:
    """Convert a picture in mode L, LA, RGB, RGBX, RGBA or CMYK, and lay it over white."""
    alpha = image.getchannel("A") if image.mode in ("LA", "RGBA") else None
    if alpha or image.mode == "RGBX":
        image = image.convert(image.mode[:-1])
    if isinstance(colour, bytes) and (transform := _transform(colour, image.mode)):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if isinstance(colour, ColourCodes) and not colour.is_srgb:
        image = codes_to_srgb(image, colour)
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha) if alpha else image


@lru_cache(maxsize=64)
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
    except ImageCms.PyCMSError, OSError:
        return None
    # A profile's name proves nothing, so see what it does to a spread of colours.
    grid = np.stack(np.meshgrid(*[np.arange(0, 256, 15, dtype=np.uint8)] * 3), axis=-1).reshape(1, -1, 3)
    probe = Image.fromarray(grid).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None
