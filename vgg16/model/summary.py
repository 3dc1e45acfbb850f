"""Each layer's size and cost, from the layer table alone."""

from dataclasses import dataclass
from math import prod

from vgg16.model.architecture import Architecture, Shape

_FLOAT_BYTES = 4


@dataclass(frozen=True)
class LayerSummary:
    name: str
    kind: str
    shape: Shape  # with a batch axis of 1
    parameters: int  # shared weights count where they first appear
    multiply_adds: int
    activation_bytes: int  # in float32
    receptive_field: int  # input pixels along a side; it counts padding, so it can pass the input size


def summarise(architecture: Architecture | str = "vgg16") -> list[LayerSummary]:
    if isinstance(architecture, str):
        architecture = Architecture(architecture)
    rows, counted = [], set()
    for layer in architecture.layers.values():
        parameters = 0 if layer.weights in counted else layer.parameters
        counted.add(layer.weights)
        work = prod(layer.kernel_shape) * prod(layer.shape[:-1]) if layer.weights else 0
        memory = prod(layer.shape) * _FLOAT_BYTES
        rows.append(
            LayerSummary(layer.name, layer.kind, (1, *layer.shape), parameters, work, memory, layer.receptive_field)
        )
    return rows
