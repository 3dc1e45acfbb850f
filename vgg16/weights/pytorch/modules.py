"""From a whole saved module to steps. Its layers and their settings are in the file, but no forward() is."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from vgg16.errors import WeightsError
from vgg16.weights.pickles import Record, attributes
from vgg16.weights.pytorch.layers import FLATTEN, Parts, conv_step, dense_step, norm_step
from vgg16.weights.pytorch.names import child_name, own_name
from vgg16.weights.steps import NO_POOL, Step, StepKind, average_pool, unsupported

_MAX_MODULES = 2000  # a small pickle can describe an endless tree
_NO_EFFECT = ("Identity", "Dropout", "Dropout1d", "Dropout2d", "AlphaDropout", "FeatureAlphaDropout")
_ACTIVATIONS: dict[str, StepKind] = {
    "ReLU": "relu",
    "Sigmoid": "sigmoid",
    "Softmax": "softmax",
    "LogSoftmax": "softmax",  # the same probabilities, once they are exponentiated
}
# The children that these classes' forward() runs, in order. Any others are never used.
_RUNS = {
    "torchvision.models.vgg.VGG": ("features", "avgpool", "classifier"),
    "timm.models.vgg.VGG": ("features", "pre_logits", "head"),
}


class Module(NamedTuple):
    name: str  # its dotted path, which is empty for the model itself
    record: Record

    @property
    def kind(self) -> str:
        """The name of its class."""
        return own_name(self.record.maker)

    @property
    def settings(self) -> dict[str, Any]:
        return attributes(self.record)

    @property
    def children(self) -> list[Module]:
        named = self.settings["_modules"]
        keys = _RUNS.get(self.record.maker, named)
        return [Module(child_name(self.name, key), named[key]) for key in keys if named.get(key) is not None]

    @property
    def own_tensors(self) -> dict[str, Any]:
        found = {**self.settings.get("_parameters", {}), **self.settings.get("_buffers", {})}
        return {child_name(self.name, key): item for key, item in found.items() if item is not None}

    def descendants(self) -> Iterator[Module]:
        """Itself, and everything inside it."""
        yield self
        for child in self.children:
            yield from child.descendants()


def is_module(item: Any) -> bool:
    return isinstance(item, Record) and "_modules" in attributes(item)


def modules_in(record: Record) -> list[Module]:
    modules = list(islice(Module("", record).descendants(), _MAX_MODULES + 1))
    if len(modules) > _MAX_MODULES:
        raise WeightsError(f"it has over {_MAX_MODULES:,} layers, so it is not a VGG")
    return modules


def module_steps(record: Record, layers: dict[str, Parts]) -> list[Step]:
    """Raises WeightsError, naming the layer, for one that no VGG has or whose use isn't clear."""
    steps = _steps(Module("", record), layers)
    # forward() often flattens with no module for it. So each layer that reads a vector asks for that, and one stays.
    first = next((place for place, step in enumerate(steps) if step is FLATTEN), None)
    return [step for place, step in enumerate(steps) if step is not FLATTEN or place == first]


def _steps(module: Module, layers: dict[str, Parts]) -> list[Step]:
    name, maker, settings = module.name or module.kind, module.record.maker, module.settings
    if settings.get("_forward_hooks") or settings.get("_forward_pre_hooks") or "forward" in settings:
        raise unsupported(name, "a layer with a hook")
    if maker.startswith("torch.nn.modules.") and module.kind not in ("Sequential", "ModuleList", "ModuleDict"):
        return _layer_steps(module, layers.get(module.name, {}))
    if maker == "timm.models.vgg.ConvMlp":
        return _timm_hidden_steps(module, layers)
    if module.kind == "SelectAdaptivePool2d" and module.name.endswith("head.global_pool"):
        if settings["pool_type"] not in ("avg", "max"):
            raise unsupported(name, f"a pool of type {settings['pool_type']!r}")
        return []  # timm's head pools a map of one cell
    if module.name in layers:
        raise unsupported(name, f"a {module.kind} with tensors of its own")
    if maker == "torch.nn.modules.container.Sequential" or maker in _RUNS:
        return [step for child in module.children for step in _steps(child, layers)]
    if module.children:
        return _own_class_steps(module, layers)
    if module.kind in ("Flatten", "Identity"):  # people wrote these themselves before PyTorch had them
        return [FLATTEN] if module.kind == "Flatten" else []
    raise unsupported(name, f"a {module.kind}")


def _own_class_steps(module: Module, layers: dict[str, Parts]) -> list[Step]:
    """Its forward() is unknown, so its children must spell out the whole network as they stand."""
    steps: list[Step] = []
    for child in module.children:
        added = _steps(child, layers)
        before = [step.kind for step in steps if step is not FLATTEN]
        kinds = [step.kind for step in added if step is not FLATTEN]
        may_hide_relu = before[-1:] in (["conv"], ["dense"], ["scale"]) and kinds[:1] in (["conv"], ["dense"])
        may_be_moved = "dense" in before and kinds == ["scale"]  # to either side of a ReLU
        if may_hide_relu or may_be_moved:
            raise WeightsError(
                f"only the forward() of {module.kind[:30]} says what comes before layer {child.name[:30]}; "
                "save the layers as one nn.Sequential"
            )
        steps += added
    return steps


def _timm_hidden_steps(module: Module, layers: dict[str, Parts]) -> list[Step]:
    steps = [FLATTEN]
    for child in module.children:
        steps += [dense_step(child.name, layers[child.name])] if child.kind == "Conv2d" else _steps(child, layers)
    return steps


def _layer_steps(layer: Module, parts: Parts) -> list[Step]:
    """The steps of one of torch.nn's own layers."""
    name, kind = layer.name, layer.kind
    if kind == "Conv2d":
        step = conv_step(name, parts)
        _require(layer, stride=1, dilation=1, groups=1, padding_mode="zeros")
        if layer.settings["padding"] != "same":
            _require(layer, padding=parts["weight"].shape[2] // 2)
        return [step]
    if kind == "Linear":
        return [FLATTEN, dense_step(name, parts)]
    if kind in ("BatchNorm1d", "BatchNorm2d", "SyncBatchNorm"):
        step = norm_step(name, parts, layer.settings["eps"])
        return [FLATTEN, step] if kind == "BatchNorm1d" else [step]
    if kind == "MaxPool2d":
        _require(layer, kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=False)
        return [Step("pool", name)]
    if kind == "AdaptiveAvgPool2d":
        rows, columns = _pair(layer.settings["output_size"])
        if rows is None or rows != columns:
            raise unsupported(name, f"an adaptive pool to {rows} × {columns}")
        return [Step("average" if rows == 1 else "adaptive_pool", name)]
    if kind == "AdaptiveMaxPool2d":
        _require(layer, output_size=1)
        return [Step("max", name)]
    if kind == "AvgPool2d":
        _require(layer, padding=0)
        step = average_pool(name, layer.settings["kernel_size"], layer.settings["stride"])
        if step.windows == NO_POOL:  # which does nothing, and many CIFAR models end in it
            return []
        _require(layer, ceil_mode=False, divisor_override=None)
        return [step]
    if kind == "Flatten":
        _require(layer, start_dim=1, end_dim=-1)
        return [FLATTEN]
    if kind in _ACTIVATIONS:
        if layer.settings.get("dim") not in (None, 1, -1):
            raise unsupported(name, "a softmax across images")
        return [Step(_ACTIVATIONS[kind], name)]
    if kind in _NO_EFFECT or kind.endswith("Loss"):  # a model may keep its loss beside its layers
        return []
    raise unsupported(name, f"a {kind}")


def _require(layer: Module, **wanted: Any) -> None:
    """A setting that an old file lacks had only the usual value then."""
    for setting, value in wanted.items():
        found = layer.settings.get(setting, value)
        if _pair(found) != _pair(value):
            raise unsupported(layer.name, f"a {layer.kind} with {setting}={found}")


def _pair(setting: Any) -> tuple:
    """PyTorch takes one value for both rows and columns."""
    return tuple(setting) if isinstance(setting, tuple | list) else (setting, setting)
