"""Test protocols (arXiv 1409.1556, section 3.2): the views of a picture, and how their scores combine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vgg16.architecture import STRIDE
from vgg16.errors import ImageError, UsageError, require_choice
from vgg16.images import Picture
from vgg16.preprocess import CROPS, crop, scaled_size, square_at, usual_scale, windows

PROTOCOLS = ("single", "flip", "ten-crop", "dense", "multi-scale", "multi-crop")
MAX_SCALE = 1024
MAX_DENSE_RATIO = 32

# Short sides for a 224 input. The paper's suit the Oxford weights, which are those with the `square` recipe.
_OXFORD_SCALES = {"dense": (384,), "multi-scale": (256, 384, 512), "multi-crop": (256, 384, 512)}
_OTHER_SCALES = {"dense": (256,), "multi-scale": (224, 256, 320), "multi-crop": (224, 256, 320)}
_PLACES = {
    "ten-crop": [(0.5, 0.5), (0, 0), (1, 0), (0, 1), (1, 1)],
    "multi-crop": [(across / 4, down / 4) for down in range(5) for across in range(5)],
}
_PIECE_CELLS = 24  # score-map cells along one piece of a long picture
_MARGIN_CELLS = 4  # past the reach of a pool5 cell, so a piece's scores equal the whole picture's


class View(NamedTuple):
    pixels: np.ndarray
    group: int = 0  # the pieces of one picture share a group, and so one softmax
    cells: tuple[slice, slice] = (slice(None), slice(None))  # the part of its score map that counts


@dataclass(frozen=True)
class Protocol:
    name: str
    recipe: str
    size: int
    fill: tuple[float, ...]  # RGB, for the `pad` recipe
    scales: tuple[int, ...]

    def __post_init__(self) -> None:
        require_choice("the protocol", self.name, PROTOCOLS)
        require_choice("the crop", self.recipe, CROPS)
        if not all(self.size <= scale <= max(MAX_SCALE, usual_scale(self.size)) for scale in self.scales):
            raise UsageError(f"scales must be from {self.size} to {MAX_SCALE}, not {list(self.scales)}")

    @property
    def is_one_view(self) -> bool:
        return self.name == "single"

    def views(self, picture: Picture) -> list[View]:
        if self.name in ("single", "flip"):
            crops = [crop(picture, self.recipe, self.size, self.fill)]
        elif self.name in _PLACES:
            crops = [pixels for scale in self.scales for pixels in self._crops(picture, scale)]
        else:
            return self._dense_views(picture)
        if not self.is_one_view:
            crops += [pixels[:, ::-1] for pixels in crops]
        return [View(pixels, group) for group, pixels in enumerate(crops)]

    def _crops(self, picture: Picture, scale: int) -> list[np.ndarray]:
        scaled = scaled_size(picture, scale)
        return windows(picture, scaled, [square_at(scaled, self.size, *place) for place in _PLACES[self.name]])

    def _dense_views(self, picture: Picture) -> list[View]:
        if max(picture.size) > MAX_DENSE_RATIO * min(picture.size):
            raise ImageError(f"longer than the {self.name} protocol's limit of {MAX_DENSE_RATIO} times its width")
        views = []
        for number, scale in enumerate(self.scales):
            whole = np.asarray(picture.resample(scaled_size(picture, scale)))
            for group, pixels in enumerate((whole, whole[:, ::-1]), 2 * number):
                for rows, row_cells in self._pieces(pixels.shape[0]):
                    for columns, column_cells in self._pieces(pixels.shape[1]):
                        views.append(View(pixels[rows, columns], group, (row_cells, column_cells)))
        return views

    def _pieces(self, length: int) -> list[tuple[slice, slice]]:
        """Overlapping spans of pixels, each with the cells that it alone accounts for."""
        window = self.size // STRIDE
        pieces = []
        for first in range(0, length // STRIDE - window + 1, _PIECE_CELLS):
            start = max(0, first - _MARGIN_CELLS)
            stop = first + _PIECE_CELLS + window - 1 + _MARGIN_CELLS
            pieces.append((slice(start * STRIDE, stop * STRIDE), slice(first - start, first - start + _PIECE_CELLS)))
        return pieces


def choose_scales(name: str, scales: Sequence[int] | None, size: int, trained_recipe: str) -> tuple[int, ...]:
    if scales:
        if name in ("single", "flip"):
            raise UsageError(f"the {name} protocol takes a crop recipe, not scales")
        return tuple(scales)
    usual = (_OXFORD_SCALES if trained_recipe == "square" else _OTHER_SCALES).get(name, (256,))
    return tuple(scale * size // 224 for scale in usual)


def probabilities(views: Sequence[View], scores: Sequence[np.ndarray]) -> np.ndarray:
    """Average each picture's score map, take its softmax, and average those."""
    groups: dict[int, list[np.ndarray]] = {}
    for view, score in zip(views, scores, strict=True):
        counted = score[view.cells] if score.ndim == 3 else score
        groups.setdefault(view.group, []).append(counted.reshape(-1, score.shape[-1]))
    logits = np.array([np.concatenate(cells).mean(axis=0, dtype=np.float64) for cells in groups.values()])
    if not np.isfinite(logits).all():
        raise ImageError("the network overflowed on this image; check the weights")
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return (powers / powers.sum(axis=1, keepdims=True)).mean(axis=0)
