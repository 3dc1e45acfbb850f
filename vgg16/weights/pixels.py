"""What a model expects of its pixels. A wrong convention ruins answers silently, so it is never guessed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vgg16.errors import UsageError, WeightsError
from vgg16.weights.model import OXFORD_MEAN

if TYPE_CHECKING:
    from vgg16.weights.steps import Step

_TORCH_MEAN, _TORCH_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_LARGEST_SHRINKING = 0.01  # 1 / 255 and 1 / 127.5 are under it, and one over the pixels' spread is not
_LEAST_CENTRE = 50  # the pixel value that becomes 0


class Convention(NamedTuple):
    """From RGB 0-255: reverse the channels or not, multiply by `scale`, and add `offset`."""

    code: str  # the line in a training script that means this
    is_bgr: bool
    scale: np.ndarray | float
    offset: np.ndarray | float


CONVENTIONS = {
    "bgr-mean": Convention("keras.applications.vgg16.preprocess_input(x)", True, 1, -np.array(OXFORD_MEAN)),
    "rgb-mean": Convention("x - [123.68, 116.779, 103.939]", False, 1, -np.array(OXFORD_MEAN[::-1])),
    "torch": Convention(
        "Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])",
        False,
        1 / (255 * _TORCH_STD),
        -_TORCH_MEAN / _TORCH_STD,
    ),
    "rgb-0-1": Convention("x / 255, rescale=1./255, or ToTensor() alone", False, 1 / 255, 0),
    "rgb-0-255": Convention("img_to_array(image), with nothing more", False, 1, 0),
    "rgb-signed": Convention("x / 127.5 - 1", False, 1 / 127.5, -1),
}


def choose_convention(own_steps: Sequence[Step], implied: str | None, given: str | None) -> str:
    """What the model's input takes, ahead of its `own_steps` on the pixels. Raises UsageError if nobody says."""
    scaling = _step_that_expects_0_to_255(own_steps)
    if scaling is not None:
        if given not in (None, "rgb-0-255"):
            raise UsageError(f"the model prepares its own pixels in layer {scaling.name}; leave out `pixels`")
        return "rgb-0-255"
    if chosen := given or implied:
        return chosen
    choices = "".join(f"\n  {name:12}{convention.code}" for name, convention in CONVENTIONS.items())
    raise UsageError(
        "the file doesn't say how its pixels were prepared for training, and a guess would ruin the answers. "
        f"Find the line in your training code, and give its name as `pixels` when you load it:{choices}"
    )


def fold_pixels(name: str, own_steps: Sequence[Step], kernel: np.ndarray) -> tuple[np.ndarray, tuple[float, ...]]:
    """The first kernel and the mean that give the same outputs from BGR 0-255 minus that mean.

    The scale and the channel order fold into the kernel. The mean can't: the border is padded after it.
    """
    _, is_bgr, first_scale, first_offset = CONVENTIONS[name]
    scale, offset = np.ones(3) * first_scale, np.zeros(3) + first_offset
    for step in own_steps:
        if step.kind == "reverse_channels":
            is_bgr, scale, offset = not is_bgr, scale[::-1], offset[::-1]
            continue
        factor, shift = step.per_channel(3)
        if not factor.all():
            raise WeightsError(f"layer {step.name[:60]} multiplies a colour by zero")
        scale, offset = scale * factor, offset * factor + shift
    kernel, mean = kernel * scale[:, None], -offset / scale
    if not is_bgr:
        kernel, mean = kernel[:, :, ::-1], mean[::-1]
    return kernel, tuple(round(float(value), 4) + 0.0 for value in mean)  # adding 0.0 turns -0.0 into 0.0


def _step_that_expects_0_to_255(steps: Sequence[Step]) -> Step | None:
    """The step by which the pixels have been shrunk or centred as suits only those that nothing else has prepared.

    A normalisation that learnt a centre near 0 shrinks them too, but they may have come to it with a mean taken off.
    """
    scale, offset = np.ones(3), np.zeros(3)
    for step in steps:
        if step.kind == "scale":
            factor, shift = step.per_channel(3)
            scale, offset = scale * factor, offset * factor + shift
            only_shrinks = not offset.any() and np.abs(scale).max() < _LARGEST_SHRINKING
            if only_shrinks or (-offset * np.sign(scale) > _LEAST_CENTRE * np.abs(scale)).all():
                return step
    return None
