"""The three files in which the Oxford weights circulate: vgg16.npy, vgg16_weights.npz and Keras .h5."""

import re
from pathlib import Path
from typing import IO

import numpy as np

from vgg16.errors import WeightsError
from vgg16.weights.identify import identify
from vgg16.weights.model import OXFORD_MEAN, Weights, check_unpacked_size, pair_up, stand_in
from vgg16.weights.pickles import load_arrays

_KERAS_DENSE = {"fc1": "fc6", "fc2": "fc7", "predictions": "fc8"}


def read_npy(file: Path, shapes_only: bool) -> Weights:
    with open(file, "rb") as stream:
        _, dtype = _npy_header(stream)
        layers = load_arrays(stream, shapes_only) if dtype.hasobject else None
    if not isinstance(layers, dict):
        raise WeightsError("it is a NumPy file that holds no dictionary of layers; use a vgg16.npy")
    parts = {}
    for name, layer in layers.items():
        if isinstance(layer, list) and len(layer) == 2:
            layer = {"weights": layer[0], "biases": layer[1]}
        if not isinstance(layer, dict) or not all(isinstance(array, np.ndarray) for array in layer.values()):
            raise WeightsError(f"layer {name} is not a pair of arrays")
        parts[name] = layer
    return identify(pair_up(parts, "weights", "biases"), OXFORD_MEAN, "square")


def read_npz(file: Path, shapes_only: bool) -> Weights:
    parts: dict[str, dict] = {}
    with np.load(file) as archive:
        check_unpacked_size(sum(member.file_size for member in archive.zip.infolist()))
        for key in archive.files:
            if not (match := re.fullmatch(r"(\w+)_([Wb])", key)):
                raise WeightsError(f"it is a zip file holding {key!r}; a weights .npz holds conv1_1_W and so on")
            array = stand_in(_npy_header(archive.zip.open(f"{key}.npy"))[0]) if shapes_only else archive[key]
            parts.setdefault(match[1], {})[match[2]] = array
    if (first := parts.get("conv1_1", {}).get("W")) is not None and first.ndim == 4:
        parts["conv1_1"]["W"] = first[:, :, ::-1]  # this file takes RGB
    return identify(pair_up(parts, "W", "b"), OXFORD_MEAN, "square")


def read_h5(file: Path, shapes_only: bool) -> Weights:
    import h5py

    parts: dict[str, dict] = {}

    def collect(path: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            if item.external or item.is_virtual:
                raise WeightsError(f"{path} points into another file; save the weights as one file")
            layer = path.partition("/")[0]
            name = _KERAS_DENSE.get(layer) or re.sub(r"^block(\d)_conv(\d)$", r"conv\1_\2", layer)
            part = "bias" if item.ndim == 1 else "kernel"
            found = parts.setdefault(name, {})
            found[path if part in found else part] = item

    with h5py.File(file, "r") as archive:
        archive.get("model_weights", archive).visititems(collect)
        check_unpacked_size(sum(item.nbytes for found in parts.values() for item in found.values()))
        for found in parts.values():
            for part, item in found.items():
                found[part] = stand_in(item.shape) if shapes_only else item[()]
    return identify(pair_up(parts, "kernel", "bias"), OXFORD_MEAN, "square")


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype
