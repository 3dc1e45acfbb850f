"""A file that has its model's config: each layer becomes steps, or is refused by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vgg16.weights.keras import arithmetic
from vgg16.weights.keras.configs import Layer
from vgg16.weights.keras.framing import RESIZING_LAYERS, Framing
from vgg16.weights.keras.layouts import Layout
from vgg16.weights.keras.stock import as_stock, has_stock_names
from vgg16.weights.keras.theano import KernelForm
from vgg16.weights.steps import ForeignModel, Step, StepKind, average_pool, batch_norm, unsupported

_RANDOM_CHANGES = (
    "Brightness ColorDegeneration ColorJitter Contrast ElasticTransform Erasing Flip GaussianBlur Grayscale Height Hue "
    "Invert Perspective Posterization Rotation Saturation Sharpness Shear Translation Width Zoom"
)
# These do nothing at prediction.
IDLE_LAYERS = (
    *("InputLayer", "Identity", "ActivityRegularization"),
    *("Dropout", "SpatialDropout2D", "AlphaDropout", "GaussianDropout", "GaussianNoise"),
    *("AugMix", "CutMix", "MixUp", "RandAugment"),
    *(f"Random{change}" for change in _RANDOM_CHANGES.split()),
)
GLOBAL_POOLS: dict[str, StepKind] = {"GlobalAveragePooling2D": "average", "GlobalMaxPooling2D": "max"}
_ACTIVATIONS: dict[str, StepKind] = {
    **dict.fromkeys(["relu", "Relu", "tf.nn.relu"], "relu"),
    **dict.fromkeys(["sigmoid", "Sigmoid", "tf.math.sigmoid"], "sigmoid"),
    **dict.fromkeys(["softmax", "Softmax", "tf.nn.softmax"], "softmax"),
}


def from_layers(layers: Sequence[Layer], layout: Layout) -> ForeignModel:
    first_convolution = next((layer for layer in layers if layer.kind == "Conv2D"), None)
    translator = _Translator(layout, first_convolution is not None and _is_channels_first(first_convolution))
    for layer in layers:
        translator.add(layer)
    if translator.padding:
        raise unsupported(translator.padding.name, "a padding that no convolution follows")
    steps, framing = translator.steps, translator.framing
    if framing.crop == "squash" and has_stock_names([step.name for step in steps if step.kernel is not None]):
        stock = as_stock(steps, framing.size)
        if stock:
            return stock
    return ForeignModel(steps, framing.crop, size=framing.size)


class _Translator:
    """Takes the layers in order, and keeps what a later one's meaning depends on."""

    def __init__(self, layout: Layout, is_channels_first: bool) -> None:
        self.steps: list[Step] = []
        self.framing = Framing()
        self.padding: Layer | None = None  # that waits for its convolution
        self._layout, self._is_channels_first = layout, is_channels_first
        self._kernel_form: KernelForm | None = None  # known from the first convolution on
        self._is_flat = False
        self._pools = 0

    def add(self, layer: Layer) -> None:
        if layer.config.get("batch_shape") and not self._kernel_form:  # Keras 2 puts it on any first layer
            self.framing.add_input(layer, self._is_channels_first)
        if layer.kind in IDLE_LAYERS or _is_cast_to_float(layer):
            return
        if self.padding and layer.kind != "Conv2D":
            raise unsupported(self.padding.name, "a padding that no convolution follows")
        if "data_format" in layer.config and layer.kind != "Flatten":
            _require(layer, _is_channels_first(layer) == self._is_channels_first, "another order of channels")
        if layer.kind in RESIZING_LAYERS and not self._kernel_form:
            self.framing.add_resizing(layer)
        elif layer.kind == "ZeroPadding2D":
            _require(layer, np.all(np.equal(layer.config["padding"], 1)), f"padding {layer.config['padding']}")
            self.padding = layer
        else:
            self.steps += self._steps_for(layer)

    def _steps_for(self, layer: Layer) -> list[Step]:
        config = layer.config
        match layer.kind:
            case "Conv2D":
                return [self._convolution(layer), *_activation(layer)]
            case "Dense":
                return [Step("dense", layer.name, *self._kernel_and_bias(layer)), *_activation(layer)]
            case "MaxPooling2D":
                return [self._pool(layer)]
            case "AveragePooling2D":
                _require(layer, config["padding"] == "valid", "padding")
                return [average_pool(layer.name, config["pool_size"], config.get("strides") or config["pool_size"])]
            case "Flatten" | "Reshape":
                return [self._flatten(layer)]
            case kind if kind in GLOBAL_POOLS:
                self._is_flat = not config.get("keepdims")
                return [Step(GLOBAL_POOLS[kind], layer.name)]
            case "Activation":
                return _activation(layer)
            case "ReLU":
                for option in "max_value", "negative_slope", "threshold":
                    _require(layer, not config.get(option), f"{option} {config.get(option)}")
                return [Step("relu", layer.name)]
            case kind if kind in _ACTIVATIONS:
                self._require_channel_axis(layer)
                return [Step(_ACTIVATIONS[kind], layer.name)]
            case "BatchNormalization":
                return [self._batch_norm(layer)]
            case "Normalization":
                return [self._normalization(layer)]
            case "Rescaling":
                return [arithmetic.scaling(layer.name, config["scale"], config.get("offset", 0))]
            case kind if kind in arithmetic.OPERATORS:
                return [arithmetic.operation(layer)]
            case _ if arithmetic.reverses_channels(layer) and not self._is_channels_first:
                return [Step("reverse_channels", layer.name)]
        raise unsupported(layer.name, with_article(layer.kind))

    def _kernel_and_bias(self, layer: Layer) -> list[np.ndarray]:
        return self._layout.take(layer, 2 if layer.config.get("use_bias", True) else 1)

    def _convolution(self, layer: Layer) -> Step:
        for option in "strides", "dilation_rate", "groups":
            value = layer.config.get(option, 1)
            _require(layer, np.all(np.equal(value, 1)), f"{option} {value}")
        kernel, *bias = self._kernel_and_bias(layer)
        self._kernel_form = self._kernel_form or KernelForm(self._layout, layer.name, kernel)
        kernel = self._kernel_form.usual(kernel)
        reach = len(kernel) // 2
        border = (1 if self.padding else 0) + (reach if layer.config["padding"] == "same" else 0)
        _require(layer, border == reach, "padding that changes the size")
        self.padding = None
        return Step("conv", layer.name, kernel, *bias)

    def _pool(self, layer: Layer) -> Step:
        for option in "pool_size", "strides":
            value = layer.config.get(option) or 2
            _require(layer, np.all(np.equal(value, 2)), f"{option} {value}")
        if layer.config["padding"] != "valid":  # which pads only an odd side
            size = self.framing.size
            is_even = size is not None and not any((side >> self._pools) % 2 for side in size)
            _require(layer, is_even, "padding on a side that may be odd")
        self._pools += 1
        return Step("pool", layer.name)

    def _flatten(self, layer: Layer) -> Step:
        if layer.kind == "Reshape":  # the layer leaves out the batch, and the operation has it
            shape = layer.config.get("target_shape") or layer.config["newshape"][1:]
            _require(layer, len(shape) == 1, f"the shape {shape}")
        # A Flatten that is told of channels first moves them to the end before it flattens.
        moves_channels = _is_channels_first(layer)
        _require(layer, self._is_channels_first or not moves_channels, "another order of channels")
        self._is_flat = True
        return Step("flatten_channels_first" if self._is_channels_first != moves_channels else "flatten", layer.name)

    def _batch_norm(self, layer: Layer) -> Step:
        self._require_channel_axis(layer)
        _require(layer, not layer.config.get("mode"), "the statistics of each batch")  # in Keras 1
        has_gamma, has_beta = bool(layer.config.get("scale", True)), bool(layer.config.get("center", True))
        *learned, mean, variance = self._layout.take(layer, 2 + has_gamma + has_beta)
        gamma, beta = learned[0] if has_gamma else None, learned[-1] if has_beta else None
        return batch_norm(layer.name, mean, variance, layer.config["epsilon"], gamma, beta)

    def _normalization(self, layer: Layer) -> Step:
        if layer.config.get("axis") not in (None, []):
            self._require_channel_axis(layer)
        mean, variance = layer.config.get("mean"), layer.config.get("variance")
        if mean is None:  # it was adapted to data
            mean, variance, _ = self._layout.take(layer, 3)
        return arithmetic.normalization(layer.name, mean, variance, bool(layer.config.get("invert")))

    def _require_channel_axis(self, layer: Layer) -> None:
        axis = layer.config.get("axis", -1)
        allowed = (1, -1) if self._is_flat else (1, -3) if self._is_channels_first else (3, -1)
        _require(layer, any(axis in (number, [number]) for number in allowed), f"axis {axis}")


def with_article(kind: str) -> str:
    return f"an {kind}" if kind.lower().startswith(tuple("aeio")) else f"a {kind}"


def _activation(layer: Layer) -> list[Step]:
    name = layer.config.get("activation") or "linear"
    if name == "linear":
        return []
    _require(layer, isinstance(name, str), "an activation of its own")
    _require(layer, name in _ACTIVATIONS, f"the activation {name}")
    return [Step(_ACTIVATIONS[name], layer.name)]


def _is_channels_first(layer: Layer) -> bool:
    return layer.config.get("data_format") in ("channels_first", "th")


def _is_cast_to_float(layer: Layer) -> bool:
    if layer.kind == "tf.cast":
        return layer.arguments[-1] == "float32"
    return layer.kind == "Cast" and layer.config.get("dtype") == "float32"


def _require(layer: Layer, holds: Any, otherwise: str) -> None:
    if not holds:
        raise unsupported(layer.name, f"{with_article(layer.kind)} with {otherwise}")
