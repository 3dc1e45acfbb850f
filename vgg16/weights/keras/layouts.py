"""Where Keras keeps each layer's arrays in an HDF5 file. There are three layouts.

- By class, in .keras and .weights.h5: `layers/functional/layers/conv2d_1/vars/0`.
- By name, in other .h5 files: a group a layer, in which a nested model's arrays lie together.
- By number, in the earliest files: `layer_1/param_0`.
"""

import re
from dataclasses import dataclass, field

import numpy as np

from vgg16.errors import WeightsError
from vgg16.weights.keras.configs import Layer
from vgg16.weights.keras.hdf5 import Contents, is_training_state
from vgg16.weights.steps import natural_order

_KERAS_1_ENDING = re.compile(r"_(W|b|gamma|beta|running_mean|running_std)(_\d+)?(:0)?$")


@dataclass
class Stored:
    """What the file holds of one layer."""

    name: str
    path: tuple[str, ...]  # the groups of the models around it, and then its own
    arrays: list[np.ndarray] = field(default_factory=list)


class Layout:
    """A file's layers. By class they are in order only within a class, and by name only outside nested models."""

    def __init__(self, contents: Contents) -> None:
        self.is_by_class = "layers" in contents.groups or any(path.startswith("layers/") for path in contents.groups)
        self.is_by_number = "layer_0" in contents.groups and "layer_names" not in contents.groups[""]
        self.layers = _by_class(contents) if self.is_by_class else _by_name(contents)
        self.backend: str | None = contents.groups[""].get("backend")
        self.array_names = list(contents.arrays)

    def take(self, layer: Layer, count: int) -> list[np.ndarray]:
        """The arrays of a layer in the config, which no other layer can then have."""
        found = self._find(layer)
        arrays = [array for stored in found for array in stored.arrays]
        if len(arrays) != count:
            raise WeightsError(f"layer {layer.name[:60]} has {len(arrays)} arrays in the file, not {count}")
        for stored in found:
            stored.arrays = []
        return arrays

    def _find(self, layer: Layer) -> list[Stored]:
        if self.is_by_class:
            path = tuple(group_name(kind) + (f"_{number}" if number else "") for kind, number in layer.places)
            return [stored for stored in self.layers if stored.path == path]
        group = [stored for stored in self.layers if stored.path[0] == layer.names[0]]
        if len(layer.names) == 1:
            return group
        # TensorFlow 1 adds a number to the names of a model's arrays when it is built a second time.
        renamed = [stored for stored in group if without_number(stored.path[-1]) == layer.name]
        return [stored for stored in group if stored.path[-1] == layer.name] or renamed


def group_name(kind: str) -> str:
    """Keras's spelling of a class as a group or a default name: MaxPooling2D is max_pooling2d, and ReLU is re_lu."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", kind).lower()


def without_number(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _by_class(contents: Contents) -> list[Stored]:
    layers = {}
    for path in sorted([*contents.groups, *contents.arrays], key=natural_order):
        owner, has_variables, _ = path.partition("/vars")
        if has_variables and owner.startswith("layers/") and owner not in layers:
            groups = tuple(part for part in owner.split("/") if part != "layers")
            layers[owner] = Stored(contents.groups.get(f"{owner}/vars", {}).get("name") or groups[-1], groups)
        if path in contents.arrays:
            if owner not in layers:
                raise WeightsError(f"it has an array outside its layers, {path[:60]}, which a VGG doesn't have")
            layers[owner].arrays.append(contents.arrays[path])
    return list(layers.values())


def _by_name(contents: Contents) -> list[Stored]:
    """This serves the numbered layout too, where the groups' names give the order."""
    root = "model_weights" if "model_weights" in contents.groups else ""
    prefix = f"{root}/" if root else ""
    inside = {path.removeprefix(prefix): array for path, array in contents.arrays.items() if path.startswith(prefix)}
    present = sorted({path.partition("/")[0] for path in inside}, key=natural_order)
    layers = []
    for name in contents.groups[root].get("layer_names", present):
        paths = contents.groups.get(prefix + name, {}).get("weight_names")
        if paths is None:
            paths = [path.removeprefix(f"{name}/") for path in inside if path.startswith(f"{name}/")]
            paths.sort(key=lambda path: -inside[f"{name}/{path}"].ndim)  # the kernel before the bias
        owners: dict[str, list[np.ndarray]] = {}
        for path in paths:
            if not is_training_state(path):
                owners.setdefault(_owner(path), []).append(inside[f"{name}/{path}"])
        if len(owners) > 1:
            layers += [Stored(owner, (name, owner), arrays) for owner, arrays in owners.items()]
        else:
            owner, arrays = next(iter(owners.items()), (name, []))
            layers.append(Stored(name, (name, owner), arrays))
    return layers


def _owner(array_name: str) -> str:
    """The layer in `model/dense/kernel:0` or in Keras 1's `dense_W:0`. Some names, such as `param_0`, give none."""
    if "/" in array_name:
        return array_name.split("/")[-2]
    ending = _KERAS_1_ENDING.search(array_name)
    return array_name[: ending.start()] if ending else ""
