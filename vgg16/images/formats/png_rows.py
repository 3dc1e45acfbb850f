"""The rows of a PNG in 8-bit colour. Most of Pillow's time goes in undoing their filters a byte at a time."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from vgg16.kernels import host, jit
from vgg16.kernels.signature import Signature
from vgg16.kernels.targets import Target

FILTERS = 5


@dataclass(frozen=True)
class Unfilter:
    """What the compiled kernel is specialised for."""

    target: Target
    writer = "vgg16.images.formats.png_kernel.unfilter"
    signature = Signature(
        arrays={
            "source": np.uint8,  # each row is its filter's number and its pixels; a spare byte follows the last
            "result": np.uint8,  # four bytes a pixel, below a row of zeros
        },
        integers=("rows", "columns", "channels"),
    )


def unfiltered(inflated: np.ndarray, mode: str, size: tuple[int, int]) -> Image.Image | None:
    """The picture in RGBX or RGBA, from its rows and a spare byte. None if they are damaged, or there is no kernel."""
    (columns, rows), channels = size, len(mode)
    filters = inflated[: -1 : 1 + columns * channels]
    if len(inflated) != inflated_length(mode, size) + 1 or filters.max() >= FILTERS:
        return None
    if not (kernel := jit.kernel_if_possible(Unfilter(host.best_target()))):
        return None
    result = np.zeros((1 + rows, columns, 4), np.uint8)
    kernel(source=inflated, result=result, rows=rows, columns=columns, channels=channels)
    padded = mode.ljust(4, "X")
    return Image.frombuffer(padded, size, result[1:], "raw", padded, 0, 1)


def inflated_length(mode: str, size: tuple[int, int]) -> int:
    return (1 + size[0] * len(mode)) * size[1]
