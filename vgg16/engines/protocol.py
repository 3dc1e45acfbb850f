"""What the pipeline needs from an engine."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from vgg16.errors import UsageError
from vgg16.model.architecture import STRIDE

type Arrays = dict[str, np.ndarray]  # by layer name


class Engine(Protocol):
    """Pixels are (image, row, column, 3), RGB 0-255, of any size. Every method is safe across threads.

    On pictures larger than the architecture's size, fc6 to fc8 run as convolutions and give maps.
    """

    name: str
    batch_size: int  # the fastest number of images for one call

    def run(self, pixels: np.ndarray, layers: Sequence[str], threads: int) -> Arrays:
        """The outputs of the named layers."""

    def run_head(self, given: Arrays, layers: Sequence[str]) -> Arrays:
        """The outputs of layers in the head, from those of earlier ones, with a row for each image."""

    def verify(self) -> None:
        """Read through any weights that are mapped from the cache, and rebuild them if they are damaged."""

    def each_layer(self, pixels: np.ndarray, threads: int) -> Iterator[tuple[str, np.ndarray]]:
        """Compute one layer a step. An output is valid until the next step."""


def check_pixels(pixels: np.ndarray) -> None:
    if pixels.ndim != 4 or pixels.shape[3] != 3 or not len(pixels) or min(pixels.shape[1:3]) < STRIDE:
        raise UsageError(f"pixels must be (images, rows, columns, 3) and {STRIDE} or more a side, not {pixels.shape}")
