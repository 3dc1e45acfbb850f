"""A decoded picture, and turning it upright."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from vgg16.images.resizing import Box, Window, resized

# EXIF orientation: (mirror left-right, mirror top-bottom, then swap the axes).
ORIENTATION_TAG = 0x0112
_UPRIGHT = {
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}


@dataclass(frozen=True)
class Picture:
    """An upright sRGB picture, perhaps held at less than its full size."""

    image: Image.Image
    size: tuple[int, int]  # the full width and height
    box: Box  # the part of `image` that the picture covers; shrinking leaves part pixels at two edges

    def resample(self, size: tuple[int, int], part: Box = (0, 0, 1, 1)) -> Image.Image:
        """A part of the picture, given in fractions of its sides, at `size`."""
        left, top, right, bottom = self.box
        x1, x2 = (min(left + (right - left) * x, right) for x in part[::2])
        y1, y2 = (min(top + (bottom - top) * y, bottom) for y in part[1::2])
        return self.image.resize(size, Image.Resampling.BILINEAR, (x1, y1, x2, y2))

    def pixels(self, size: tuple[int, int], window: Window | None = None) -> np.ndarray:
        """The whole picture at `size`, or only a window of that."""
        return resized(self.image, size, self.box, window or (0, 0, *size))

    def fitted(self, side: int) -> Image.Image:
        """The whole picture with its long side at `side`."""
        width, height = (max(1, round(length * side / max(self.size))) for length in self.size)
        return self.resample((width, height))


def orientation_of(image: Image.Image) -> object:
    try:
        return image.getexif().get(ORIENTATION_TAG)
    except Exception:  # a damaged EXIF block is no reason to lose the photo
        return None


def orientation_in(info: dict[Any, Any]) -> object:
    """For metadata, in the form of Pillow's `info`, that comes without an image."""
    carrier = Image.Image()
    carrier.info = info
    return orientation_of(carrier)


def upright(picture: Picture, orientation: object) -> Picture:
    if not isinstance(orientation, int) or orientation not in _UPRIGHT:
        return picture
    mirror, flip, swap = _UPRIGHT[orientation]
    image, size, (left, top, right, bottom) = picture.image, picture.size, picture.box
    if mirror:
        image, left, right = (image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), image.width - right, image.width)
    if flip:
        image, top, bottom = (image.transpose(Image.Transpose.FLIP_TOP_BOTTOM), image.height - bottom, image.height)
    if swap:
        return Picture(image.transpose(Image.Transpose.TRANSPOSE), size[::-1], (top, left, bottom, right))
    return Picture(image, size, (left, top, right, bottom))
