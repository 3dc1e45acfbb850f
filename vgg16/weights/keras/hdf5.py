"""An HDF5 file as plain dictionaries. Nothing that it points to in another file is opened."""

import io
import re
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from vgg16.errors import WeightsError
from vgg16.weights.keras.heaps import HeapCheckingFile
from vgg16.weights.model import check_unpacked_size, stand_in

_ATTRIBUTES = ("model_config", "training_config", "backend", "layer_names", "weight_names", "name")
_TRAINING_STATE = re.compile(r"(^|/)_?(optimizer(_weights)?|(compile_)?metrics)/|seed_generator|StateVar")


@dataclass(frozen=True)
class Contents:
    """Everything by its path. The root is the group with the empty path."""

    arrays: dict[str, np.ndarray]
    groups: dict[str, dict[str, Any]]  # each one's attributes, as text or lists of text


def read_contents(stream: io.RawIOBase | io.BufferedIOBase, shapes_only: bool) -> Contents:
    datasets: dict[str, h5py.Dataset] = {}
    groups: dict[str, dict[str, Any]] = {}

    def collect(path: str, item: h5py.HLObject) -> None:
        # Keras 2 wrote backslashes on Windows, and for a while had another name for a model's list of layers.
        path = path.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
        if _points_elsewhere(item):
            raise WeightsError(f"{path[:60] or 'it'} points into another file; save the weights as one file")
        if isinstance(item, h5py.Group):
            groups[path] = {name: _attribute(item, name) for name in _ATTRIBUTES if name in item.attrs}
        elif isinstance(item, h5py.Dataset) and not is_training_state(path):
            if item.dtype.kind not in "fiu":
                raise WeightsError(f"{path[:60]} holds {item.dtype.name}; save the weights as float32 or float16")
            datasets[path] = item

    with h5py.File(HeapCheckingFile(stream), "r") as file:
        collect("", file)
        file.visititems(collect)  # which follows no links
        check_unpacked_size(sum(item.nbytes for item in datasets.values()))
        arrays = {path: stand_in(item.shape) if shapes_only else item[...] for path, item in datasets.items()}
    return Contents(arrays, groups)


def is_training_state(path: str) -> bool:
    """Whether an array belongs to the optimizer, to a metric or to a random number generator."""
    return bool(_TRAINING_STATE.search(path))


def _points_elsewhere(item: h5py.HLObject) -> bool:
    if isinstance(item, h5py.Group):
        return any(isinstance(item.get(name, getlink=True), h5py.ExternalLink) for name in item)
    return isinstance(item, h5py.Dataset) and bool(item.external or item.is_virtual)


def _attribute(group: h5py.Group, name: str) -> str | list:
    dtype = group.attrs.get_id(name).dtype
    if dtype.kind != "f" and not h5py.check_string_dtype(dtype):  # an empty list is stored as floats
        raise ValueError(f"the attribute {name} is not text")  # reading a damaged type can crash HDF5
    return _as_text(group.attrs[name])


def _as_text(value: Any) -> str | list:
    if isinstance(value, np.ndarray):
        return [_as_text(item) for item in value.flat]
    return value.decode() if isinstance(value, bytes) else str(value)
