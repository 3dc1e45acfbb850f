"""The dictionary of layers that the classic TensorFlow programs read."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from vgg16.errors import UsageError
from vgg16.model.architecture import CONFIGURATIONS
from vgg16.weights.model import OXFORD_MEAN, Weights

# Moving a mean into the bias is exact except at the padded border, where it errs by the shift itself.
_MOST_MEAN_SHIFT = 0.5


class _PortablePickler(pickle.Pickler):
    """NumPy 2 pickles name `numpy._core`, which NumPy 1 lacks. `numpy.ndarray` is in both."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return np.ndarray, ((0,), "b"), item.__reduce__()[2]
        return NotImplemented


def write_npy(weights: Weights, file: Path) -> None:
    """Raises UsageError for a model that those programs would run wrongly."""
    architecture = weights.architecture
    has_plain_body = architecture.name in CONFIGURATIONS and architecture.name != "vgg11-lrn"
    has_three_dense_layers = architecture.head == "fc" and (
        architecture.hidden is None or len(architecture.hidden) == 2
    )
    has_plain_ends = architecture.activation == "softmax" and architecture.columns is None
    if not (has_plain_body and has_plain_ends and (has_three_dense_layers or architecture.head == "none")):
        raise UsageError(
            "a classic .npy holds only plain convolutions and fc6 to fc8; use .keras or .onnx for this model"
        )
    layers = {name: list(pair) for name, pair in weights.items()}
    kernel, bias = layers["conv1_1"]
    shift = np.array(OXFORD_MEAN) - weights.mean
    if np.abs(shift).max() > _MOST_MEAN_SHIFT:
        raise UsageError("a classic .npy implies the Oxford mean, which is far from this model's; use .keras or .onnx")
    layers["conv1_1"] = [kernel, (bias + np.einsum("rcio,i->o", kernel, shift)).astype(np.float32)]
    with open(file, "wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "|O", "fortran_order": False, "shape": ()})
        _PortablePickler(stream, protocol=3).dump(np.array(layers))
