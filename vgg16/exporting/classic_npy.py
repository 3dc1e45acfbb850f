"""The dictionary of layers that the classic TensorFlow programs read."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from vgg16.errors import UsageError
from vgg16.model.architecture import CONFIGURATIONS, STRIDE
from vgg16.weights.model import OXFORD_MEAN, Pair, Weights

# Moving a mean into the bias is exact except at the padded border, where it errs by the shift itself.
_MOST_MEAN_SHIFT = 0.5
_WIDEST_ADDED_LAYER = 8192  # whose square kernel takes 270 MB


class _PortablePickler(pickle.Pickler):
    """NumPy 2 pickles name `numpy._core`, which NumPy 1 lacks. `numpy.ndarray` is in both."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return np.ndarray, ((0,), "b"), item.__reduce__()[2]
        return NotImplemented


def write_npy(weights: Weights, file: Path) -> None:
    """Raises UsageError for a model that those programs would run wrongly."""
    if lack := _what_it_lacks(weights):
        raise UsageError(f"a classic .npy can't hold {lack}; use .keras or .onnx for this model")
    layers = {name: list(pair) for name, pair in weights.items() if name.startswith("conv")}
    if weights.architecture.classes:
        layers |= zip(("fc6", "fc7", "fc8"), map(list, _three_dense_layers(weights)), strict=True)
    kernel, bias = layers["conv1_1"]
    shift = np.array(OXFORD_MEAN) - weights.mean
    layers["conv1_1"] = [kernel, (bias + np.einsum("rcio,i->o", kernel, shift)).astype(np.float32)]
    with open(file, "wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "|O", "fortran_order": False, "shape": ()})
        _PortablePickler(stream, protocol=3).dump(np.array(layers))


def _what_it_lacks(weights: Weights) -> str | None:
    architecture = weights.architecture
    if architecture.name not in CONFIGURATIONS or architecture.name == "vgg11-lrn":
        return f"the first block of {architecture.name}"
    if architecture.head not in ("fc", "average", "none"):
        return "a global max pool" if architecture.head == "max" else "a head that pools several blocks"
    if len(architecture.hidden or ()) > 2:
        return "more than three dense layers"
    if architecture.activation != "softmax":
        return "independent labels"
    if np.abs(np.array(OXFORD_MEAN) - weights.mean).max() > _MOST_MEAN_SHIFT:
        return "a model whose pixels aren't centred on ImageNet's mean"
    if architecture.classes and (architecture.columns or architecture.size % STRIDE):  # only fc6's rows give the size
        return "an input of {} × {}".format(*architecture.input_shape)
    return None


def _three_dense_layers(weights: Weights) -> list[Pair]:
    """A head of up to three layers as exactly three that compute the same."""
    architecture = weights.architecture
    pairs = [weights[name] for name, layer in architecture.weighted.items() if layer.kind == "dense"]
    kernel, bias = pairs[0]
    if architecture.head == "average":
        cells = (architecture.size // STRIDE) ** 2
        pairs[0] = kernel, bias = np.tile(kernel / cells, (cells, 1)), bias
    if len(pairs) == 1:  # scores get past a ReLU as their positive and negative parts
        same, zeros = _identity(len(bias))
        pairs = [(np.hstack([kernel, -kernel]), np.hstack([bias, -bias])), (np.vstack([same, -same]), zeros)]
    if len(pairs) == 2:  # a second ReLU changes nothing
        pairs.insert(1, _identity(len(pairs[0][1])))
    return pairs


def _identity(units: int) -> Pair:
    if units > _WIDEST_ADDED_LAYER:
        raise UsageError("a classic .npy can't hold so wide a head of under three layers; use .keras or .onnx")
    return np.eye(units, dtype=np.float32), np.zeros(units, np.float32)
