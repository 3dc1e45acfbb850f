"""Layers and tensor operations that multiply by constants and add them, or reverse the channels."""

from typing import Any

import numpy as np

from vgg16.weights.keras.configs import Layer, Output
from vgg16.weights.steps import Step, unsupported

# Keras 3's classes and tf.keras's functions.
OPERATORS = {
    **dict.fromkeys(["Add", "tf.math.add", "tf.__operators__.add", "tf.nn.bias_add"], "+"),
    **dict.fromkeys(["Subtract", "tf.math.subtract"], "-"),
    **dict.fromkeys(["Multiply", "tf.math.multiply"], "*"),
    **dict.fromkeys(["TrueDivide", "Divide", "tf.math.truediv", "tf.math.divide"], "/"),
}
_SMALLEST_SPREAD = 1e-7  # that a Normalization layer divides by


def scaling(name: str, factor: Any, shift: Any) -> Step:
    """x * factor + shift, where each is one number or one for each channel."""
    factor, shift = np.asarray(factor, np.float64), np.asarray(shift, np.float64)
    if any(values.ndim and values.size != values.shape[-1] for values in (factor, shift)):
        raise unsupported(name, "a scaling that differs from place to place")
    return Step("scale", name, factor, shift)


def normalization(name: str, mean: Any, variance: Any, is_inverted: bool = False) -> Step:
    spread = np.maximum(np.sqrt(np.asarray(variance, np.float64)), _SMALLEST_SPREAD)
    return scaling(name, spread, mean) if is_inverted else scaling(name, 1 / spread, -np.asarray(mean) / spread)


def operation(layer: Layer) -> Step:
    """One of `OPERATORS`, between the previous layer's output and a constant."""
    match OPERATORS[layer.kind], layer.arguments[:2]:
        case "+", (Output(), constant) | (constant, Output()):
            return scaling(layer.name, 1, constant)
        case "*", (Output(), constant) | (constant, Output()):
            return scaling(layer.name, constant, 0)
        case "-", (Output(), constant):
            return scaling(layer.name, 1, np.negative(constant))
        case "-", (constant, Output()):
            return scaling(layer.name, -1, constant)
        case "/", (Output(), constant):
            return scaling(layer.name, 1 / np.asarray(constant), 0)
    raise unsupported(layer.name, f"a {layer.kind} of this kind")


def reverses_channels(layer: Layer) -> bool:
    if layer.kind == "Flip":
        return layer.config["axis"] in (-1, 3, [-1], [3])
    reversals = [..., slice(None, None, -1)], [*[slice(None)] * 3, slice(None, None, -1)]
    return layer.kind in ("GetItem", "tf.__operators__.getitem") and layer.arguments[1] in reversals
