"""The order in which layers run, which a file with no config records only in part."""

import re
from itertools import groupby, pairwise, permutations

from vgg16.errors import WeightsError
from vgg16.weights.keras.layouts import Layout, Stored
from vgg16.weights.steps import natural_order

SAVE_WHOLE = "save the whole model with `model.save`"
_MAX_MODELS = 6  # whose orders are all tried


def in_order(layers: list[Stored], layout: Layout) -> list[Stored]:
    """Put a file's convolutions, or its dense layers, in order."""
    models = [list(model) for _, model in groupby(layers, lambda layer: layer.path[:-1])]
    if not layout.is_by_class:
        return [layer for model in models for layer in _frozen_put_back(model)]
    return _joined(models) if len(models) > 1 else layers


def _joined(models: list[list[Stored]]) -> list[Stored]:
    """The one order of nested models in which each reads what the one before it gives."""
    orders = permutations(models) if len(models) <= _MAX_MODELS else [models]
    fitting = [order for order in orders if all(_follows(first[-1], second[0]) for first, second in pairwise(order))]
    if len(fitting) != 1:
        raise WeightsError(f"it doesn't say where layer {models[-1][0].name[:60]} stands; {SAVE_WHOLE}")
    return [layer for model in fitting[0] for layer in model]


def _frozen_put_back(layers: list[Stored]) -> list[Stored]:
    """A nested model lists its trainable layers first, and then its frozen ones."""
    if len({re.sub(r"_?[0-9]+", "", layer.name) for layer in layers}) == 1:  # the names differ only in numbers
        return sorted(layers, key=lambda layer: natural_order(layer.name))
    # Fine-tuning freezes the first layers, so the model starts at the one that can't follow on.
    breaks = [number for number in range(1, len(layers)) if not _follows(layers[number - 1], layers[number])]
    if len(breaks) > 1:
        raise WeightsError(f"it doesn't say where layer {layers[0].name[:60]} stands; {SAVE_WHOLE}")
    return layers[breaks[0] :] + layers[: breaks[0]] if breaks else layers


def _follows(earlier: Stored, later: Stored) -> bool:
    return earlier.arrays[0].shape[-1] == later.arrays[0].shape[-2]
