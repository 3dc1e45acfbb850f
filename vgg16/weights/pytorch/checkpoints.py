"""Finding the one VGG in whatever was given to torch.save."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from vgg16.errors import WeightsError
from vgg16.model.architecture import CONFIGURATIONS
from vgg16.weights.model import by_layer
from vgg16.weights.pickles import Record, attributes
from vgg16.weights.pytorch.class_names import find_class_names
from vgg16.weights.pytorch.layers import implied_pixels
from vgg16.weights.pytorch.modules import is_module, module_steps, modules_in
from vgg16.weights.pytorch.names import child_name, own_name, parent_name
from vgg16.weights.pytorch.state_dicts import is_body_convolution, state_dict_steps
from vgg16.weights.pytorch.tensors import Tensor, as_tensor, read_arrays
from vgg16.weights.steps import ForeignModel, natural_order

_MAX_DEPTH = 6  # of containers around a model
_CONVOLUTION_COUNTS = {sum(map(len, blocks)) for blocks in CONFIGURATIONS.values()}
# Counters, and the class weights of a loss, which play no part in a prediction.
_TRAINING_ONLY = re.compile(
    r"(.*\.)?(num_batches_tracked|n_averaged|total_ops|total_params|(criterion|loss|loss_fn)\.(pos_)?weight)"
)


class _Network(NamedTuple):
    path: str  # in the checkpoint
    tensors: dict[str, Any]
    source: Any  # the module or the state dict


def from_checkpoint(checkpoint: Any, shapes_only: bool) -> ForeignModel:
    """Raises WeightsError unless it holds exactly one VGG, which may be there several times."""
    items = list(_walk(checkpoint))
    network = _choose([network for path, item in items for network in _networks_in(path, item)], shapes_only)
    layers = by_layer(read_arrays(network.tensors, shapes_only))
    if is_module(network.source):
        steps = module_steps(network.source, layers)
    else:
        steps = state_dict_steps(layers, list(attributes(network.source).get("_metadata") or ()))
    has_head = any(step.kind == "dense" for step in steps)
    names = find_class_names(items) if has_head else None
    return ForeignModel(steps, "center", implied_pixels(steps), class_names=names)


def _walk(checkpoint: Any) -> Iterator[tuple[str, Any]]:
    """Everything in the checkpoint with its dotted path, the outermost first."""
    waiting, opened = deque([("", checkpoint, 0)]), set()
    while waiting:
        path, item, depth = waiting.popleft()
        if id(item) in opened:
            continue
        yield path, item
        if depth < _MAX_DEPTH and (contents := _contents(item)):
            opened.add(id(item))
            waiting += [
                (child_name(path, key), value, depth + 1) for key, value in contents if isinstance(key, str | int)
            ]


def _contents(item: Any) -> list[tuple[Any, Any]]:
    if is_module(item):  # its layers are no models of their own, but a wrapper's child may hold the class names
        own = [(key, value) for module in modules_in(item) for key, value in module.settings.items()]
        return [(key, value) for key, value in own if not str(key).startswith("_") and not is_module(value)]
    if isinstance(item, Record):
        return [*item.entries.items(), *attributes(item).items()]
    if isinstance(item, dict):
        return list(item.items())
    return list(enumerate(item)) if type(item) in (list, tuple) else []


def _networks_in(path: str, item: Any) -> list[_Network]:
    """The item, if it is a module or a state dict with convolutions."""
    if is_module(item):
        tensors = {name: value for module in modules_in(item) for name, value in module.own_tensors.items()}
        is_quantised = any(".quantized." in module.record.maker for module in modules_in(item))
    elif isinstance(item, dict):
        tensors = {key: value for key, value in item.items() if isinstance(key, str) and _is_torch_object(value)}
        is_quantised = any(own_name(key) == "zero_point" for key in tensors)
    else:
        return []
    if is_quantised:
        raise WeightsError("it is a quantised model; save it before it is quantised")
    tensors = {name: value for name, value in tensors.items() if not _TRAINING_ONLY.fullmatch(name)}
    convolutions = _convolutions(tensors)
    if not convolutions:
        return []
    first_layers = [name for name, tensor in convolutions.items() if tensor.shape[1] == 3]
    if len(first_layers) > 1 and not is_module(item):
        return _split(_Network(path, tensors, item), first_layers)
    return [_Network(path, tensors, item)]


def _is_torch_object(item: Any) -> bool:
    """A script may add its epoch or its class names to the state dict itself."""
    return isinstance(item, Tensor) or (
        isinstance(item, Record) and item.maker.startswith("torch.") and not is_module(item)
    )


def _convolutions(tensors: dict[str, Any]) -> dict[str, Tensor]:
    weights = {parent_name(key): as_tensor(item) for key, item in tensors.items() if own_name(key).startswith("weight")}
    return {name: tensor for name, tensor in weights.items() if tensor and is_body_convolution(name, len(tensor.shape))}


def _split(whole: _Network, first_layers: list[str]) -> list[_Network]:
    """One state dict may hold several networks, under prefixes such as `model.` and `ema.`."""
    paths = [name.split(".") for name in first_layers]
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    depth = len(list(shared)) + 1
    prefixes = dict.fromkeys(".".join(path[:depth]) for path in paths)
    parts = [
        _Network(
            child_name(whole.path, prefix),
            {name: item for name, item in whole.tensors.items() if name.startswith(f"{prefix}.")},
            whole.source,
        )
        for prefix in prefixes
    ]
    is_all = sum(len(part.tensors) for part in parts) == len(whole.tensors)  # or they are branches of one network
    return parts if is_all and all(map(_has_vgg_depth, parts)) else [whole]


def _has_vgg_depth(network: _Network) -> bool:
    return len(_convolutions(network.tensors)) in _CONVOLUTION_COUNTS


def _choose(networks: list[_Network], shapes_only: bool) -> _Network:
    if not networks:
        raise WeightsError("it holds no state dict or module with convolutions, so it is not a VGG")
    vggs = list(filter(_has_vgg_depth, networks)) or networks[:1]  # reading another network says what is wrong
    if not all(_are_same(vggs[0], other, shapes_only) for other in vggs[1:]):
        paths = ", ".join(network.path[:25] or "the top level" for network in vggs[:3])
        more = ", ..." if len(vggs) > 3 else ""
        raise WeightsError(f"it holds {len(vggs)} different models ({paths}{more}); save the one that you want alone")
    return next((network for network in vggs if is_module(network.source)), vggs[0])  # a module says more


def _are_same(first: _Network, second: _Network, shapes_only: bool) -> bool:
    """Whether they hold equal tensors, under whatever prefix."""
    if len(first.tensors) != len(second.tensors):
        return False
    for name, other_name in zip(*(sorted(each.tensors, key=natural_order) for each in (first, second)), strict=True):
        (array,) = read_arrays({name: first.tensors[name]}, shapes_only).values()
        (other,) = read_arrays({other_name: second.tensors[other_name]}, shapes_only).values()
        if array.shape != other.shape or not (shapes_only or np.array_equal(array, other)):
            return False
    return True
