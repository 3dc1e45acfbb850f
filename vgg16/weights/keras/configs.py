"""A model's JSON config, from any version of Keras, as one chain of layers."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from vgg16.errors import WeightsError
from vgg16.weights.steps import unsupported

_MODELS = ("Sequential", "Functional", "Model")
_EARLIER_NAMES = {
    "Convolution2D": "Conv2D",
    "batch_input_shape": "batch_shape",
    "border_mode": "padding",
    "subsample": "strides",
    "dim_ordering": "data_format",
    "bias": "use_bias",
}


@dataclass(frozen=True)
class Output:
    """Among a call's arguments, the output of another layer."""

    layer: str


@dataclass(frozen=True)
class Layer:
    """A layer, an operation on tensors, or a nested model."""

    kind: str  # its class, or the function that a tf.keras operation wraps
    name: str
    config: dict[str, Any]
    calls: list  # as the file gives them
    names: tuple[str, ...]  # of the models around it, without the outermost, and then its own
    places: tuple[tuple[str, int], ...]  # for each of those: its class, and how many of that class come before it
    arguments: tuple = ()


def parse(text: str) -> dict[str, Any]:
    """JSON, with the wrappers that Keras puts around tuples, slices and arrays taken off."""
    return json.loads(text, object_hook=_unwrapped)


def layer_chain(model: dict[str, Any]) -> list[Layer]:
    """The layers in the order that they run, with nested models opened. Branches are refused."""
    kind = model["class_name"]
    if kind not in _MODELS:
        raise WeightsError(f"it is a {kind[:60]}, whose code isn't in the file; save a Sequential or Functional model")
    return list(_chain(Layer(kind, "", _config_of(model), [], (), ())))


def entries_of(model: dict[str, Any]) -> Iterator[Layer]:
    """The outermost model's layers, however they are connected."""
    return _entries(model["config"]["layers"], (), ())


def _entries(entries: list, names: tuple[str, ...], places: tuple[tuple[str, int], ...]) -> Iterator[Layer]:
    earlier: Counter[str] = Counter()
    for entry in entries:
        kind, config = _EARLIER_NAMES.get(entry["class_name"], entry["class_name"]), _config_of(entry)
        name = str(entry.get("name") or config.get("name", kind))
        if (entry.get("module") or "keras").partition(".")[0] not in ("keras", "tf_keras", "tensorflow"):
            raise unsupported(name, f"a custom {kind}")
        place = kind, earlier[kind]
        earlier[kind] += 1
        if kind in ("TFOpLambda", "SlicingOpLambda"):
            kind = f"tf.{config['function']}"
        yield Layer(kind, name, config, entry.get("inbound_nodes", []), (*names, name), (*places, place))


def _config_of(entry: dict[str, Any]) -> dict[str, Any]:
    if isinstance(entry["config"], list):  # an early Sequential
        return {"layers": entry["config"]}
    return {_EARLIER_NAMES.get(key, key): value for key, value in entry["config"].items()}


def _chain(model: Layer) -> Iterator[Layer]:
    layers = _entries(model.config["layers"], model.names, model.places)
    for layer in layers if model.kind == "Sequential" else _unbranched(layers, model.config["output_layers"]):
        yield from _chain(layer) if layer.kind in _MODELS else [layer]


def _unbranched(layers: Iterator[Layer], outputs: list) -> Iterator[Layer]:
    """A functional model lists each layer after those that it reads, so in a chain it reads the one before."""
    previous: list[Output] = []
    channels: dict[Output, int] = {}
    for layer in layers:
        layer = replace(layer, arguments=_arguments(layer))
        sources = list(_outputs_in(layer.arguments))
        # Keras 3's preprocess_input takes the channels apart and stacks them in reverse, which is no real branch.
        match layer.kind, layer.arguments:
            case "GetItem", (source, [first, int(channel)]) if first is ... and [source] == previous:
                channels[Output(layer.name)] = channel
                continue
            case "Stack", _ if [channels.get(source) for source in sources] == [2, 1, 0]:
                layer, sources, channels = replace(layer, kind="Flip"), previous, {}
        if sources != previous or channels:
            raise unsupported(layer.name, "part of a branch" if sources else "a second input")
        previous = [Output(layer.name)]
        yield layer
    if isinstance(outputs, dict):
        outputs = list(outputs.values())
    for name, *_ in [outputs] if isinstance(outputs[0], str) else outputs:
        if [Output(name)] != previous:
            raise unsupported(name, "a second output")


def _arguments(layer: Layer) -> tuple:
    """The values that a layer was called on, whether by position or by name."""
    if not layer.calls:
        return ()
    if len(layer.calls) > 1:
        raise unsupported(layer.name, "a layer that is used twice")
    call = layer.calls[0]
    if isinstance(call, dict):  # Keras 3
        values, named = call["args"], call["kwargs"]
    else:  # each input is [layer, call number, output number, named arguments]
        inputs = [call] if isinstance(call[0], str) else call
        values = [item[2] if item[0] == "_CONSTANT_VALUE" else Output(item[0]) for item in inputs]
        named = inputs[0][3] if len(inputs[0]) > 3 else {}
        named = {key: Output(value[0]) if _is_reference(value) else value for key, value in named.items()}
    # Early versions of Keras 3 record a random layer's default of True, which `predict` overrides.
    if named.get("training") and not (isinstance(call, dict) and layer.kind.startswith("Random")):
        raise unsupported(layer.name, "a layer that stays in training mode")
    return *values, *(value for key, value in named.items() if key not in ("training", "mask", "name"))


def _is_reference(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 3 and isinstance(value[0], str)


def _outputs_in(value: Any) -> Iterator[Output]:
    if isinstance(value, Output):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _outputs_in(item)


def _unwrapped(item: dict[str, Any]) -> Any:
    match item:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": [name, *_]}}:
            return Output(name)
        case {"class_name": "__tuple__" | "__tensor__" | "__numpy__", "config": {"value": value}}:
            return value
        case {"class_name": "__tuple__", "items": value} | {"class_name": "__slice__", "config": value}:
            return value
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"start": start, "stop": stop, "step": step}:
            return slice(start, stop, step)
    return item
