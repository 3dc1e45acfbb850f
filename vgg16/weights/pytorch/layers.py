"""Steps for PyTorch's layers with weights, which state dicts and saved modules share."""

from collections.abc import Sequence

import numpy as np

from vgg16.errors import WeightsError
from vgg16.weights.pytorch.names import own_name
from vgg16.weights.steps import Step, batch_norm

type Parts = dict[str, np.ndarray]  # a layer's arrays, under names such as "weight"

FLATTEN = Step("flatten_channels_first", "flatten")
USUAL_EPSILON = 1e-5
_BAND = 64  # rows that are transposed at a time


def conv_step(name: str, parts: Parts) -> Step:
    _require(name, parts, {"weight"}, {"bias"})
    return Step("conv", name, parts["weight"].transpose(2, 3, 1, 0), parts.get("bias"))


def dense_step(name: str, parts: Parts) -> Step:
    """A Linear layer, or a convolution that covers its whole input."""
    _require(name, parts, {"weight"}, {"bias"})
    weight = parts["weight"]
    return Step("dense", name, _transposed(weight.reshape(len(weight), -1)), parts.get("bias"))


def norm_step(name: str, parts: Parts, epsilon: float = USUAL_EPSILON) -> Step:
    _require(name, parts, {"running_mean", "running_var"}, {"weight", "bias"})
    mean, variance = parts["running_mean"], parts["running_var"]
    return batch_norm(name, mean, variance, epsilon, parts.get("weight"), parts.get("bias"))


def implied_pixels(steps: Sequence[Step]) -> str | None:
    """torchvision's convention, but none for the layouts in which Caffe's weights were converted."""
    first_conv = next((own_name(step.name) for step in steps if step.kind == "conv"), None)
    dense = [step.name for step in steps if step.kind == "dense"]
    has_caffe_names = first_conv == "conv1_1" and (not dense or own_name(dense[0]) == "fc6")
    places = [name.partition("classifier.")[2].partition(".")[0] for name in dense[:3]]
    return None if has_caffe_names or places == ["1", "4", "6"] else "torch"


def _require(name: str, parts: Parts, needed: set[str], optional: set[str]) -> None:
    if stray := sorted(parts.keys() - needed - optional):
        raise WeightsError(f"layer {name[:60]} holds {stray[0][:30]}, which a VGG doesn't have")
    if missing := sorted(needed - parts.keys()):
        raise WeightsError(f"layer {name[:60]} has no {missing[0]}")


def _transposed(matrix: np.ndarray) -> np.ndarray:
    """A band at a time stays in the CPU's cache, which is several times faster than NumPy's one pass over fc6."""
    if not any(matrix.strides):  # a stand-in has no numbers to move
        return matrix.T
    result = np.empty(matrix.shape[::-1], np.float32)
    for start in range(0, len(matrix), _BAND):
        result[:, start : start + _BAND] = matrix[start : start + _BAND].T
    return result
