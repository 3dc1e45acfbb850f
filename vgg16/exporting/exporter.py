"""Handing the weights to other tools."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from vgg16.errors import UsageError
from vgg16.files import PathLike, claimed, replacing
from vgg16.model.architecture import CONFIGURATIONS
from vgg16.weights import Weights, WeightsSource, as_weights, chosen_file, safetensors_file
from vgg16.weights.model import OXFORD_MEAN

# Moving a mean into the bias is exact except at the padded border, where it errs by the shift itself.
_MOST_MEAN_SHIFT = 0.5


def export(path: PathLike, weights: WeightsSource = None, overwrite: bool = False) -> None:
    """Write `.npy`, `.keras`, `.onnx` or `.safetensors`, by the name's ending."""
    write = writer_for(path)
    with claimed(path, overwrite, [chosen_file(weights)]), replacing(path) as partial:
        write(as_weights(weights), partial)


def writer_for(path: PathLike) -> Callable[[Weights, Path], None]:
    writers = {".npy": _write_npy, ".keras": _write_keras, ".onnx": _write_onnx, ".safetensors": safetensors_file.write}
    if (suffix := Path(path).suffix) not in writers:
        raise UsageError(f"the output's name must end in {', '.join(writers)}, and {path} doesn't")
    return writers[suffix]


def _write_keras(weights: Weights, file: Path) -> None:
    from vgg16.engines.graph.network import build_graph

    build_graph(weights).save(file)


def _write_onnx(weights: Weights, file: Path) -> None:
    from vgg16.exporting.onnx_model import onnx_model

    file.write_bytes(onnx_model(weights).SerializeToString())


class _PortablePickler(pickle.Pickler):
    """NumPy 2 pickles name `numpy._core`, which NumPy 1 lacks. `numpy.ndarray` is in both."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return np.ndarray, ((0,), "b"), item.__reduce__()[2]
        return NotImplemented


def _write_npy(weights: Weights, file: Path) -> None:
    architecture = weights.architecture
    if architecture.name not in CONFIGURATIONS or architecture.name == "vgg11-lrn" or architecture.head != "fc":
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
