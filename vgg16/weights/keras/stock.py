"""Recognising the ImageNet model of keras.applications, the only Keras file whose input goes without saying."""

import re
from collections.abc import Sequence
from math import isqrt

from vgg16.model.architecture import STRIDE
from vgg16.weights.steps import ForeignModel, Step

_STOCK_NAMES = re.compile(r"(block\d_conv\d )+fc1 fc2 predictions")


def has_stock_names(names: Sequence[str]) -> bool:
    """`names` are those of the layers that have a kernel."""
    return bool(_STOCK_NAMES.fullmatch(" ".join(names)))


def as_stock(steps: Sequence[Step], size: tuple[int, int] | None) -> ForeignModel | None:
    """For a file of a known layout: the Oxford model, unless it has its own classes or prepares its own pixels."""
    kernels = [step.kernel for step in steps if step.kernel is not None]
    if [kernel.ndim for kernel in kernels[-4:]] != [4, 2, 2, 2] or kernels[-1].shape[1] != 1000:
        return None
    if any(step.kind in ("scale", "reverse_channels", "average_pool", "average", "max") for step in steps):
        return None
    side = isqrt(len(kernels[-3]) // kernels[-4].shape[3]) * STRIDE
    return ForeignModel(steps, "square", "bgr-mean", size or (side, side))
