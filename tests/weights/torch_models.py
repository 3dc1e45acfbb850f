"""Tiny PyTorch models without PyTorch: their modules, their state dicts, and what they compute."""

from collections import OrderedDict

import numpy as np
from helpers import convolve, max_pool, plain_pool5
from numpy.lib.stride_tricks import sliding_window_view
from torch_files import Instance

VGG11 = (2, "M", 4, "M", 8, 8, "M", 16, 16, "M", 16, 16, "M")
SIZE = 64  # which gives pool5 four cells
FLAT = 16 * 4
_FILES = {
    "Conv2d": "conv",
    "Linear": "linear",
    "Identity": "linear",
    "Sequential": "container",
    "Flatten": "flatten",
    "Dropout": "dropout",
    "BatchNorm1d": "batchnorm",
    "BatchNorm2d": "batchnorm",
}


def module(maker, children=(), tensors=(), **settings):
    """`maker` is a class's full name, or the short name of one in torch.nn."""
    if "." not in maker:
        maker = f"torch.nn.modules.{_FILES.get(maker, 'pooling' if 'Pool' in maker else 'activation')}.{maker}"
    state = {"training": False, "_modules": OrderedDict(children), "_parameters": OrderedDict(tensors)}
    return Instance(maker, state | {"_buffers": {}, "_forward_hooks": {}, "_backward_hooks": {}} | settings)


def sequential(*layers):
    return module("Sequential", {str(index): layer for index, layer in enumerate(layers)})


def _numbers(shape, spread, mean=0, seed=0):
    return np.random.default_rng([seed, *shape]).normal(mean, spread, shape).astype(np.float32)


def _weighted(shape, bias, seed):
    weight = _numbers(shape, (2 / np.prod(shape[1:])) ** 0.5, seed=seed)
    return {"weight": weight, "bias": _numbers(shape[:1], 0.1, 0.1, seed) if bias else None}


def conv(inputs, outputs, bias=True, seed=0, side=3):
    settings = {"stride": (1, 1), "padding": (side // 2,) * 2, "dilation": (1, 1), "groups": 1}
    return module("Conv2d", tensors=_weighted((outputs, inputs, side, side), bias, seed), **settings)


def linear(inputs, outputs, bias=True, seed=0):
    return module("Linear", tensors=_weighted((outputs, inputs), bias, seed))


def norm(channels, kind="BatchNorm2d", eps=1e-5):
    tensors = {"weight": _numbers((channels,), 0.1, 1, 1), "bias": _numbers((channels,), 0.2, 0, 2)}
    buffers = {
        "running_mean": _numbers((channels,), 0.2, 0, 3),
        "running_var": _numbers((channels,), 0.1, 1, 4),
        "num_batches_tracked": np.array(7),
    }
    return module(kind, tensors=tensors, _buffers=buffers, eps=eps, momentum=0.1, track_running_stats=True)


def relu():
    return module("ReLU", inplace=False)


def dropout():
    return module("Dropout", p=0.5, inplace=False)


def pool():
    return module("MaxPool2d", kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=False, return_indices=False)


def average_pool(window, stride=None, **settings):
    return module("AvgPool2d", kernel_size=window, stride=stride or window, **settings)


def body(with_norms=False, eps=1e-5, seed=0):
    layers, inputs = [], 3
    for place, item in enumerate(VGG11):
        if item == "M":
            layers.append(pool())
            continue
        layers.append(conv(inputs, item, bias=not with_norms, seed=100 * seed + place))
        layers += [norm(item, eps=eps), relu()] if with_norms else [relu()]
        inputs = item
    return layers


def usual_head():
    return [linear(FLAT, 12), relu(), dropout(), linear(12, 10), relu(), dropout(), linear(10, 3)]


def vgg(features=None, head=None, cells=2, **attributes):
    """torchvision's class."""
    children = {
        "features": sequential(*(features or body())),
        "avgpool": module("AdaptiveAvgPool2d", output_size=(cells, cells)),
        "classifier": head or sequential(*usual_head()),
    }
    return module("torchvision.models.vgg.VGG", children, **attributes)


def named_modules(model, name=""):
    yield name, model
    for key, child in model.state["_modules"].items():
        yield from named_modules(child, f"{name}.{key}".lstrip("."))


def state_dict(model, prefix=""):
    tensors = OrderedDict()
    for name, layer in named_modules(model):
        for key, array in (layer.state["_parameters"] | layer.state["_buffers"]).items():
            if array is not None:
                tensors[prefix + f"{name}.{key}".lstrip(".")] = array
    tensors._metadata = {prefix + name: {"version": 1} for name, _ in named_modules(model)}
    return tensors


def scores(model, pixels):
    """The last dense layer's output for RGB 0-255, running the modules in order on maps with channels last."""
    x = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    for _, layer in named_modules(model):
        kind, own = layer.maker.rpartition(".")[2], layer.state["_parameters"] | layer.state["_buffers"]
        bias = 0 if own.get("bias") is None else own["bias"]
        if kind in ("Linear", "BatchNorm1d") and x.ndim == 4:
            x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        if kind == "Conv2d":
            x = convolve(x, own["weight"].transpose(2, 3, 1, 0), bias)
        elif kind == "Linear":
            x = x @ own["weight"].T + bias
        elif kind.startswith("BatchNorm"):
            x = (x - own["running_mean"]) / np.sqrt(own["running_var"] + layer.state["eps"]) * own["weight"] + bias
        elif kind == "ReLU":
            x = np.maximum(x, 0)
        elif kind == "MaxPool2d":
            x = max_pool(x)
        elif kind == "AvgPool2d":
            rows, columns = np.broadcast_to(layer.state["stride"], 2)
            windows = sliding_window_view(x, np.broadcast_to(layer.state["kernel_size"], 2), axis=(1, 2))
            x = windows[:, ::rows, ::columns].mean((4, 5))
        elif kind.startswith("Adaptive") and layer.state["output_size"] in (1, (1, 1)):
            x = (np.max if "Max" in kind else np.mean)(x, axis=(1, 2))
    return x


def converted_scores(weights, pixels):
    """The same from our form of the weights, with any head."""
    x = plain_pool5(weights, pixels)
    x = {"fc": x.reshape(len(x), -1), "average": x.mean((1, 2)), "max": x.max((1, 2))}[weights.architecture.head]
    *hidden, last = (weights[name] for name in weights if not name.startswith("conv"))
    for kernel, bias in hidden:
        x = np.maximum(x @ kernel + bias, 0)
    return x @ last[0] + last[1]
