"""The two kinds of file that Keras writes: HDF5, and the .keras zip that holds one."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from vgg16.errors import WeightsError
from vgg16.weights.keras import archives, hdf5
from vgg16.weights.keras.configs import entries_of, layer_chain, parse
from vgg16.weights.keras.layouts import Layout
from vgg16.weights.keras.weights_only import from_weights
from vgg16.weights.keras.whole_models import from_layers
from vgg16.weights.model import DESCRIPTION_KEY, Weights
from vgg16.weights.steps import ForeignModel, Step

_WEIGHTS_MEMBER, _OUR_MEMBER = "model.weights.h5", f"{DESCRIPTION_KEY}.json"


def read_h5(file: Path, shapes_only: bool) -> ForeignModel:
    """A whole model, or its weights alone, from any version of Keras."""
    with open(file, "rb") as stream:
        contents = hdf5.read_contents(stream, shapes_only)
    if config := contents.groups[""].get("model_config"):
        model = from_layers(layer_chain(parse(config)), Layout(contents))
        return _with_loss(model, json.loads(contents.groups[""].get("training_config") or "{}"))
    return from_weights(Layout(contents))


def read_keras(file: Path, shapes_only: bool) -> Weights | ForeignModel:
    """A .keras file. One that we exported describes itself, so it may have any of our architectures."""
    with zipfile.ZipFile(file) as archive:
        archives.check_members(archive)
        if _WEIGHTS_MEMBER not in archive.namelist():
            raise WeightsError(f"it has no {_WEIGHTS_MEMBER}; save the model again with `model.save`, in one piece")
        config = parse(archives.read_text(archive, "config.json"))
        description = archives.read_text(archive, _OUR_MEMBER) if _OUR_MEMBER in archive.namelist() else None
        with archives.open_seekable(archive, _WEIGHTS_MEMBER) as stream:
            layout = Layout(hdf5.read_contents(stream, shapes_only))
    if description is None:
        return _with_loss(from_layers(layer_chain(config), layout), config.get("compile_config") or {})
    named = {}
    for layer in entries_of(config):
        if layer.kind in ("Conv2D", "Dense"):
            named[f"{layer.name}.kernel"], named[f"{layer.name}.bias"] = layout.take(layer, 2)
    return Weights.from_description(named, json.loads(description))


def _with_loss(model: ForeignModel, training: dict[str, Any]) -> ForeignModel:
    """A binary loss on bare scores has their sigmoid in it, so they are independent labels."""
    if model.steps and model.steps[-1].kind == "dense" and "binary" in str(training.get("loss")).lower():
        return replace(model, steps=[*model.steps, Step("sigmoid", model.steps[-1].name)])
    return model
