"""NumPy arrays."""

import numpy as np

from vgg16.errors import ImageError
from vgg16.images.depth import Samples, from_samples
from vgg16.images.opened import Decoded, Opened, Request


def open_array(array: np.ndarray, request: Request) -> Opened:
    if array.ndim == 4 and len(array) > 1:
        raise ImageError(f"an array of shape {array.shape} is a batch; give it to `classify_many`")
    image = array[0] if array.ndim == 4 and len(array) == 1 else array
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise ImageError(f"an array must be height × width, with 1, 3 or 4 channels last, not {array.shape}")
    is_float = image.dtype.kind == "f"
    if not (is_float or image.dtype == np.uint8 or (image.dtype == np.uint16 and request.bit_depth)):
        raise ImageError(f"an array must be uint8 0-255, float 0-1, or uint16 with `bit_depth`, not {image.dtype}")

    def decode() -> Decoded:
        if is_float and not 0 <= image.min() <= image.max() <= 1:
            raise ImageError(f"a float array must be within 0-1, not {image.min():g} to {image.max():g}")
        return from_samples(Samples(image, white=1 if is_float else None), request.bit_depth)

    height, width = image.shape[:2]
    return Opened((width, height), width * height, decode)
