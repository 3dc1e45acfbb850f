"""Safetensors files: our own self-describing format, and the layouts of timm and torchvision."""

import json
import re
from math import isqrt
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from vgg16.errors import WeightsError
from vgg16.weights.identify import identify
from vgg16.weights.model import Pair, Weights, by_layer, pair_up, stand_in

FORMAT_VERSION = 1
_METADATA_KEY = "vgg16-classify"
_TORCH_MEAN, _TORCH_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_TORCH_DENSE = {
    "pre_logits.fc1": "fc6",
    "pre_logits.fc2": "fc7",
    "head.fc": "fc8",
    "classifier.0": "fc6",
    "classifier.3": "fc7",
    "classifier.6": "fc8",
}


def write(weights: Weights, file: Path) -> None:
    description = json.dumps({"version": FORMAT_VERSION, **weights.describe()})
    file.write_bytes(save(weights.named_arrays(), {_METADATA_KEY: description}))  # save_file hides OSError


def read(file: Path, shapes_only: bool) -> Weights:
    with safe_open(file, "numpy") as archive:
        described = (archive.metadata() or {}).get(_METADATA_KEY)
        for key in (keys := archive.keys()):
            if "running_mean" in key:
                raise WeightsError("it is a VGG with batch normalisation; use a plain one, without `_bn`")
            if (dtype := archive.get_slice(key).get_dtype()).startswith(("BF", "F8")):
                raise WeightsError(f"{key} holds {dtype}; save the weights as float32 or float16")
        if shapes_only:
            tensors = {key: stand_in(tuple(archive.get_slice(key).get_shape())) for key in keys}
        else:
            tensors = {key: archive.get_tensor(key) for key in keys}
    if not described:
        return _from_torch(pair_up(by_layer(tensors), "weight", "bias"))
    description = json.loads(described)
    if description["version"] != FORMAT_VERSION:
        raise WeightsError(f"it has format version {description['version']}; upgrade vgg16-classify to open it")
    return Weights.from_description(tensors, description)


def _from_torch(layers: dict[str, Pair]) -> Weights:
    arrays = {}
    positions = sorted(int(match[1]) for name in layers if (match := re.fullmatch(r"features\.(\d+)", name)))
    block, number, previous = 1, 0, -2
    for position in positions:
        # A convolution and its ReLU take two positions, so an odd gap means a pool came between.
        block, number = (block + 1, 1) if (position - previous) % 2 else (block, number + (position - previous) // 2)
        kernel, bias = layers.pop(f"features.{position}")
        arrays[f"conv{block}_{number}"] = (kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel, bias)
        previous = position
    channels = arrays["conv5_1"][1].size if "conv5_1" in arrays else 1
    for torch_name, (kernel, bias) in layers.items():
        name = _TORCH_DENSE.get(torch_name, torch_name)
        rows = kernel.reshape(len(kernel), -1)
        side = isqrt(rows.shape[1] // channels)
        if name == "fc6" and side * side * channels == rows.shape[1]:
            rows = rows.reshape(len(rows), channels, -1).transpose(0, 2, 1).reshape(rows.shape)
        arrays[name] = (rows.T, bias)
    if "conv1_1" in arrays and (first := arrays["conv1_1"])[0].shape[2:3] == (3,) and first[0].dtype.kind == "f":
        # The std and the channel order fold into the kernel. The mean can't: the border is padded after it.
        arrays["conv1_1"] = ((first[0] / (255 * _TORCH_STD[:, None]))[:, :, ::-1], first[1])
    return identify(arrays, tuple(round(255 * float(value), 4) for value in _TORCH_MEAN[::-1]), "center")
