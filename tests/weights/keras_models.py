"""Narrow models in real Keras, and the older file layouts written by hand."""

import json
from math import prod

import h5py
import numpy as np

BLOCKS = [(4, 4), (8, 8), (16, 16, 16), (32, 32, 32), (32, 32, 32)]


def body(keras, convolution=None, names=None, **pool_options):
    """VGG-16's five blocks. `convolution` gives the layers that stand for one, from its filters and its name."""
    convolution = convolution or (lambda filters, name: [conv(keras, filters, name=name)])
    layers, names = [], iter(names or [None] * 13)
    for block in BLOCKS:
        for filters in block:
            layers += convolution(filters, next(names))
        layers.append(keras.layers.MaxPooling2D(**pool_options))
    return layers


def conv(keras, filters, **options):
    return keras.layers.Conv2D(filters, 3, **{"padding": "same", "activation": "relu", **options})


def functional(keras, layers, shape=(64, 64, 3)):
    x = pixels = keras.Input(shape)
    for layer in layers:
        x = layer(x)
    return keras.Model(pixels, x)


def sequential(keras, layers, shape=(64, 64, 3)):
    return keras.Sequential([keras.Input(shape), *layers])


def randomised(model):
    """Keras starts biases and statistics at 0 or 1, which would hide a reader that mixed them up."""
    rng = np.random.default_rng(0)
    for variable in model.weights:
        shape = tuple(variable.shape)
        if len(shape) > 1:
            variable.assign(rng.normal(0, (2 / prod(shape[:-1])) ** 0.5, shape))
        elif shape:
            is_factor = "gamma" in variable.name or "variance" in variable.name
            variable.assign(rng.uniform(0.7, 1.4, shape) if is_factor else rng.normal(0, 0.1, shape))
    return model


def stock_names(weights):
    dense = {"fc6": "fc1", "fc7": "fc2", "fc8": "predictions"}
    return {dense.get(name) or f"block{name[4]}_conv{name[6]}": pair for name, pair in weights.items()}


def as_theano(weights, channels_first):
    """The arrays with which Theano computes the same function, in Keras 1's order if `channels_first`."""
    layers = stock_names(weights)
    for name, (kernel, bias) in layers.items():
        if kernel.ndim == 4:
            kernel = kernel[::-1, ::-1].transpose(3, 2, 0, 1) if channels_first else kernel[::-1, ::-1]
        elif name == "fc1" and channels_first:
            pool5 = weights.architecture.layers["pool5"].shape
            kernel = kernel.reshape(*pool5, -1).transpose(2, 0, 1, 3).reshape(kernel.shape)
        layers[name] = kernel, bias
    return layers


def write_by_name(path, groups, parts=("{}/kernel:0", "{}/bias:0"), config=None, **attributes):
    """Keras 1 and 2's layout. Each group is one layer's pair, or a nested model's dictionary of them."""
    with h5py.File(path, "w") as file:
        root = file.create_group("model_weights") if config else file
        file.attrs.update({key: np.bytes_(value) for key, value in attributes.items()})
        if config:
            file.attrs["model_config"] = json.dumps(config)
        root.attrs["layer_names"] = np.array(list(groups), "S")
        for name, layers in groups.items():
            group = root.create_group(name)
            layers = layers if isinstance(layers, dict) else {name: layers}
            arrays = {
                part.format(layer): array
                for layer, pair in layers.items()
                for part, array in zip(parts, pair, strict=True)
            }
            group.update(arrays)
            group.attrs["weight_names"] = np.array(list(arrays), "S")


def write_by_number(path, layers):
    """The earliest layout. Every second layer stands for a padding, with no arrays."""
    with h5py.File(path, "w") as file:
        for number, (kernel, bias) in enumerate(layers.values()):
            file.create_group(f"layer_{2 * number}")
            file[f"layer_{2 * number + 1}/param_0"], file[f"layer_{2 * number + 1}/param_1"] = kernel, bias


def early_config(layers, conv_class, conv_options, options, input_shape):
    """The entries of a Sequential for these stock-named layers. `options` go to every convolution and pool."""
    entries = []

    def add(kind, name, **config):
        entries.append({"class_name": kind, "config": {"name": name, **config}})

    for name in layers:
        if name.startswith("block"):
            add(conv_class, name, activation="relu", **conv_options, **options)
            if f"{name[:-1]}{int(name[-1]) + 1}" not in layers:
                add("MaxPooling2D", f"{name[:6]}_pool", pool_size=[2, 2], strides=[2, 2], padding="valid", **options)
        else:
            if name == "fc1":
                add("Flatten", "flatten")
            add("Dense", name, activation="softmax" if name == "predictions" else "relu")
    entries[0]["config"]["batch_input_shape"] = input_shape
    return entries
