"""The crop recipes: a picture to the square of RGB 0-255 that the network gets."""

import numpy as np

from vgg16.images.picture import Box, Picture

CROPS = ("center", "square", "squash", "pad")
Window = tuple[int, int, int, int]  # left, top, right, bottom

_MAX_WHOLE_RATIO = 16  # longer strips are never scaled whole


def usual_scale(size: int) -> int:
    """The short side from which `center` takes its crop: 256 for 224."""
    return size * 256 // 224


def scaled_size(picture: Picture, short_side: int) -> tuple[int, int]:
    """The long side is truncated, as torchvision does."""
    width, height = (length * short_side // min(picture.size) for length in picture.size)
    return width, height


def windows(picture: Picture, scaled: tuple[int, int], boxes: list[Window]) -> list[np.ndarray]:
    """Parts of the picture as it would be at size `scaled`."""
    width, height = scaled
    if max(scaled) <= _MAX_WHOLE_RATIO * min(scaled):
        # Scaling only a part rounds some pixels the other way, which can move a probability by a point.
        whole = np.asarray(picture.resample(scaled))
        return [whole[top:bottom, left:right] for left, top, right, bottom in boxes]
    return [
        np.asarray(picture.resample((x2 - x1, y2 - y1), (x1 / width, y1 / height, x2 / width, y2 / height)))
        for x1, y1, x2, y2 in boxes
    ]


def square_at(scaled: tuple[int, int], size: int, across: float = 0.5, down: float = 0.5) -> Window:
    """A square placed from 0, at the left or top edge, to 1, at the other."""
    left, top = round((scaled[0] - size) * across), round((scaled[1] - size) * down)
    return left, top, left + size, top + size


def crop(picture: Picture, recipe: str, size: int, fill: tuple[float, ...] = (0, 0, 0)) -> np.ndarray:
    """uint8, except that `square` stays float32 as in the programs that it comes from."""
    if recipe == "center":
        scaled = scaled_size(picture, usual_scale(size))
        return windows(picture, scaled, [square_at(scaled, size)])[0]
    if recipe == "square":
        return _smoothly_resized(_centre_square(picture), size)
    if recipe == "squash":
        return np.asarray(picture.resample((size, size)))
    fitted = np.asarray(picture.fitted(size))
    padded = np.full((size, size, 3), np.rint(fill), np.uint8)
    top, left = ((size - length) // 2 for length in fitted.shape[:2])
    padded[top : top + fitted.shape[0], left : left + fitted.shape[1]] = fitted
    return padded


def kept_part(picture: Picture, recipe: str, size: int) -> Box:
    """What a recipe keeps, in fractions of the picture's sides."""
    if recipe in ("squash", "pad"):
        return 0, 0, 1, 1
    side = min(picture.size) * (size / usual_scale(size) if recipe == "center" else 1)
    left, top = ((1 - side / length) / 2 for length in picture.size)
    return left, top, 1 - left, 1 - top


def _centre_square(picture: Picture) -> np.ndarray:
    side = min(picture.image.size)
    left, top = ((length - side) // 2 for length in picture.image.size)
    return np.asarray(picture.image.crop((left, top, left + side, top + side)))


def _smoothly_resized(square: np.ndarray, size: int) -> np.ndarray:
    """The values of `skimage.transform.resize`, which takes longer to import than a photo takes to classify.

    That is a Gaussian blur and then linear interpolation, with the edges mirrored.
    """
    step = len(square) / size
    sigma = max(step - 1, 1e-6) / 2
    reach = int(4 * sigma + 0.5)
    blur = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    before, fraction = np.divmod((np.arange(size) + 0.5) * step - 0.5, 1)
    shares = (np.outer([*blur, 0], 1 - fraction) + np.outer([0, *blur], fraction)) / blur.sum()
    mirrored = np.pad(np.arange(len(square)), reach + 1, "reflect")
    for _ in "rows", "columns":
        total = np.zeros((size, *square.shape[1:]), np.float32)
        for tap, share in enumerate(shares.astype(np.float32), 1):
            total += share[:, None, None] * square[mirrored[before.astype(int) + tap]]
        square = np.ascontiguousarray(total.swapaxes(0, 1))
    return square.clip(0, 255)
