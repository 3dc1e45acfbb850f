"""Safetensors files: our own self-describing format, and PyTorch state dicts."""

import json
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import save

from vgg16.errors import WeightsError
from vgg16.weights import pytorch
from vgg16.weights.model import DESCRIPTION_KEY, Weights, stand_in
from vgg16.weights.steps import ForeignModel


def write(weights: Weights, file: Path) -> None:
    """Write our format."""
    metadata = {DESCRIPTION_KEY: json.dumps(weights.versioned_description())}
    file.write_bytes(save(weights.named_arrays(), metadata))  # save_file hides OSError


def read(file: Path, shapes_only: bool) -> Weights | ForeignModel:
    """Our format, or else a PyTorch state dict."""
    with safe_open(file, "numpy") as archive:
        described = (archive.metadata() or {}).get(DESCRIPTION_KEY)
        if not described:
            return pytorch.read_safetensors(file, shapes_only)
        for key in (keys := archive.keys()):
            if (dtype := archive.get_slice(key).get_dtype()).startswith(("BF", "F8")):
                raise WeightsError(f"{key} holds {dtype}; save the weights as float32 or float16")
        if shapes_only:
            tensors = {key: stand_in(tuple(archive.get_slice(key).get_shape())) for key in keys}
        else:
            tensors = {key: archive.get_tensor(key) for key in keys}
    return Weights.from_description(tensors, json.loads(described))
