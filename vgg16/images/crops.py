"""The crop recipes: a picture to the RGB 0-255 that the network gets."""

import numpy as np

from vgg16.images.picture import Picture
from vgg16.images.resizing import Box, Window

CROPS = ("center", "square", "squash", "pad")
type Sides = tuple[int, int]

_MAX_WHOLE_RATIO = 16  # longer strips are never scaled whole


def usual_scale(size: int) -> int:
    """The short side from which `center` takes its crop: 256 for 224."""
    return size * 256 // 224


def scaled_size(picture: Picture, short_side: int) -> tuple[int, int]:
    """The picture's width and height with its short side at `short_side`."""
    return _covering(picture.size, (short_side, short_side))


def windows(picture: Picture, scaled: tuple[int, int], boxes: list[Window]) -> list[np.ndarray]:
    """Parts of the picture as it would be at size `scaled`."""
    width, height = scaled
    if max(scaled) <= _MAX_WHOLE_RATIO * min(scaled):
        # Scaling only a part rounds some pixels the other way, which can move a probability by a point.
        if len(boxes) == 1:
            return [picture.pixels(scaled, boxes[0])]
        whole = picture.pixels(scaled)
        return [whole[top:bottom, left:right] for left, top, right, bottom in boxes]
    return [
        np.asarray(picture.resample((x2 - x1, y2 - y1), (x1 / width, y1 / height, x2 / width, y2 / height)))
        for x1, y1, x2, y2 in boxes
    ]


def square_at(scaled: tuple[int, int], size: int, across: float = 0.5, down: float = 0.5) -> Window:
    """A square placed from 0, at the left or top edge, to 1, at the other."""
    left, top = round((scaled[0] - size) * across), round((scaled[1] - size) * down)
    return left, top, left + size, top + size


def crop(picture: Picture, recipe: str, size: int | Sides, fill: tuple[float, ...] = (0, 0, 0)) -> np.ndarray:
    """The network's input, whose `size` is one side or the rows and the columns.

    It is uint8, except that `square` stays float32 as in the programs that it comes from.
    """
    rows, columns = _sides(size)
    if recipe == "center":
        width, height = scaled = _covering(picture.size, (usual_scale(columns), usual_scale(rows)))
        left, top = round((width - columns) / 2), round((height - rows) / 2)
        return windows(picture, scaled, [(left, top, left + columns, top + rows)])[0]
    if recipe == "square":
        width, height = _fitting((columns, rows), picture.image.size)
        left, top = (picture.image.width - width) // 2, (picture.image.height - height) // 2
        part = np.asarray(picture.image.crop((left, top, left + width, top + height)))
        return _turned_and_resized(_turned_and_resized(part, rows), columns).clip(0, 255)
    if recipe == "squash":
        return picture.pixels((columns, rows))
    width, height = fitted = _fitting(picture.size, (columns, rows))
    padded = np.full((rows, columns, 3), np.rint(fill), np.uint8)
    top, left = (rows - height) // 2, (columns - width) // 2
    padded[top : top + height, left : left + width] = picture.pixels(fitted)
    return padded


def kept_part(picture: Picture, recipe: str, size: int | Sides) -> Box:
    """What a recipe keeps, in fractions of the picture's sides."""
    if recipe in ("squash", "pad"):
        return 0, 0, 1, 1
    rows, columns = _sides(size)
    frame = (usual_scale(columns), usual_scale(rows)) if recipe == "center" else (columns, rows)
    width, height = _covering(picture.size, frame)
    left, top = (1 - columns / width) / 2, (1 - rows / height) / 2
    return left, top, 1 - left, 1 - top


def _sides(size: int | Sides) -> Sides:
    return size if isinstance(size, tuple) else (size, size)


def _covering(shape: Sides, frame: Sides) -> Sides:
    """The least size in this shape that covers the frame. The side that overhangs is truncated, as torchvision does."""
    if shape[0] * frame[1] >= shape[1] * frame[0]:
        return shape[0] * frame[1] // shape[1], frame[1]
    return frame[0], shape[1] * frame[0] // shape[0]


def _fitting(shape: Sides, frame: Sides) -> Sides:
    """The largest size in this shape that fits in the frame."""
    if shape[0] * frame[1] >= shape[1] * frame[0]:
        return frame[0], max(1, round(shape[1] * frame[0] / shape[0]))
    return max(1, round(shape[0] * frame[1] / shape[1])), frame[1]


def _turned_and_resized(pixels: np.ndarray, size: int) -> np.ndarray:
    """Resize the first axis and swap it with the second. Done twice, that gives `skimage.transform.resize`'s values.

    That function takes longer to import than a photo takes to classify. It is a Gaussian blur and then linear
    interpolation, with the edges mirrored.
    """
    step = len(pixels) / size
    sigma = max(step - 1, 1e-6) / 2
    reach = int(4 * sigma + 0.5)
    blur = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    before, fraction = np.divmod((np.arange(size) + 0.5) * step - 0.5, 1)
    shares = (np.outer([*blur, 0], 1 - fraction) + np.outer([0, *blur], fraction)) / blur.sum()
    mirrored = np.pad(np.arange(len(pixels)), reach + 1, "reflect")
    total = np.zeros((size, *pixels.shape[1:]), np.float32)
    for tap, share in enumerate(shares.astype(np.float32), 1):
        total += share[:, None, None] * pixels[mirrored[before.astype(int) + tap]]
    return np.ascontiguousarray(total.swapaxes(0, 1))
