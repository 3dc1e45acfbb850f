"""Random variations of a training photo."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from vgg16.errors import UsageError
from vgg16.images.crops import crop, scaled_size, square_at, usual_scale, windows
from vgg16.images.picture import Picture
from vgg16.inference.protocols import MAX_SCALE, Protocol

_SHEAR, _ZOOM, _COLOUR, _SHIFT = 0.2, 0.2, 0.1, 1 / 16


@dataclass(frozen=True)
class Augmenter:
    """Makes a varied crop of a picture. Making one raises UsageError for scales that don't suit the model."""

    protocol: Protocol
    kinds: Sequence[str]
    scales: Sequence[int] | None  # one short side, or the least and the most

    def __post_init__(self) -> None:
        if not self.scales:
            return
        if self.protocol.recipe in ("squash", "pad"):
            raise UsageError(f"the {self.protocol.recipe} crop keeps the whole photo, so it takes no `scales`")
        if len(self.scales) > 2 or not self.protocol.size <= self.sides[0] <= self.sides[1] <= MAX_SCALE:
            raise UsageError(
                f"scales must be one short side, or the least and most, from {self.protocol.size} to {MAX_SCALE}"
            )

    @property
    def sides(self) -> tuple[int, int]:
        """The least and the most short side that a crop is taken from."""
        size = self.protocol.size
        if self.scales:
            return self.scales[0], self.scales[-1]
        if "scale" in self.kinds:
            return size, min(MAX_SCALE, size * 10 // 7)
        return (size if self.protocol.recipe == "square" else usual_scale(size),) * 2

    def __call__(self, picture: Picture, *key: int) -> np.ndarray:
        """The same for one picture and key, whichever thread gets to it and when."""
        rng, size = np.random.default_rng([*key, zlib.crc32(picture.image.tobytes())]), self.protocol.size
        if self.protocol.recipe in ("squash", "pad"):
            pixels = crop(picture, self.protocol.recipe, size, self.protocol.fill)
        else:
            scaled = scaled_size(picture, int(rng.integers(*self.sides, endpoint=True)))
            across, down = rng.random(2) if "crop" in self.kinds else (0.5, 0.5)
            [pixels] = windows(picture, scaled, [square_at(scaled, size, across, down)])
        # Both are drawn even when unused, so that leaving one out doesn't change the later draws.
        shear, zoom = rng.uniform(-_SHEAR, _SHEAR), 1 - rng.uniform(0, _ZOOM)
        if "shear" not in self.kinds:
            shear = 0
        if "zoom" not in self.kinds:
            zoom = 1
        if shear or zoom != 1:
            matrix = (zoom, shear, (1 - zoom - shear) * size / 2, 0, zoom, (1 - zoom) * size / 2)
            fill = tuple(map(round, self.protocol.fill))
            image = Image.fromarray(pixels)
            pixels = np.asarray(
                image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=fill)
            )
        for kind, axis in ("hflip", 1), ("vflip", 0):
            if kind in self.kinds and rng.random() < 0.5:
                pixels = np.flip(pixels, axis)
        if "colour" in self.kinds:
            # Along the photo's own colour axes, as in Krizhevsky et al.
            spread = np.cov(pixels[::4, ::4].reshape(-1, 3).T) + np.eye(3)
            pixels = (pixels + np.rint(_COLOUR * rng.multivariate_normal(np.zeros(3), spread))).clip(0, 255)
        if "shift" in self.kinds:
            # The edge is repeated, since a band of one colour would be a feature that real photos lack.
            reach = round(_SHIFT * size)
            top, left = rng.integers(2 * reach, size=2, endpoint=True)
            padded = np.pad(pixels, [(reach, reach), (reach, reach), (0, 0)], "edge")
            pixels = padded[top : top + size, left : left + size]
        return pixels.astype(np.uint8)
