"""Pillow's bilinear resize, to the last bit, in a kernel that computes only the window that is kept."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from vgg16.kernels import host, jit
from vgg16.kernels.signature import Signature
from vgg16.kernels.targets import Target

type Box = tuple[float, float, float, float]
type Window = tuple[int, int, int, int]  # left, top, right, bottom

WEIGHT_BITS = 22  # of Pillow's fixed-point weights
STRIP = 32  # bytes of a row that are resized downwards together
_MOST_PIXELS = 8_000_000  # the kernel reads a copy, which the pixel budget doesn't count


@dataclass(frozen=True)
class Resize:
    """What the compiled resize is specialised for. Each output is a weighted sum of `taps` inputs along one side."""

    target: Target
    writer = "vgg16.images.resizing_kernel.resize"
    signature = Signature(
        arrays={
            "source": np.uint8,  # RGBX
            "halfway": np.uint8,  # RGB: the source's rows, resized across
            "result": np.uint8,  # RGB
            "column_places": np.int32,  # by output, then by tap
            "column_weights": np.int32,
            "row_places": np.int32,
            "row_weights": np.int32,
        },
        # `stride` is the bytes in a row of `halfway` and of `result`: whole strips, with at least one to spare.
        integers=("source_columns", "first_row", "end_row", "columns", "rows", "column_taps", "row_taps", "stride"),
    )


def resized(image: Image.Image, size: tuple[int, int], box: Box, window: Window) -> np.ndarray:
    """The pixels of `image.resize(size, BILINEAR, box).crop(window)`, where the window lies within `size`."""
    left, top, right, bottom = window
    fewer_columns, fewer_rows = image.width - size[0], image.height - size[1]
    is_across_first = fewer_rows <= max(0, 2 * fewer_columns)  # or else Pillow goes down first, which rounds otherwise
    suits_kernel = image.mode == "RGB" and is_across_first and image.width * image.height <= _MOST_PIXELS
    if not (suits_kernel and (kernel := jit.kernel_if_possible(Resize(host.best_target())))):
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR, box))[top:bottom, left:right]
    column_places, column_weights = _taps(image.width, box[0], box[2], size[0], left, right)
    row_places, row_weights = _taps(image.height, box[1], box[3], size[1], top, bottom)
    first_row, end_row = int(row_places[0, 0]), int(row_places[-1, -1]) + 1
    (columns, column_taps), (rows, row_taps) = column_places.shape, row_places.shape
    stride = (3 * columns // STRIP + 1) * STRIP
    result = np.empty((rows, stride), np.uint8)
    kernel(
        source=np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8),
        halfway=np.empty((end_row - first_row, stride), np.uint8),
        result=result,
        column_places=column_places,
        column_weights=column_weights,
        row_places=row_places,
        row_weights=row_weights,
        source_columns=image.width,
        first_row=first_row,
        end_row=end_row,
        columns=columns,
        rows=rows,
        column_taps=column_taps,
        row_taps=row_taps,
        stride=stride,
    )
    return result[:, : 3 * columns].reshape(rows, columns, 3)


@lru_cache(maxsize=256)
def _taps(length: int, start: float, stop: float, count: int, first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and weights of outputs `first` to `end`, when `start` to `stop` of `length` pixels become `count`.

    The places never fall, and all lie within `length`. Each step rounds as Pillow's does, which has the box in float32.
    """
    step = float(np.float32(stop) - np.float32(start)) / count
    reach = max(step, 1)
    centres = float(np.float32(start)) + (np.arange(first, end)[:, None] + 0.5) * step
    lowest = np.maximum((centres - reach + 0.5).astype(np.int32), 0)
    ends = np.minimum((centres + reach + 0.5).astype(np.int32), length)
    places = lowest + np.arange(max(1, (ends - lowest).max()), dtype=np.int32)
    weights = np.maximum(1 - np.abs((places - centres + 0.5) * (1 / reach)), 0) * (places < ends)
    totals = np.cumsum(weights, axis=1)[:, -1:]  # `sum` would add in another order
    np.divide(weights, totals, out=weights, where=totals > 0)
    return np.minimum(places, length - 1), (weights * 2**WEIGHT_BITS + 0.5).astype(np.int32)
