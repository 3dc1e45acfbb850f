"""The two NumPy files in which the Oxford weights circulate: vgg16.npy and vgg16_weights.npz."""

import re
from math import isqrt
from pathlib import Path
from typing import IO

import numpy as np

from vgg16.errors import WeightsError
from vgg16.model.architecture import STRIDE
from vgg16.weights.model import Pair, check_unpacked_size, pair_up, stand_in
from vgg16.weights.pickles import load_arrays
from vgg16.weights.steps import ForeignModel, Step, StepKind


def read_npy(file: Path, shapes_only: bool) -> ForeignModel:
    """A pickled dictionary of layers, each `[W, b]`, `{0: W, 1: b}` or `{"weights": W, "biases": b}`."""
    with open(file, "rb") as stream:
        _, dtype = _npy_header(stream)
        layers = load_arrays(stream, shapes_only) if dtype.hasobject else None
    if not isinstance(layers, dict):
        raise WeightsError("it is a NumPy file that holds no dictionary of layers; use a vgg16.npy")
    parts = {}
    for name, layer in layers.items():
        if isinstance(layer, dict) and set(layer) == {"0", "1"}:
            layer = [layer["0"], layer["1"]]
        if isinstance(layer, list) and len(layer) == 2:
            layer = {"weights": layer[0], "biases": layer[1]}
        if not isinstance(layer, dict) or not all(isinstance(array, np.ndarray) for array in layer.values()):
            raise WeightsError(f"layer {name[:60]} is not a pair of arrays")
        parts[name] = layer
    return _model(pair_up(parts, "weights", "biases"), "bgr-mean")


def read_npz(file: Path, shapes_only: bool) -> ForeignModel:
    """An archive of conv1_1_W, conv1_1_b and so on."""
    parts: dict[str, dict] = {}
    with np.load(file) as archive:
        check_unpacked_size(sum(member.file_size for member in archive.zip.infolist()))
        for key in archive.files:
            if not (match := re.fullmatch(r"(\w+)_([Wb])", key)):
                raise WeightsError(f"it is a zip file holding {key[:60]!r}; a weights .npz holds conv1_1_W and so on")
            array = stand_in(_npy_header(archive.zip.open(f"{key}.npy"))[0]) if shapes_only else archive[key]
            parts.setdefault(match[1], {})[match[2]] = array
    return _model(pair_up(parts, "W", "b"), "rgb-mean")


def _model(layers: dict[str, Pair], pixels: str) -> ForeignModel:
    """The names give the order: conv1_1 and so on, and then fc6 to fc8."""
    if "conv1_1" not in layers:
        raise WeightsError("it holds no VGG layers; expected names such as conv1_1")
    steps, size = [], None
    for block in range(1, 6):
        count = sum(1 for name in layers if name.startswith(f"conv{block}_"))
        for number in range(1, count + 1):
            steps += [_step("conv", f"conv{block}_{number}", layers), Step("relu", f"relu{block}_{number}")]
        steps.append(Step("pool", f"pool{block}"))
    if layers.keys() & {"fc6", "fc7", "fc8"}:
        channels = layers[max(name for name in layers if name.startswith("conv"))][1].size
        fc6, fc7, fc8 = (_step("dense", name, layers) for name in ("fc6", "fc7", "fc8"))
        steps += [Step("flatten", "flatten"), fc6, Step("relu", "relu6"), fc7, Step("relu", "relu7"), fc8]
        side = isqrt(len(layers["fc6"][0]) // channels) * STRIDE
        size = side, side
    if extra := sorted(layers.keys() - {step.name for step in steps}):
        raise WeightsError(f"it has a layer {extra[0][:60]!r}, which a VGG lacks")
    return ForeignModel(steps, "square", pixels, size)


def _step(kind: StepKind, name: str, layers: dict[str, Pair]) -> Step:
    if name not in layers:
        raise WeightsError(f"layer {name} is missing")
    return Step(kind, name, *layers[name])


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype
