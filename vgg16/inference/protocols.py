"""Test protocols (arXiv 1409.1556, section 3.2): which views of a picture the network sees."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from vgg16.errors import ImageError, UsageError, require_choice, require_within
from vgg16.images.crops import CROPS, Sides, crop, scaled_size, square_at, usual_scale, windows
from vgg16.images.picture import Picture
from vgg16.model.architecture import STRIDE, Architecture

PROTOCOLS = ("single", "flip", "ten-crop", "dense", "multi-scale", "multi-crop")
RECIPE_PROTOCOLS = ("single", "flip")  # these use a crop recipe, and the others scales
MAX_SCALE = 1024
MAX_DENSE_RATIO = 32

# Short sides for a 224 input. The paper's suit the Oxford weights, which are those with the `square` recipe.
_OXFORD_SCALES = {"dense": (384,), "multi-scale": (256, 384, 512), "multi-crop": (256, 384, 512)}
_OTHER_SCALES = {"dense": (256,), "multi-scale": (224, 256, 320), "multi-crop": (224, 256, 320)}
# Where each crop lies, from 0 at the left or top edge to 1 at the other.
_CROP_PLACES = {
    "ten-crop": [(0.5, 0.5), (0, 0), (1, 0), (0, 1), (1, 1)],
    "multi-crop": [(across / 4, down / 4) for down in range(5) for across in range(5)],
}
_PIECE_CELLS = 24  # pool5 cells along one piece of a long picture


class View(NamedTuple):
    """One input of the network."""

    pixels: np.ndarray
    group: int = 0  # the pieces of one picture share a group, and so one softmax
    cells: tuple[slice, slice] = (slice(0, None), slice(0, None))  # the pool5 cells that no other piece accounts for


@dataclass(frozen=True)
class Protocol:
    """A protocol with all that it needs to know about a model. Making one raises UsageError for a wrong value."""

    name: str
    recipe: str
    size: int  # the input's side, or its longer one
    fill: tuple[float, ...]  # RGB, for the `pad` recipe
    scales: tuple[int, ...]
    oblong: Sides | None = None  # the rows and columns of an input that is not square

    def __post_init__(self) -> None:
        require_choice("the protocol", self.name, PROTOCOLS)
        require_choice("the crop", self.recipe, CROPS)
        if self.oblong and not self.uses_recipe:
            raise UsageError(f"the {self.name} protocol needs a model with a square input; use single or flip")
        for scale in self.scales:
            require_within("each of the `scales`", scale, self.size, max(MAX_SCALE, usual_scale(self.size)))

    @property
    def is_one_view(self) -> bool:
        return self.name == "single"

    @property
    def uses_recipe(self) -> bool:
        return self.name in RECIPE_PROTOCOLS

    @property
    def is_dense(self) -> bool:
        """Whether the network sees the whole picture, and not crops of it."""
        return self.name in ("dense", "multi-scale")

    def crop(self, picture: Picture) -> np.ndarray:
        """The crop recipe's view."""
        return crop(picture, self.recipe, self.oblong or self.size, self.fill)

    def views(self, picture: Picture, architecture: Architecture) -> list[View]:
        """Raises ImageError for a picture that is too long for a dense protocol."""
        if self.is_dense:
            return self._dense_views(picture, architecture)
        if self.uses_recipe:
            crops = [self.crop(picture)]
        else:
            crops = [pixels for scale in self.scales for pixels in self._crops(picture, scale)]
        if not self.is_one_view:
            crops += [pixels[:, ::-1] for pixels in crops]
        return [View(pixels, group) for group, pixels in enumerate(crops)]

    def _crops(self, picture: Picture, scale: int) -> list[np.ndarray]:
        scaled = scaled_size(picture, scale)
        return windows(picture, scaled, [square_at(scaled, self.size, *place) for place in _CROP_PLACES[self.name]])

    def _dense_views(self, picture: Picture, architecture: Architecture) -> list[View]:
        if max(picture.size) > MAX_DENSE_RATIO * min(picture.size):
            raise ImageError(f"longer than the {self.name} protocol's limit of {MAX_DENSE_RATIO} times its width")
        views = []
        for number, scale in enumerate(self.scales):
            whole = picture.pixels(scaled_size(picture, scale))
            for group, pixels in enumerate((whole, whole[:, ::-1]), 2 * number):
                for rows, row_cells in _pieces(pixels.shape[0], architecture):
                    for columns, column_cells in _pieces(pixels.shape[1], architecture):
                        views.append(View(pixels[rows, columns], group, (row_cells, column_cells)))
        return views


def default_scales(name: str, size: int, trained_recipe: str) -> tuple[int, ...]:
    """A protocol's short sides for a model of this input size and crop recipe."""
    usual = (_OXFORD_SCALES if trained_recipe == "square" else _OTHER_SCALES).get(name, (256,))
    return tuple(scale * size // 224 for scale in usual)


def _pieces(length: int, architecture: Architecture) -> list[tuple[slice, slice]]:
    """Overlapping spans of pixels along one side, each with the cells that it alone accounts for."""
    window = 1 if architecture.global_pools else architecture.size // STRIDE  # the cells that the head reads at once
    # With a margin past the reach of a pool5 cell, a piece's cells equal the whole picture's.
    margin = ceil((architecture.layers["pool5"].receptive_field - STRIDE) / 2 / STRIDE)
    firsts = range(0, length // STRIDE - window + 1, _PIECE_CELLS)
    pieces = []
    for first in firsts:
        start = max(0, first - margin)
        if first == firsts[-1]:  # it takes the odd pixels at the end, which finer maps than pool5 have cells for
            pieces.append((slice(start * STRIDE, None), slice(first - start, None)))
        else:
            stop = first + _PIECE_CELLS + window - 1 + margin
            pieces.append((slice(start * STRIDE, stop * STRIDE), slice(first - start, first - start + _PIECE_CELLS)))
    return pieces
