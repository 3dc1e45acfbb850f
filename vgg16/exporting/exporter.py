"""Handing the weights to other tools."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from vgg16.errors import UsageError, require_choice
from vgg16.exporting.classic_npy import write_npy
from vgg16.exporting.recipes import recipe_in_words
from vgg16.files import PathLike, claimed, replacing
from vgg16.images.crops import CROPS
from vgg16.weights import Weights, WeightsSource, as_weights, chosen_file, safetensors_file
from vgg16.weights.model import DESCRIPTION_KEY


def export(path: PathLike, weights: WeightsSource = None, overwrite: bool = False, *, crop: str | None = None) -> None:
    """Write weights for another tool.

    Args:
        path: Its ending chooses the format: .npy, .keras, .onnx or .safetensors.
        weights: A path or Weights. The default is as for `load_weights`.
        overwrite: Replace an existing file, unless it is the one that the weights came from.
        crop: The recipe to record. The default is the one that the weights carry.

    Raises:
        UsageError: The ending is unknown, the format can't hold this model, or the file may not be replaced.
        WeightsError: The weights can't be fetched, read or used.
        StorageError: The file can't be written.
    """
    write = writer_for(path)
    if crop is not None:
        require_choice("the crop", crop, CROPS)
        if write is write_npy:
            raise UsageError("a classic .npy has no place for a `crop`")
    with claimed(path, overwrite, [chosen_file(weights)]), replacing(path) as partial:
        loaded = as_weights(weights)
        write(replace(loaded, crop=crop or loaded.crop), partial)


def writer_for(path: PathLike) -> Callable[[Weights, Path], None]:
    """The function that writes a file of this name. Raises UsageError for an unknown ending."""
    writers = {".npy": write_npy, ".keras": _write_keras, ".onnx": _write_onnx, ".safetensors": safetensors_file.write}
    if (suffix := Path(path).suffix) not in writers:
        raise UsageError(f"the output's name must end in {', '.join(writers)}, and {path} doesn't")
    return writers[suffix]


def _write_keras(weights: Weights, file: Path) -> None:
    from vgg16.engines.graph.keras_model import build_graph

    build_graph(weights).save(file)
    with zipfile.ZipFile(file, "a") as archive:  # Keras passes over members that it doesn't know
        description = {**weights.versioned_description(), "recipe": recipe_in_words(weights)}
        archive.writestr(f"{DESCRIPTION_KEY}.json", json.dumps(description))


def _write_onnx(weights: Weights, file: Path) -> None:
    from vgg16.exporting.onnx_model import onnx_model

    file.write_bytes(onnx_model(weights).SerializeToString())
