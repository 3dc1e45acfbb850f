"""The state dicts of timm and torchvision."""

import numpy as np

from vgg16.weights.model import by_layer, pair_up
from vgg16.weights.steps import ForeignModel, Step, usual_body

_DENSE = ("pre_logits.fc1", "pre_logits.fc2", "head.fc", "classifier.0", "classifier.3", "classifier.6")


def from_state_dict(tensors: dict[str, np.ndarray]) -> ForeignModel:
    layers = pair_up(by_layer(tensors), "weight", "bias")
    names = sorted(layers.keys() - set(_DENSE), key=lambda name: int(name.removeprefix("features.")))
    steps = usual_body([[Step("conv", name, layers[name][0].transpose(2, 3, 1, 0), layers[name][1])] for name in names])
    steps += [Step("adaptive_pool", "avgpool"), Step("flatten_channels_first", "flatten")]
    for name in filter(layers.__contains__, _DENSE):
        kernel, bias = layers[name]
        steps += [Step("dense", name, kernel.reshape(len(kernel), -1).T, bias), Step("relu", name)]
    return ForeignModel(steps[:-1], "center", "torch")
